package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func (o Observation) holdsSlot() bool {
	return o.Record.Replacement != Replacement{}
}

func (o Observation) needsSlot() bool {
	return !o.holdsSlot() && slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.MaxConcurrent > 0 })
}

// begin takes a slot and starts the clock for a replacement that is ready to start, or returns what keeps it waiting.
func (o Observation) begin(record *Record) *Hold {
	if hold := o.budgetHold(); hold != nil {
		return hold
	}
	last, due := record.Replacement, o.countDue()
	sameReplacement := last.Revision == o.Admitted.Name && last.Due == due
	// A stall clears when the control plane is well again, not when a fix is merely tried.
	if sameReplacement || (o.overdue() && o.unsteady(Machine{}) != nil) {
		return nil
	}
	record.Replacement = Replacement{
		Started:    o.second(),
		Revision:   o.Admitted.Name,
		Due:        due,
		NodesReady: slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.NodeReady == Healthy }),
	}
	if o.overdue() && o.unready(o.victim()) {
		record.Replacement.Started = last.Started
	}
	return nil
}

// unready reports whether a Machine lacks the readiness that the replacement under way expects.
func (o Observation) unready(m Machine) bool {
	return len(m.UnmetGates) > 0 || (m.NodeReady != Healthy && o.Record.Replacement.NodesReady)
}

func (o Observation) windowHold() *Hold {
	closed, ok := find(o.Fleet.Policies, func(p policy.Policy) bool { return !p.Open(o.Now) })
	if !ok {
		return nil
	}
	hold := &Hold{Reason: v1alpha1.OutsideWindowReason, Until: policy.NextOpenInAll(o.Fleet.Policies, o.Now)}
	hold.Message = fmt.Sprintf("RolloutPolicy %s has no window open; the next chance is at %s", closed.Name, stamp(hold.Until))
	if hold.Until.IsZero() {
		hold.Until = closed.NextOpening(o.Now)
		hold.Message = fmt.Sprintf("RolloutPolicy %s has no window open, and the windows of this Cluster's policies do not overlap in the foreseeable future: change one", closed.Name)
	}
	return hold
}

func (p Peer) in(name string) bool {
	return slices.ContainsFunc(p.Policies, func(other policy.Policy) bool { return other.Name == name })
}

// halter returns a control plane whose stall halts a policy.
func (o Observation) halter(p policy.Policy) (Peer, bool) {
	return find(o.Fleet.Peers, func(peer Peer) bool { return peer.in(p.Name) && p.Overdue(peer.Started, o.Now) })
}

// haltHold keeps further control planes from starting. Those that already hold a slot go on.
func (o Observation) haltHold() *Hold {
	for _, p := range o.Fleet.Policies {
		if peer, ok := o.halter(p); ok && !o.holdsSlot() {
			return &Hold{
				Reason:  v1alpha1.FleetHaltedReason,
				Message: fmt.Sprintf("RolloutPolicy %s starts no other control plane until the stalled rollout of %s is fixed or reverted", p.Name, peer.Name),
			}
		}
	}
	return nil
}

func (o Observation) budgetHold() *Hold {
	if o.holdsSlot() {
		return nil
	}
	for _, p := range o.Fleet.Policies {
		taken := filter(o.Fleet.Peers, func(peer Peer) bool { return peer.in(p.Name) && (!peer.Started.IsZero() || o.ahead(peer)) })
		if p.MaxConcurrent > 0 && len(taken) >= p.MaxConcurrent {
			return &Hold{
				Reason:  v1alpha1.FleetBudgetReason,
				Message: fmt.Sprintf("RolloutPolicy %s rolls %s at a time, longest waiting first; this one starts when a slot is free", p.Name, Count(p.MaxConcurrent, "control plane")),
				// Peers wake it as they change. This covers one ahead whose window closes in silence.
				Until: o.Now.Add(time.Minute),
			}
		}
	}
	return nil
}

// ahead reports whether a peer has waited longer, and could use a slot now.
func (o Observation) ahead(peer Peer) bool {
	stuck := slices.ContainsFunc(peer.Policies, func(p policy.Policy) bool {
		_, halted := o.halter(p)
		return halted || !p.Open(o.Now)
	})
	if peer.WaitingSince.IsZero() || stuck {
		return false
	}
	since := o.Record.WaitingSince
	return since.IsZero() || cmp.Or(peer.WaitingSince.Compare(since), cmp.Compare(peer.Name, o.Name)) < 0
}

func (o Observation) soak() time.Duration {
	var longest time.Duration
	for _, p := range o.Fleet.Policies {
		longest = max(longest, p.Soak)
	}
	return longest
}

// deadline returns when the replacement under way next passes a policy's progressDeadline.
func (o Observation) deadline() time.Time {
	var next time.Time
	for _, p := range o.Fleet.Policies {
		if p.ProgressDeadline > 0 && o.holdsSlot() {
			next = o.earliest(next, o.Record.Replacement.Started.Add(p.ProgressDeadline))
		}
	}
	return next
}

func (o Observation) overdue() bool {
	return slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.Overdue(o.Record.Replacement.Started, o.Now) })
}

// specMayRescue reports whether a stall lets the spec past the policies. One that was waiting already needs more than
// the deadline, which a pause or a manager's downtime can outlast: a Machine that it would replace must be seen to fail.
func (o Observation) specMayRescue() bool {
	if !o.overdue() {
		return false
	}
	seen := o.Reachable && (o.ExternalEtcd || o.Etcd.Known)
	return o.Record.Pending != o.Spec.Name || o.Admitted.Unbuildable != "" || (seen && slices.ContainsFunc(o.Machines, func(m Machine) bool {
		return !m.MatchesSpec && !m.Deleting && (o.fault(m) != nil || m.FailedHealthCheck || o.unready(m))
	}))
}

func (o Observation) stall(step *Step) string {
	if !o.overdue() {
		return ""
	}
	wayOut := "Fix that, or revert the spec"
	upgrading := slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.LT(o.Admitted.Version) })
	if o.FromClusterClass && upgrading {
		wayOut = "With a ClusterClass the version cannot simply be taken back, as Cluster API refuses to lower spec.topology.version during an upgrade: fix the cause, then delete the failed Machine"
	}
	return fmt.Sprintf("The replacement that began at %s is past its progressDeadline. %s. %s", stamp(o.Record.Replacement.Started), step.Message, wayOut)
}
