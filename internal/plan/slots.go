package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// Queues reports whether a control plane held for this reason stands in the queue for a slot.
func Queues(reason string) bool {
	return reason == v1alpha1.FrozenReason || reason == v1alpha1.OutsideWindowReason || reason == v1alpha1.FleetHaltedReason || reason == v1alpha1.FleetBudgetReason
}

func (h *Hold) queues() bool {
	return h != nil && Queues(h.Reason)
}

func (o *Observation) holdsSlot() bool {
	return o.Record.Replacement != Replacement{}
}

func (o *Observation) needsSlot() bool {
	return !o.holdsSlot() && slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.MaxConcurrent > 0 })
}

// claimSlot returns nil once the control plane may take a slot, and until then what keeps it waiting.
//
// Taking a slot is two writes. The first stores a claim, which every peer can see. The second is made only if a
// reading after the first finds room beside all other slots and claims. Of two that ask at once, at least one
// sees the other, even if a write gets no reply and lands late, so no lock and no memory are needed.
func (o *Observation) claimSlot(record *Record) *Hold {
	if !o.needsSlot() {
		return nil
	}
	if hold := o.budgetHold(); hold != nil {
		return hold
	}
	contested := slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool {
		return isFull(p, filter(o.Fleet.Peers, func(peer Peer) bool { return peer.Claims || !peer.Started.IsZero() }))
	})
	if record.Claim = contested || !o.Record.Claim; record.Claim {
		// A rival claim is further back in the queue, or the budget would be spent, so its owner is about to withdraw it.
		return &Hold{Reason: v1alpha1.FleetBudgetReason, Message: "A slot is free, and this control plane is about to take it", Until: o.Now.Add(time.Second)}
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

// budgetHold hands the free slots to the peers that have waited longer, and sees whether one is left. A peer that
// could not start now, because another of its policies is full, frozen, closed or halted, gets none and so blocks nobody.
// A peer with a claim has found a way past those, as an expedited revision or an expiring certificate does.
func (o *Observation) budgetHold() *Hold {
	if !o.needsSlot() {
		return nil
	}
	takers := filter(o.Fleet.Peers, Peer.occupies)
	ahead := filter(o.Fleet.Peers, func(peer Peer) bool { return !peer.occupies() && o.isAhead(peer) })
	slices.SortFunc(ahead, byWait)
	for _, peer := range ahead {
		if peer.Claims || !slices.ContainsFunc(peer.Policies, func(p policy.Policy) bool {
			_, halted := o.halter(p)
			_, frozen := p.FreezeAt(o.Now)
			return halted || frozen || isFull(p, takers) || !p.Open(o.Now)
		}) {
			takers = append(takers, peer)
		}
	}
	full, ok := find(o.Fleet.Policies, func(p policy.Policy) bool { return isFull(p, takers) })
	if !ok {
		return nil
	}
	var names []string
	for _, peer := range takers {
		if peer.in(full.Name) {
			names = append(names, peer.Name)
		}
	}
	slices.Sort(names)
	return &Hold{
		Reason: v1alpha1.FleetBudgetReason,
		Message: fmt.Sprintf("RolloutPolicy %s rolls %s at a time, longest waiting first; this one starts when a slot is free. It is now the turn of %s",
			full.Name, Count(full.MaxConcurrent, "control plane"), abridge(names)),
		// Peers wake this control plane as they change. The timer covers one ahead whose window closes in silence.
		Until: o.Now.Add(time.Minute),
	}
}

func byWait(a, b Peer) int {
	return cmp.Or(a.WaitingSince.Compare(b.WaitingSince), cmp.Compare(a.Name, b.Name))
}

func (o *Observation) isAhead(peer Peer) bool {
	own := Peer{Name: o.Name, WaitingSince: o.Record.WaitingSince}
	return !peer.WaitingSince.IsZero() && (own.WaitingSince.IsZero() || byWait(peer, own) < 0)
}

// halter returns a control plane whose stall halts a policy.
func (o *Observation) halter(p policy.Policy) (Peer, bool) {
	return find(o.Fleet.Peers, func(peer Peer) bool { return peer.in(p.Name) && p.Overdue(peer.Started, o.Now) })
}

// haltHold keeps further control planes from starting. Those that already hold a slot go on.
func (o *Observation) haltHold() *Hold {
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
