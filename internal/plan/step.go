package plan

import (
	"fmt"
	"time"
)

// Action is what a Step does.
type Action string

// The values of Action.
const (
	Wait              Action = "Wait"
	UpdateRecord      Action = "UpdateRecord"
	CreateInitMachine Action = "CreateInitMachine"
	CreateMachine     Action = "CreateMachine"
	DeleteMachine     Action = "DeleteMachine"
	MoveLeader        Action = "MoveLeader"
	RemoveMember      Action = "RemoveMember"
	ReleaseHook       Action = "ReleaseHook"
	SyncKubeadmConfig Action = "SyncKubeadmConfig"
	// UpdateAddons is where a control plane with nothing else to do rests. It writes only what differs.
	UpdateAddons      Action = "UpdateAddons"
	DeleteAllMachines Action = "DeleteAllMachines"
	RemoveFinalizer   Action = "RemoveFinalizer"
)

// Reason is why a Step is taken or what it waits for, as one word for events and metrics.
// A wait for a hold has the Hold's reason.
type Reason string

// Reasons to act.
const (
	Initializing     Reason = "Initializing"
	ScalingUp        Reason = "ScalingUp"
	ScalingDown      Reason = "ScalingDown"
	RollingOut       Reason = "RollingOut"
	Remediating      Reason = "Remediating"
	MachineDeleting  Reason = "MachineDeleting"
	StrayMember      Reason = "StrayMember"
	ConfigOutOfLine  Reason = "ConfigOutOfLine"
	RevisionAdmitted Reason = "RevisionAdmitted"
	Bookkeeping      Reason = "Bookkeeping"
	Deleting         Reason = "Deleting"
	Settled          Reason = "Settled"
)

// Reasons to wait.
const (
	WaitingForCluster       Reason = "WaitingForCluster"
	WaitingForInit          Reason = "WaitingForInit"
	WaitingForConnection    Reason = "WaitingForConnection"
	WaitingForEtcd          Reason = "WaitingForEtcd"
	WaitingForQuorum        Reason = "WaitingForQuorum"
	WaitingForJoin          Reason = "WaitingForJoin"
	WaitingForHealth        Reason = "WaitingForHealth"
	WaitingForReadiness     Reason = "WaitingForReadiness"
	WaitingForSoak          Reason = "WaitingForSoak"
	WaitingForDeletion      Reason = "WaitingForDeletion"
	WaitingForWorkers       Reason = "WaitingForWorkers"
	WaitingForTopology      Reason = "WaitingForTopology"
	WaitingForCertificates  Reason = "WaitingForCertificates"
	WaitingForTemplate      Reason = "WaitingForTemplate"
	WaitingForKubeadmConfig Reason = "WaitingForKubeadmConfig"
	NoMachinesLeft          Reason = "NoMachinesLeft"
)

// Step is the one thing to do next, and what the planner has to say about the control plane meanwhile.
type Step struct {
	Action  Action
	Reason  Reason
	Message string

	// Machine is the Machine to delete or release.
	Machine       string
	FailureDomain string
	// NeedsSuccessor marks a rollout's delete that no new Machine has made room for. The caller should make sure
	// that one can be built, and otherwise set Admitted.Unbuildable and ask again.
	NeedsSuccessor bool
	// Member is the member to remove or to make leader. Via is the member whose endpoint takes the request.
	Member MemberID
	Via    string
	// Record is the new record, for UpdateRecord.
	Record Record

	// Until is when the answer changes with no other event. Zero means never.
	Until time.Time
	// Poll is true when the wait may end on something that cannot be watched.
	Poll bool

	// Rolling is true while outdated Machines are being replaced, rather than held.
	Rolling bool
	// Held is set while Machines are outdated and no replacement may start.
	Held *Hold
	// Stalled says which Machine fails which check, once a replacement is past its deadline.
	Stalled string
	// Deferred says why a Machine that needs remediation does not get it yet.
	Deferred *Deferral

	// begins marks the first step of a replacement: the only kind that a hold or a budget can stop.
	begins bool
}

// Changes reports whether the Step changes something that must not rest on stale reads.
func (s Step) Changes() bool {
	return s.Action != Wait && s.Action != UpdateAddons
}

func act(action Action, reason Reason, message string) *Step {
	return &Step{Action: action, Reason: reason, Message: message}
}

func wait(reason Reason, format string, args ...any) *Step {
	return &Step{Action: Wait, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func poll(reason Reason, format string, args ...any) *Step {
	step := wait(reason, format, args...)
	step.Poll = true
	return step
}

func (s *Step) until(t time.Time) *Step {
	s.Until = t
	return s
}

// stamp formats a time for messages, the same wherever the manager runs.
func stamp(t time.Time) string {
	return t.UTC().Format(time.RFC3339)
}
