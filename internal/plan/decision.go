package plan

import (
	"slices"
	"strings"
	"time"
)

// Decision is the one account of a control plane. Conditions, metrics, events, previews and the plugin
// render it, and none of them works out again what is outdated, ready or held.
type Decision struct {
	Step
	// Until is when the Decision changes with no other event. Zero means never.
	Until time.Time
	// Poll is true when it may change on something that cannot be watched.
	Poll bool

	// Record is what must be stored. If the stored one differs, the Step is UpdateRecord.
	Record Record
	// Admits is true if the Secret of the Record's admitted revision must be written before the Record is. The Record alone
	// does not tell: an annotation that was set by hand may name that revision already, or one that nothing has admitted.
	Admits bool
	// These four are to be done beside the Step.
	Secrets  SecretWork
	Skips    SkipWork
	Workers  WorkerWork
	Withdraw *WithdrawVersion
	// SnapshotFor, if set, asks for an EtcdSnapshot with this TakenFor, also beside the Step.
	SnapshotFor string
	// Restores are the EtcdRestores whose status is to be written.
	Restores []RestoreReport
	// Discards are the staged Machines to delete, and Spare says which workers to keep from remediation. Both are beside the Step.
	Discards []string
	Spare    SpareWork

	// Rolling is true while outdated Machines are being replaced, rather than held.
	Rolling bool
	// WorkersLeft counts the workers that a rollout through the gates has yet to replace.
	WorkersLeft int
	// Held is set while no replacement may start, and is the first of Gates, which lists every gate that is shut.
	Held  *ShutGate
	Gates []ShutGate
	// Stalled says which Machine fails which check, once a replacement is past its deadline. Or it says how an update in place has failed.
	// StallReason is the reason of the RolloutStalled condition.
	Stalled, StallReason string
	// Outage is set while the cluster's API or its etcd does not answer.
	Outage *Outage
	// Deferred says why a Machine that needs remediation does not get it yet.
	Deferred *Deferral

	// Initialized is what the status is to say.
	Initialized InitReport
	// Machines are in the order of the Observation's.
	Machines []Verdict
}

// Waits reports whether the Step is a wait.
func (d Decision) Waits() bool { return d.Action() == nil }

// Changes reports whether the Step changes something that must not rest on stale reads.
func (d Decision) Changes() bool { return !d.Waits() && !Does[UpdateAddons](d.Step) }

// Promotes reports whether a Decision lets through a change, of the control plane or the workers, that an earlier stage could hold.
func (d Decision) Promotes(stored Record) bool {
	slot := d.Record.Replacement.Revision
	return d.Admits || (slot != stored.Replacement.Revision && strings.HasPrefix(slot, WorkerChangePrefix))
}

// ChangesBeside reports whether the work beside the Step does.
func (d Decision) ChangesBeside() bool {
	return d.Skips.Changes() || d.Workers.Changes() || d.Withdraw != nil
}

// Phase sums up where a control plane stands in its rollout.
type Phase string

// The values of Phase.
const (
	PhaseCurrent Phase = "current"
	PhaseHeld    Phase = "held"
	PhaseRolling Phase = "rolling"
	PhaseStalled Phase = "stalled"
)

// Phase returns the Decision's phase.
func (d *Decision) Phase() Phase {
	return PhaseOf(d.Stalled != "", d.Rolling, d.Held != nil)
}

// PhaseOf ranks the three facts that make a phase. It also serves those who read them back from a stored status.
func PhaseOf(stalled, rolling, held bool) Phase {
	switch {
	case stalled:
		return PhaseStalled
	case rolling:
		return PhaseRolling
	case held:
		return PhaseHeld
	}
	return PhaseCurrent
}

// Verdict is what the planner makes of one Machine.
type Verdict struct {
	Name string
	// These four are the ways to be outdated.
	DiffersFromSpec, RestartDue, CertificatesExpiring, SecretsChanged bool
	// Updating is true while its node is being updated in place, by keelson-node or by a runtime extension.
	Updating bool
	// Joining is true while kubeadm may still be adding the Machine to the cluster.
	Joining bool
	// Serving is true when its Pods are Ready, and its etcd member votes and answers.
	Serving bool
	// Ready is true when its Node is Ready, and it passes its readiness gates and its health check.
	Ready bool

	needsRemediation bool
}

// Outdated reports whether the Machine is to be replaced or updated, now or once nothing holds that.
func (v Verdict) Outdated() bool {
	return v.DiffersFromSpec || v.RestartDue || v.CertificatesExpiring || v.SecretsChanged
}

// Cause is why a Machine goes, in the words that the plugin prints.
type Cause string

// The values of Cause.
const (
	CauseSpec         Cause = "outdated"
	CauseCertificates Cause = "certificates expire"
	CauseRestart      Cause = "restart"
	CauseSecrets      Cause = "a Secret has changed"
	CauseHealth       Cause = "unhealthy"
	CauseSurplus      Cause = "surplus"
)

// Cause says why the Machine goes, if it does.
func (v Verdict) Cause() Cause {
	switch {
	case v.DiffersFromSpec:
		return CauseSpec
	case v.CertificatesExpiring:
		return CauseCertificates
	case v.RestartDue:
		return CauseRestart
	case v.SecretsChanged:
		return CauseSecrets
	case v.needsRemediation:
		return CauseHealth
	}
	return CauseSurplus
}

// Verdicts judges every Machine, in order.
func (o *Observation) Verdicts() []Verdict {
	verdicts := make([]Verdict, len(o.Machines))
	for i, m := range o.Machines {
		verdicts[i] = Verdict{
			Name: m.Name, DiffersFromSpec: !m.MatchesSpec, RestartDue: o.restartDue(m), CertificatesExpiring: o.certificatesExpiring(m),
			Joining: o.joining(m) && !o.exMember(m), Serving: !o.faulty(m), Ready: shortfallOf(m, true) == noShortfall,
			SecretsChanged: o.refreshDue(m), Updating: m.UpdatingInPlace || m.Update.State == UpdateBegun,
			needsRemediation: m.NeedsRemediation,
		}
	}
	return verdicts
}

// Outcome is how the rollout of a revision has fared. It is kept for people, and no decision reads it.
type Outcome string

// The values of Outcome.
const (
	NoOutcome Outcome = ""
	Completed Outcome = "completed"
	Stalled   Outcome = "stalled"
)

// Outcome returns that of the admitted revision, with the start of the replacement that stalled, or the present time once it is complete.
func (o *Observation) Outcome(d Decision) (Outcome, time.Time) {
	unfinished := func(m Machine) bool { return m.Deleting || !m.MatchesAdmitted || m.UpdatingInPlace || o.faulty(m) }
	switch {
	case !o.RecordStands():
	case d.Stalled != "" && (!o.failureStalls() || o.hasFailed(o.Admitted)):
		return Stalled, o.Record.Replacement.Started
	case len(o.Machines) == o.Replicas && !o.holdsSlot() && !slices.ContainsFunc(o.Machines, unfinished):
		return Completed, o.Now
	}
	return NoOutcome, time.Time{}
}
