package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/versions"
)

// Hold says why outdated Machines stay.
type Hold struct {
	// Reason is a reason of the RolloutHeld condition.
	Reason string
	// Pending says what waits. Message says why, and what ends the wait.
	Pending, Message string
	Until            time.Time
}

func (h *Hold) reason() Reason {
	if h == nil {
		return ""
	}
	return Reason(h.Reason)
}

func (h *Hold) until() time.Time {
	if h == nil {
		return time.Time{}
	}
	return h.Until
}

func (h *Hold) queues() bool {
	return h != nil && Queues(h.Reason)
}

// Queues reports whether a control plane held for this reason stands in the queue for a slot.
func Queues(reason string) bool {
	return reason == v1alpha1.OutsideWindowReason || reason == v1alpha1.FleetHaltedReason || reason == v1alpha1.FleetBudgetReason
}

func (h *Hold) about(pending string) *Hold {
	h.Pending = pending
	return h
}

// admit decides which revision Machines are built from, and returns what keeps it from being the spec's.
func (o Observation) admit(record *Record) *Hold {
	if o.Spec.Name == o.Admitted.Name {
		// The cluster can have become a management cluster since. Going back keeps repair working.
		if o.unstartedVersionHold() != nil && o.Running.Name != "" {
			record.Admitted = o.Running.Name
		}
		return nil
	}
	if !slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.MatchesSpec }) {
		record.Admitted = o.Spec.Name
		return nil
	}

	hold := cmp.Or(o.versionHold(o.Spec), o.manualHold(), o.unbuildableSpec())
	if !o.specMayRescue() {
		hold = cmp.Or(hold, o.unreadable(), o.startHold(), o.windowHold(), o.haltHold())
	}
	if hold != nil {
		return hold.about(o.pendingChange())
	}
	if o.needsSlot() {
		// A control plane that cannot move must not sit on a slot, so it takes one only with a step in hand.
		admitted := o.withSpecAdmitted()
		if !admitted.work(nil).advances() {
			return nil
		}
		if hold := admitted.begin(record); hold != nil {
			return hold.about(o.pendingChange())
		}
	}
	record.Admitted = o.Spec.Name
	return nil
}

// nextChance returns when time alone may give a pending revision, which nothing holds, the step it needs to be admitted.
func (o Observation) nextChance(held *Hold) time.Time {
	if held != nil || o.Spec.Name == o.Admitted.Name {
		return time.Time{}
	}
	return o.withSpecAdmitted().work(nil).Until
}

func (s *Step) advances() bool {
	return s.begins || s.Action == CreateMachine || (s.Action != Wait && s.Reason == RollingOut)
}

// withSpecAdmitted is the Observation as it will be once the spec is admitted and kubeadm-config has followed.
func (o Observation) withSpecAdmitted() Observation {
	o.Admitted = o.Spec
	o.Machines = slices.Clone(o.Machines)
	for i := range o.Machines {
		o.Machines[i].MatchesAdmitted = o.Machines[i].MatchesSpec
	}
	if o.KubeadmConfig == ConfigDrifted {
		o.KubeadmConfig = ConfigSynced
	}
	return o
}

// rolloutHold returns what, short of the budget, keeps the next replacement at the admitted revision from starting.
func (o Observation) rolloutHold() *Hold {
	due := o.due()
	if len(due) == 0 {
		return nil
	}
	var hold *Hold
	switch {
	case slices.ContainsFunc(due, o.CertificatesExpiring):
		hold = o.unreadable()
	case o.overdue() && o.failsChecks(o.victim()):
		// Removing the Machine that stalled the rollout is the end of that replacement, not the start of another.
		hold = o.manualHold()
	default:
		hold = cmp.Or(o.manualHold(), o.unreadable(), o.windowHold(), o.haltHold())
	}
	if hold == nil {
		return nil
	}
	return hold.about(o.pendingRollout())
}

func (o Observation) failsChecks(m Machine) bool {
	return o.fault(m) != nil || m.NodeReady != Healthy || len(m.UnmetGates) > 0
}

func (o Observation) pendingChange() string {
	outdated := filter(o.Machines, func(m Machine) bool { return !m.MatchesSpec && !m.Deleting })
	text := fmt.Sprintf("Revision %s would replace %s", o.Spec.Name, Count(len(outdated), "Machine"))
	if len(o.Changes) > 0 {
		text += " (" + abridge(o.Changes) + ")"
	}
	return text
}

func (o Observation) pendingRollout() string {
	due := o.due()
	text := fmt.Sprintf("%s must still be replaced (%s: %s)", Count(len(due), "Machine"), due[0].Name, o.whyDue(due[0]))
	if o.Spec.Name != o.Admitted.Name {
		text += ", and revision " + o.Spec.Name + " is pending"
	}
	return text
}

// StopsWorkers reports whether Cluster API, seeing spec.version ahead of a Machine, keeps workers from scaling up.
func (o Observation) StopsWorkers() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.LT(o.Spec.Version) })
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func (o Observation) versionHold(revision Revision) *Hold {
	if !slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Version.Equals(revision.Version) }) {
		return nil
	}
	verdict := versions.Judge(revision.Version, o.VersionFacts)
	if verdict.Refusal == versions.None {
		return nil
	}
	reason := v1alpha1.VersionSkewReason
	if verdict.Refusal == versions.Blocked {
		reason = v1alpha1.VersionBlockedReason
	}
	// The facts behind a verdict include workers and the cluster's own API, which are not watched.
	return &Hold{Reason: reason, Message: verdict.Message, Until: o.Now.Add(time.Minute)}
}

// unstartedVersionHold judges the admitted version again for as long as no Machine has it.
func (o Observation) unstartedVersionHold() *Hold {
	if slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.Equals(o.Admitted.Version) }) {
		return nil
	}
	return o.versionHold(o.Admitted)
}

func (o Observation) unbuildableSpec() *Hold {
	if o.Spec.Unbuildable == "" {
		return nil
	}
	return &Hold{Reason: v1alpha1.RevisionUnavailableReason, Message: o.Spec.Unbuildable, Until: o.Now.Add(10 * time.Second)}
}

func (o Observation) unreadable() *Hold {
	switch {
	case o.Fleet.Unreadable != "":
		return &Hold{Reason: v1alpha1.PolicyUnreadableReason, Message: o.Fleet.Unreadable, Until: o.Now.Add(30 * time.Second)}
	case o.Admitted.Damage != "":
		return &Hold{Reason: v1alpha1.RevisionUnavailableReason, Message: o.Admitted.Damage}
	}
	return nil
}

func (o Observation) startHold() *Hold {
	if o.Approved == o.Spec.Name {
		return nil
	}
	approval := fmt.Sprintf("the annotation %s=%s", v1alpha1.ApprovedRevisionAnnotation, o.Spec.Name)
	var hold *Hold
	for _, p := range o.Fleet.Policies {
		switch {
		case p.Start == v1alpha1.StartOnApproval:
			return &Hold{Reason: v1alpha1.AwaitingApprovalReason, Message: fmt.Sprintf("RolloutPolicy %s waits for %s", p.Name, approval)}
		case p.Start == v1alpha1.StartWithVersionChange && o.Spec.Version.String() == o.Admitted.Version.String():
			hold = &Hold{Reason: v1alpha1.AwaitingVersionChangeReason, Message: fmt.Sprintf("RolloutPolicy %s waits for the next version change, or for %s", p.Name, approval)}
		}
	}
	return hold
}
