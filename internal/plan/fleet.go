package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func (s Snapshot) holdsSlot() bool {
	return s.Record.Replacement != Replacement{}
}

func (s Snapshot) needsSlot() bool {
	return !s.holdsSlot() && slices.ContainsFunc(s.Fleet.Policies, func(p policy.Policy) bool { return p.MaxConcurrent > 0 })
}

// begin takes a slot and starts the clock for a replacement that is ready to start, or returns what keeps it waiting.
func (s Snapshot) begin(record *Record) *Hold {
	if hold := s.budgetHold(); hold != nil {
		return hold
	}
	last, due := record.Replacement, s.countDue()
	sameReplacement := last.Revision == s.Admitted.Name && last.Due == due
	// A stall clears when the control plane is well again, not when a fix is merely tried.
	if sameReplacement || (s.overdue() && s.unsteady(Machine{}) != nil) {
		return nil
	}
	record.Replacement = Replacement{
		Started:    s.second(),
		Revision:   s.Admitted.Name,
		Due:        due,
		NodesReady: slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.NodeReady == Healthy }),
	}
	if s.overdue() && s.unready(s.victim()) {
		record.Replacement.Started = last.Started
	}
	return nil
}

// unready reports whether a Machine lacks the readiness that the replacement under way expects.
func (s Snapshot) unready(m Machine) bool {
	return len(m.UnmetGates) > 0 || (m.NodeReady != Healthy && s.Record.Replacement.NodesReady)
}

func (s Snapshot) windowHold() *Hold {
	closed, ok := find(s.Fleet.Policies, func(p policy.Policy) bool { return !p.Open(s.Now) })
	if !ok {
		return nil
	}
	hold := &Hold{Reason: v1alpha1.OutsideWindowReason, Until: policy.NextOpenInAll(s.Fleet.Policies, s.Now)}
	hold.Message = fmt.Sprintf("RolloutPolicy %s has no window open; the next chance is at %s", closed.Name, stamp(hold.Until))
	if hold.Until.IsZero() {
		hold.Until = closed.NextOpening(s.Now)
		hold.Message = fmt.Sprintf("RolloutPolicy %s has no window open, and the windows of this Cluster's policies do not overlap in the foreseeable future: change one", closed.Name)
	}
	return hold
}

func (p Peer) in(name string) bool {
	return slices.ContainsFunc(p.Policies, func(other policy.Policy) bool { return other.Name == name })
}

// halter returns a control plane whose stall halts a policy.
func (s Snapshot) halter(p policy.Policy) (Peer, bool) {
	return find(s.Fleet.Peers, func(peer Peer) bool { return peer.in(p.Name) && p.Overdue(peer.Started, s.Now) })
}

// haltHold keeps further control planes from starting. Those that already hold a slot go on.
func (s Snapshot) haltHold() *Hold {
	for _, p := range s.Fleet.Policies {
		if peer, ok := s.halter(p); ok && !s.holdsSlot() {
			return &Hold{
				Reason:  v1alpha1.FleetHaltedReason,
				Message: fmt.Sprintf("RolloutPolicy %s starts no other control plane until the stalled rollout of %s is fixed or reverted", p.Name, peer.Name),
			}
		}
	}
	return nil
}

func (s Snapshot) budgetHold() *Hold {
	if s.holdsSlot() {
		return nil
	}
	for _, p := range s.Fleet.Policies {
		taken := filter(s.Fleet.Peers, func(peer Peer) bool { return peer.in(p.Name) && (!peer.Started.IsZero() || s.ahead(peer)) })
		if p.MaxConcurrent > 0 && len(taken) >= p.MaxConcurrent {
			return &Hold{
				Reason:  v1alpha1.FleetBudgetReason,
				Message: fmt.Sprintf("RolloutPolicy %s rolls %s at a time, longest waiting first; this one starts when a slot is free", p.Name, Count(p.MaxConcurrent, "control plane")),
				// Peers wake it as they change. This covers one ahead whose window closes in silence.
				Until: s.Now.Add(time.Minute),
			}
		}
	}
	return nil
}

// ahead reports whether a peer has waited longer, and could use a slot now.
func (s Snapshot) ahead(peer Peer) bool {
	stuck := slices.ContainsFunc(peer.Policies, func(p policy.Policy) bool {
		_, halted := s.halter(p)
		return halted || !p.Open(s.Now)
	})
	if peer.WaitingSince.IsZero() || stuck {
		return false
	}
	since := s.Record.WaitingSince
	return since.IsZero() || cmp.Or(peer.WaitingSince.Compare(since), cmp.Compare(peer.Name, s.Name)) < 0
}

func (s Snapshot) soak() time.Duration {
	var longest time.Duration
	for _, p := range s.Fleet.Policies {
		longest = max(longest, p.Soak)
	}
	return longest
}

// deadline returns when the replacement under way next passes a policy's progressDeadline.
func (s Snapshot) deadline() time.Time {
	var next time.Time
	for _, p := range s.Fleet.Policies {
		if p.ProgressDeadline > 0 && s.holdsSlot() {
			next = s.earliest(next, s.Record.Replacement.Started.Add(p.ProgressDeadline))
		}
	}
	return next
}

func (s Snapshot) overdue() bool {
	return slices.ContainsFunc(s.Fleet.Policies, func(p policy.Policy) bool { return p.Overdue(s.Record.Replacement.Started, s.Now) })
}

// specMayRescue reports whether a stall lets the spec past the policies. One that was waiting already needs more than
// the deadline, which a pause or a manager's downtime can outlast: a Machine that it would replace must be seen to fail.
func (s Snapshot) specMayRescue() bool {
	if !s.overdue() {
		return false
	}
	seen := s.Reachable && (s.ExternalEtcd || s.Etcd.Known)
	return s.Record.Pending != s.Spec.Name || s.Admitted.Unbuildable != "" || (seen && slices.ContainsFunc(s.Machines, func(m Machine) bool {
		return !m.MatchesSpec && !m.Deleting && (s.fault(m) != nil || m.FailedHealthCheck || s.unready(m))
	}))
}

func (s Snapshot) stall(step *Step) string {
	if !s.overdue() {
		return ""
	}
	wayOut := "Fix that, or revert the spec"
	upgrading := slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Version.LT(s.Admitted.Version) })
	if s.FromClusterClass && upgrading {
		wayOut = "With a ClusterClass the version cannot simply be taken back, as Cluster API refuses to lower spec.topology.version during an upgrade: fix the cause, then delete the failed Machine"
	}
	return fmt.Sprintf("The replacement that began at %s is past its progressDeadline. %s. %s", stamp(s.Record.Replacement.Started), step.Message, wayOut)
}
