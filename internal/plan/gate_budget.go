package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func (o *Observation) holdsSlot() bool {
	return o.Record.Replacement != Replacement{}
}

func (o *Observation) needsSlot() bool {
	hasBudget := slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.MaxConcurrent > 0 })
	return hasBudget && !o.holdsSlot() && !o.neverWorked()
}

// begin takes a slot and starts the clock for a replacement that is ready to start, or returns what keeps it waiting.
func (o *Observation) begin(record *Record) *ShutGate {
	if shut := o.claimSlot(record); shut != nil {
		return shut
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

// claimSlot returns nil once the control plane may take a slot, and until then what keeps it waiting.
//
// Taking a slot is two writes. The first stores a claim, which every peer can see. The second is made only if a
// reading after the first finds room beside all other slots and claims. Of two that ask at once, at least one
// sees the other, even if a write gets no reply and lands late, so no lock and no memory are needed.
func (o *Observation) claimSlot(record *Record) *ShutGate {
	if !o.needsSlot() {
		return nil
	}
	if shut := o.budgetGate(); shut != nil {
		return shut
	}
	contested := slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool {
		return isFull(p, filter(o.Fleet.Peers, func(peer Peer) bool { return peer.Claims || !peer.Started.IsZero() }))
	})
	record.Claim = contested || !o.Record.Claim
	if record.Claim {
		// A rival claim is further back in the queue, or the budget would be spent, so its owner is about to withdraw it.
		const message = "A slot is free, and this control plane is about to take it"
		return &ShutGate{Reason: v1alpha1.FleetBudgetReason, Message: message, Until: o.Now.Add(time.Second)}
	}
	return nil
}

func (p Peer) in(name string) bool {
	return slices.ContainsFunc(p.Policies, func(other policy.Policy) bool { return other.Name == name })
}

// occupies reports whether a peer has a slot that it will not give up to the queue. A paused one cannot withdraw its claim.
func (p Peer) occupies() bool {
	return !p.Started.IsZero() || (p.Claims && p.WaitingSince.IsZero())
}

func isFull(p policy.Policy, takers []Peer) bool {
	return p.MaxConcurrent > 0 && howMany(takers, func(peer Peer) bool { return peer.in(p.Name) }) >= p.MaxConcurrent
}

// handOut gives the free slots to the waiting peers, longest waiting first. A peer that could not start now, because
// another of its policies is full, frozen, closed or halted, gets none and so blocks nobody. A peer with a claim has found
// a way past those, as an expedited revision or an expiring certificate does.
//
// The takers have a slot or are given one. Those withRoom wait, and the budget is not what holds them.
func handOut(peers []Peer, waits func(Peer) bool, now time.Time) (takers, withRoom []Peer) {
	takers = filter(peers, Peer.occupies)
	waiting := filter(peers, func(peer Peer) bool { return !peer.occupies() && waits(peer) })
	slices.SortFunc(waiting, byWait)
	for _, peer := range waiting {
		room := !slices.ContainsFunc(peer.Policies, func(p policy.Policy) bool { return isFull(p, takers) })
		if room {
			withRoom = append(withRoom, peer)
		}
		if peer.Claims || (room && !slices.ContainsFunc(peer.Policies, func(p policy.Policy) bool {
			_, halted := stalledPeer(peers, p, now)
			_, frozen := p.FreezeAt(now)
			return halted || frozen || !p.Open(now)
		})) {
			takers = append(takers, peer)
		}
	}
	return takers, withRoom
}

// WithRoom returns the waiting peers for which a slot is free. Next would hold every other for the budget.
func WithRoom(peers []Peer, now time.Time) []Peer {
	_, withRoom := handOut(peers, func(peer Peer) bool { return !peer.WaitingSince.IsZero() }, now)
	return withRoom
}

// budgetGate sees whether a slot is left once the peers that have waited longer have theirs.
func (o *Observation) budgetGate() *ShutGate {
	if !o.needsSlot() {
		return nil
	}
	takers, _ := handOut(o.Fleet.Peers, o.isAhead, o.Now)
	full, ok := find(o.Fleet.Policies, func(p policy.Policy) bool { return isFull(p, takers) })
	if !ok {
		return nil
	}
	shut := &ShutGate{Reason: v1alpha1.FleetBudgetReason}
	var names []string
	for _, peer := range filter(takers, func(peer Peer) bool { return peer.in(full.Name) }) {
		names = append(names, peer.Name)
		if !peer.occupies() {
			// A freed slot wakes the control plane whose turn it is, but a window can close in silence on one that is ahead.
			shut.Until = o.Now.Add(time.Minute)
		}
	}
	slices.Sort(names)
	shut.Message = fmt.Sprintf("RolloutPolicy %s rolls %s at a time, longest waiting first; this one starts when a slot is free. "+
		"It was last seen to be the turn of %s", full.Name, Count(full.MaxConcurrent, "control plane"), abridge(names))
	return shut
}

// keepQueuePlace notes when the control plane joined the queue for a slot, and forgets that once it needs none.
func (o *Observation) keepQueuePlace(p *pass) {
	record := &p.Record
	shut := firstOf(slices.Concat(p.rolloutGates, p.admissionGates))
	queues := record.Claim || (shut != nil && GateOf(shut.Reason).Queues)
	switch {
	case queues && record.WaitingSince.IsZero():
		record.WaitingSince = o.second()
	case shut == nil && (record.Replacement != Replacement{} || (record.Pending == "" && o.countDue() == 0)):
		record.WaitingSince = time.Time{}
	}
}

func byWait(a, b Peer) int {
	return cmp.Or(a.WaitingSince.Compare(b.WaitingSince), cmp.Compare(a.Name, b.Name))
}

func (o *Observation) isAhead(peer Peer) bool {
	own := Peer{Name: o.Name, WaitingSince: o.Record.WaitingSince}
	return !peer.WaitingSince.IsZero() && (own.WaitingSince.IsZero() || byWait(peer, own) < 0)
}

// stalledPeer returns a control plane whose stall halts a policy.
func stalledPeer(peers []Peer, p policy.Policy, now time.Time) (Peer, bool) {
	return find(peers, func(peer Peer) bool {
		return (peer.Failed || (!peer.Unwatched && p.Overdue(peer.Started, now))) && peer.in(p.Name)
	})
}

// haltGate keeps further control planes from starting. Those that already hold a slot go on.
func (o *Observation) haltGate() *ShutGate {
	for _, p := range o.Fleet.Policies {
		if peer, ok := stalledPeer(o.Fleet.Peers, p, o.Now); ok && !o.holdsSlot() {
			const format = "RolloutPolicy %s starts no other control plane until the stalled rollout of %s is fixed or reverted"
			return &ShutGate{Reason: v1alpha1.FleetHaltedReason, Message: fmt.Sprintf(format, p.Name, peer.Name)}
		}
	}
	return nil
}
