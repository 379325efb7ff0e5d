package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// concernedBy returns the control planes for which a change may have opened a gate, or shut one that they should report.
// Those that wait for a window, a freeze or the end of a bake have timers of their own.
func (x *Index) concernedBy(c change, now time.Time) (keys []types.NamespacedName) {
	if c.before == nil && c.after == nil {
		return nil
	}
	halted := slices.Concat(x.haltedBy(c.before, now), x.haltedBy(c.after, now))
	concerned := x.whoseTurn(now)
	if c.beginsWait() {
		// What the Member waits for may have happened between its own reading and this news of its wait.
		concerned = append(concerned, c.after)
	}
	for _, g := range x.groups {
		for _, holder := range g.holders.entries {
			// A claim that is contested waits for its rival.
			if holder.Slot.Claims && holder != c.after {
				concerned = append(concerned, holder)
			}
		}
		if slices.ContainsFunc(halted, g.in) {
			concerned = slices.Concat(concerned, g.budgetQueue.entries, g.otherQueue.entries)
		}
		if slices.ContainsFunc(x.policies, func(p policy.Policy) bool { return g.in(p.Name) && slices.Contains(c.stages, p.After) }) {
			concerned = append(concerned, g.awaitingStage.entries...)
		}
	}
	for _, e := range concerned {
		keys = append(keys, e.Key)
	}
	return keys
}

// beginsWait reports whether the Member now waits for a stage or a halt, or does so under other policies than before.
func (c change) beginsWait() bool {
	if c.after == nil {
		return false
	}
	was := &entry{}
	if c.before != nil && c.before.Subject.Equal(c.after.Subject) {
		was = c.before
	}
	return (c.after.AwaitsStage && !was.AwaitsStage) || (c.after.queuesForOther() && !was.queuesForOther())
}

// haltedBy names the policies that a Member, which may be nil, halts.
func (x *Index) haltedBy(e *entry, now time.Time) (names []string) {
	for _, p := range x.policies {
		if e != nil && p.Overdue(e.Slot.Started, now) && p.Selects(e.Subject) {
			names = append(names, p.Name)
		}
	}
	return names
}

// whoseTurn returns those that last found no slot, and would now find one.
func (x *Index) whoseTurn(now time.Time) (next []*entry) {
	var peers []plan.Peer
	sleeping := map[string]*entry{}
	for _, g := range x.groups {
		own := g.among(x.policies)
		for _, e := range g.contenders(own) {
			if e.Slot.Unseen {
				continue
			}
			if peers = append(peers, e.peer(own)); e.queuesForBudget() {
				sleeping[e.name] = e
			}
		}
	}
	for _, peer := range plan.WithRoom(peers, now) {
		if e := sleeping[peer.Name]; e != nil {
			next = append(next, e)
		}
	}
	return next
}
