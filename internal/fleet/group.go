package fleet

import (
	"cmp"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// entry is a Member in an Index.
type entry struct {
	Member
	// name is the Key as the planner spells it.
	name string
}

func (e *entry) queues() bool          { return !e.Slot.held() && !e.Slot.WaitingSince.IsZero() }
func (e *entry) queuesForBudget() bool { return e.queues() && e.Slot.ForBudget }
func (e *entry) queuesForOther() bool  { return e.queues() && !e.Slot.ForBudget }

// ordered holds the entries that belong, sorted by compare and then by name.
type ordered struct {
	belongs func(*entry) bool
	compare func(a, b *entry) int
	entries []*entry
}

func (o *ordered) placeOf(e *entry) int {
	place, _ := slices.BinarySearchFunc(o.entries, e, func(a, b *entry) int { return cmp.Or(o.compare(a, b), cmp.Compare(a.name, b.name)) })
	return place
}

func (o *ordered) first(n int) []*entry { return o.entries[:min(n, len(o.entries))] }
func (o *ordered) last(n int) []*entry  { return o.entries[max(0, len(o.entries)-n):] }

// group is the Members that the same policies select. The rules treat them alike, so only the ends of each order matter.
type group struct {
	// policies has their names.
	policies []string
	size     int

	holders, budgetQueue, otherQueue ordered
	byTrouble, byVersion, bySettling ordered
	blocking, awaitingStage          ordered
}

func newGroup(policies []string) *group {
	byName := func(_, _ *entry) int { return 0 }
	byWait := func(a, b *entry) int { return a.Slot.WaitingSince.Compare(b.Slot.WaitingSince) }
	byUrgency := func(a, b *entry) int { return cmp.Compare(b.Stage.Trouble, a.Stage.Trouble) }
	sound := func(e *entry) bool { return e.Stage.Counts && e.Stage.Trouble == NoTrouble }
	troubled := func(e *entry) bool { return e.Stage.Counts && e.Stage.Trouble != NoTrouble }
	return &group{
		policies:      policies,
		holders:       ordered{belongs: func(e *entry) bool { return e.Slot.held() }, compare: byName},
		budgetQueue:   ordered{belongs: (*entry).queuesForBudget, compare: byWait},
		otherQueue:    ordered{belongs: (*entry).queuesForOther, compare: byWait},
		byTrouble:     ordered{belongs: troubled, compare: byUrgency},
		blocking:      ordered{belongs: func(e *entry) bool { return troubled(e) && !e.Stage.Trouble.Tolerable() }, compare: byUrgency},
		byVersion:     ordered{belongs: sound, compare: func(a, b *entry) int { return a.Stage.Version.Compare(b.Stage.Version) }},
		bySettling:    ordered{belongs: sound, compare: func(a, b *entry) int { return a.Stage.SettledSince.Compare(b.Stage.SettledSince) }},
		awaitingStage: ordered{belongs: func(e *entry) bool { return e.AwaitsStage }, compare: byName},
	}
}

func (g *group) ordersOf(e *entry) []*ordered {
	all := []*ordered{&g.holders, &g.budgetQueue, &g.otherQueue, &g.byTrouble, &g.blocking, &g.byVersion, &g.bySettling, &g.awaitingStage}
	return slices.DeleteFunc(all, func(o *ordered) bool { return !o.belongs(e) })
}

func (g *group) add(e *entry) {
	g.size++
	for _, o := range g.ordersOf(e) {
		o.entries = slices.Insert(o.entries, o.placeOf(e), e)
	}
}

func (g *group) remove(e *entry) {
	g.size--
	for _, o := range g.ordersOf(e) {
		place := o.placeOf(e)
		o.entries = slices.Delete(o.entries, place, place+1)
	}
}

func (g *group) in(policyName string) bool { return slices.Contains(g.policies, policyName) }

// among returns the group's own out of all policies.
func (g *group) among(all []policy.Policy) (own []policy.Policy) {
	for _, p := range all {
		if g.in(p.Name) {
			own = append(own, p)
		}
	}
	return own
}

// contenders returns those who hold or claim a slot, and as many of each queue as could be given one. There is one to
// spare in each queue, since the control plane that asks leaves itself out.
func (g *group) contenders(own []policy.Policy) []*entry {
	slots := 0
	for _, p := range own {
		if p.MaxConcurrent > 0 && (slots == 0 || p.MaxConcurrent < slots) {
			slots = p.MaxConcurrent
		}
	}
	return slices.Concat(g.holders.entries, g.budgetQueue.first(slots+1), g.otherQueue.first(slots+1))
}

func (e *entry) peer(own []policy.Policy) plan.Peer {
	return plan.Peer{
		Name: e.name, Policies: own,
		Started: e.Slot.Started, Unwatched: e.Slot.Unwatched, Claims: e.Slot.Claims, WaitingSince: e.Slot.WaitingSince,
		Failed: e.Slot.Failed,
	}
}

// witnesses returns those that the promotion of a version, which may be zero, could wait for. There is again one to spare.
func (g *group) witnesses(tolerate int, version semver.Version) []*entry {
	troubled := slices.Concat(g.byTrouble.first(tolerate+2), g.blocking.first(2))
	if newest := g.byVersion.last(1); version.Major != 0 && len(newest) > 0 && newest[0].Stage.Version.GT(version) {
		// Only here does the size of a stage count: each that has moved on has a history of its own.
		return append(troubled, g.byVersion.entries...)
	}
	return slices.Concat(troubled, g.byVersion.first(2), g.bySettling.first(2), g.bySettling.last(2))
}

// obstacle is what keeps a group from promoting anything, less what would change as one Member hands over to the next.
// The zero value is none.
type obstacle struct {
	trouble Trouble
	name    string
}

func (g *group) obstacle() obstacle {
	if g == nil || len(g.blocking.entries) == 0 {
		return obstacle{}
	}
	worst := g.byTrouble.entries[0]
	if worst.Stage.Trouble.passes() {
		return obstacle{trouble: Rolling}
	}
	return obstacle{trouble: worst.Stage.Trouble, name: worst.name}
}
