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
func (s Snapshot) admit(record *Record) *Hold {
	if s.Spec.Name == s.Admitted.Name {
		// The cluster can have become a management cluster since. Going back keeps repair working.
		if s.unstartedVersionHold() != nil && s.Running.Name != "" {
			record.Admitted = s.Running.Name
		}
		return nil
	}
	if !slices.ContainsFunc(s.Machines, func(m Machine) bool { return !m.MatchesSpec }) {
		record.Admitted = s.Spec.Name
		return nil
	}

	hold := cmp.Or(s.versionHold(s.Spec), s.manualHold(), s.unbuildableSpec())
	if !s.specMayRescue() {
		hold = cmp.Or(hold, s.unreadable(), s.startHold(), s.windowHold(), s.haltHold())
	}
	if hold != nil {
		return hold.about(s.pendingChange())
	}
	if s.needsSlot() {
		// A control plane that cannot move must not sit on a slot, so it takes one only with a step in hand.
		admitted := s.withSpecAdmitted()
		if !admitted.work(nil).advances() {
			return nil
		}
		if hold := admitted.begin(record); hold != nil {
			return hold.about(s.pendingChange())
		}
	}
	record.Admitted = s.Spec.Name
	return nil
}

// nextChance returns when time alone may give a pending revision, which nothing holds, the step it needs to be admitted.
func (s Snapshot) nextChance(held *Hold) time.Time {
	if held != nil || s.Spec.Name == s.Admitted.Name {
		return time.Time{}
	}
	return s.withSpecAdmitted().work(nil).Until
}

func (s *Step) advances() bool {
	return s.begins || s.Action == CreateMachine || (s.Action != Wait && s.Reason == RollingOut)
}

// withSpecAdmitted is the Snapshot as it will be once the spec is admitted and kubeadm-config has followed.
func (s Snapshot) withSpecAdmitted() Snapshot {
	s.Admitted = s.Spec
	s.Machines = slices.Clone(s.Machines)
	for i := range s.Machines {
		s.Machines[i].MatchesAdmitted = s.Machines[i].MatchesSpec
	}
	if s.KubeadmConfig == ConfigDrifted {
		s.KubeadmConfig = ConfigSynced
	}
	return s
}

// rolloutHold returns what, short of the budget, keeps the next replacement at the admitted revision from starting.
func (s Snapshot) rolloutHold() *Hold {
	due := s.due()
	if len(due) == 0 {
		return nil
	}
	var hold *Hold
	switch {
	case slices.ContainsFunc(due, s.CertificatesExpiring):
		hold = s.unreadable()
	case s.overdue() && s.failsChecks(s.victim()):
		// Removing the Machine that stalled the rollout is the end of that replacement, not the start of another.
		hold = s.manualHold()
	default:
		hold = cmp.Or(s.manualHold(), s.unreadable(), s.windowHold(), s.haltHold())
	}
	if hold == nil {
		return nil
	}
	return hold.about(s.pendingRollout())
}

func (s Snapshot) failsChecks(m Machine) bool {
	return s.fault(m) != nil || m.NodeReady != Healthy || len(m.UnmetGates) > 0
}

func (s Snapshot) pendingChange() string {
	outdated := filter(s.Machines, func(m Machine) bool { return !m.MatchesSpec && !m.Deleting })
	text := fmt.Sprintf("Revision %s would replace %s", s.Spec.Name, Count(len(outdated), "Machine"))
	if len(s.Changes) > 0 {
		text += " (" + abridge(s.Changes) + ")"
	}
	return text
}

func (s Snapshot) pendingRollout() string {
	due := s.due()
	text := fmt.Sprintf("%s must still be replaced (%s: %s)", Count(len(due), "Machine"), due[0].Name, s.whyDue(due[0]))
	if s.Spec.Name != s.Admitted.Name {
		text += ", and revision " + s.Spec.Name + " is pending"
	}
	return text
}

// StopsWorkers reports whether Cluster API, seeing spec.version ahead of a Machine, keeps workers from scaling up.
func (s Snapshot) StopsWorkers() bool {
	return slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Version.LT(s.Spec.Version) })
}

// Count writes a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func (s Snapshot) versionHold(revision Revision) *Hold {
	if !slices.ContainsFunc(s.Machines, func(m Machine) bool { return !m.Version.Equals(revision.Version) }) {
		return nil
	}
	verdict := versions.Judge(revision.Version, s.VersionFacts)
	if verdict.Refusal == versions.None {
		return nil
	}
	reason := v1alpha1.VersionSkewReason
	if verdict.Refusal == versions.Blocked {
		reason = v1alpha1.VersionBlockedReason
	}
	// The facts behind a verdict include workers and the cluster's own API, which are not watched.
	return &Hold{Reason: reason, Message: verdict.Message, Until: s.Now.Add(time.Minute)}
}

// unstartedVersionHold judges the admitted version again for as long as no Machine has it.
func (s Snapshot) unstartedVersionHold() *Hold {
	if slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Version.Equals(s.Admitted.Version) }) {
		return nil
	}
	return s.versionHold(s.Admitted)
}

func (s Snapshot) manualHold() *Hold {
	if s.Hold == nil {
		return nil
	}
	return &Hold{
		Reason:  v1alpha1.ManualHoldReason,
		Message: fmt.Sprintf("It is on hold (%.200q) until the %s annotation is removed", *s.Hold, v1alpha1.HoldAnnotation),
	}
}

func (s Snapshot) unbuildableSpec() *Hold {
	if s.Spec.Unbuildable == "" {
		return nil
	}
	return &Hold{Reason: v1alpha1.RevisionUnavailableReason, Message: s.Spec.Unbuildable, Until: s.Now.Add(10 * time.Second)}
}

func (s Snapshot) unreadable() *Hold {
	switch {
	case s.Fleet.Unreadable != "":
		return &Hold{Reason: v1alpha1.PolicyUnreadableReason, Message: s.Fleet.Unreadable, Until: s.Now.Add(30 * time.Second)}
	case s.Admitted.Damage != "":
		return &Hold{Reason: v1alpha1.RevisionUnavailableReason, Message: s.Admitted.Damage}
	}
	return nil
}

func (s Snapshot) startHold() *Hold {
	if s.Approved == s.Spec.Name {
		return nil
	}
	approval := fmt.Sprintf("the annotation %s=%s", v1alpha1.ApprovedRevisionAnnotation, s.Spec.Name)
	var hold *Hold
	for _, p := range s.Fleet.Policies {
		switch {
		case p.Start == v1alpha1.StartOnApproval:
			return &Hold{Reason: v1alpha1.AwaitingApprovalReason, Message: fmt.Sprintf("RolloutPolicy %s waits for %s", p.Name, approval)}
		case p.Start == v1alpha1.StartWithVersionChange && s.Spec.Version.String() == s.Admitted.Version.String():
			hold = &Hold{Reason: v1alpha1.AwaitingVersionChangeReason, Message: fmt.Sprintf("RolloutPolicy %s waits for the next version change, or for %s", p.Name, approval)}
		}
	}
	return hold
}
