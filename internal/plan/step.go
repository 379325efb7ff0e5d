package plan

import (
	"fmt"
	"time"
)

// Action is what a Step does.
type Action string

// The values of Action.
const (
	Wait               Action = "Wait"
	UpdateRecord       Action = "UpdateRecord"
	CreateCertificates Action = "CreateCertificates"
	CreateInitMachine  Action = "CreateInitMachine"
	CreateMachine      Action = "CreateMachine"
	// DiscardMachine deletes the InfraMachine and KubeadmConfig of a create that was given up, and then stores the Decision's Record.
	DiscardMachine Action = "DiscardMachine"
	DeleteMachine  Action = "DeleteMachine"
	MoveLeader     Action = "MoveLeader"
	// StopAPIServer creates the Pod that stops a Machine's API server, and DeleteStopPod deletes that Pod.
	StopAPIServer Action = "StopAPIServer"
	DeleteStopPod Action = "DeleteStopPod"
	// RemoveMember removes an etcd member. If the Step names a Machine, it then releases that Machine's hook at once,
	// because an API server without its member hangs every request, Keelson's own among them, until its host is destroyed.
	RemoveMember      Action = "RemoveMember"
	ReleaseHook       Action = "ReleaseHook"
	SyncKubeadmConfig Action = "SyncKubeadmConfig"
	// UpdateAddons is where a control plane with nothing else to do rests. It writes only what differs.
	UpdateAddons Action = "UpdateAddons"
	// FenceMachines deletes the Step's Fenced Machines with no drain, and only once all are deleting releases their hooks.
	FenceMachines Action = "FenceMachines"
	// CreateRestoredMachine stores the revision of the current restore, and creates a Machine whose etcd starts from its snapshot.
	CreateRestoredMachine Action = "CreateRestoredMachine"
	DeleteStaleNodes      Action = "DeleteStaleNodes"
	Compact               Action = "Compact"
	Defragment            Action = "Defragment"
	DisarmNoSpace         Action = "DisarmNoSpace"
	DeleteAllMachines     Action = "DeleteAllMachines"
	RemoveFinalizer       Action = "RemoveFinalizer"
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
	CreateAbandoned  Reason = "CreateAbandoned"
	ConfigOutOfLine  Reason = "ConfigOutOfLine"
	RevisionAdmitted Reason = "RevisionAdmitted"
	Restoring        Reason = "Restoring"
	Defragmenting    Reason = "Defragmenting"
	Bookkeeping      Reason = "Bookkeeping"
	Deleting         Reason = "Deleting"
	Settled          Reason = "Settled"
)

// Reasons to wait.
const (
	WaitingForCluster       Reason = "WaitingForCluster"
	WaitingForMachines      Reason = "WaitingForMachines"
	WaitingForInit          Reason = "WaitingForInit"
	WaitingForConnection    Reason = "WaitingForConnection"
	WaitingForEtcd          Reason = "WaitingForEtcd"
	WaitingForQuorum        Reason = "WaitingForQuorum"
	WaitingForJoin          Reason = "WaitingForJoin"
	WaitingForHealth        Reason = "WaitingForHealth"
	WaitingForReadiness     Reason = "WaitingForReadiness"
	WaitingForSoak          Reason = "WaitingForSoak"
	WaitingForDeletion      Reason = "WaitingForDeletion"
	WaitingForRemovalDelay  Reason = "WaitingForRemovalDelay"
	WaitingForAPIServerStop Reason = "WaitingForAPIServerStop"
	WaitingForLateCreate    Reason = "WaitingForLateCreate"
	WaitingForInPlaceUpdate Reason = "WaitingForInPlaceUpdate"
	WaitingForWorkers       Reason = "WaitingForWorkers"
	WaitingForMachineSets   Reason = "WaitingForMachineSets"
	WaitingForTopology      Reason = "WaitingForTopology"
	WaitingForCertificates  Reason = "WaitingForCertificates"
	WaitingForSecret        Reason = "WaitingForSecret"
	WaitingForTemplate      Reason = "WaitingForTemplate"
	WaitingForKubeadmConfig Reason = "WaitingForKubeadmConfig"
	WaitingForRestore       Reason = "WaitingForRestore"
	NoMachinesLeft          Reason = "NoMachinesLeft"
)

// Step is the one thing to do next.
type Step struct {
	Action  Action
	Reason  Reason
	Message string
	// Caveat, if set, is a warning about taking the step.
	Caveat string

	// Machine is the Machine to create, discard, delete or release.
	Machine       string
	FailureDomain string
	Fenced        []string
	// NeedsSuccessor marks a rollout's delete that no new Machine has made room for. The caller must make sure
	// that one can be built, and otherwise set Admitted.Unbuildable and ask again.
	NeedsSuccessor bool
	// Member is the member to remove or to make leader. Via is the member whose endpoint takes the request.
	Member MemberID
	Via    string

	// Until is when the answer changes with no other event. Zero means never.
	Until time.Time
	// Poll is true when the wait may end on something that cannot be watched.
	Poll bool

	// begins marks the first step of a replacement: the only kind that a gate can stop.
	begins bool
	// departs marks a step of a Machine that is safely on its way out. No other Machine may overtake that one.
	departs bool
	// remediation is the try that a delete belongs to.
	remediation *Remediation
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
