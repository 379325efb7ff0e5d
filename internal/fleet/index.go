// Package fleet is the one index of who holds a slot, who queues for one, and how each stage stands. It answers in a
// time that depends on the policies and their slots, and not on the number of control planes. It decides nothing:
// it picks out what the planner needs to see, and whom a change concerns.
package fleet

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// Index is safe for concurrent use.
type Index struct {
	mu       sync.RWMutex
	policies []policy.Policy
	entries  map[types.NamespacedName]*entry
	groups   groups
}

// groups are keyed by the names of their policies. A Member that no policy selects is in none.
type groups map[string]*group

// New returns an Index with no Member. Policies, here and below, are all the valid ones, sorted by name.
func New(policies []policy.Policy) *Index {
	return &Index{policies: policies, entries: map[types.NamespacedName]*entry{}, groups: groups{}}
}

func selecting(policies []policy.Policy, e *entry) (names []string, key string) {
	for _, p := range policies {
		if e != nil && p.Selects(e.Subject) {
			names = append(names, p.Name)
		}
	}
	return names, strings.Join(names, " ")
}

func (gs groups) add(policies []policy.Policy, e *entry) {
	names, key := selecting(policies, e)
	if len(names) == 0 {
		return
	}
	if gs[key] == nil {
		gs[key] = newGroup(names)
	}
	gs[key].add(e)
}

// groupsUnder returns the groups that some policies make. Those are the Index's own unless the caller has seen an edit
// of a policy sooner or later than the Index has, or asks about an edit that is not stored.
func (x *Index) groupsUnder(policies []policy.Policy) groups {
	if slices.EqualFunc(x.policies, policies, func(a, b policy.Policy) bool { return a.Name == b.Name && a.Equal(b.Scope) }) {
		return x.groups
	}
	regrouped := groups{}
	for _, e := range x.entries {
		regrouped.add(policies, e)
	}
	return regrouped
}

// SetPolicies follows a change of the policies. Any control plane may be concerned, so the caller wakes them all.
func (x *Index) SetPolicies(policies []policy.Policy) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.groups, x.policies = x.groupsUnder(policies), policies
}

// Set stores a control plane's Member, or with nil forgets it. It returns the control planes that must look again.
func (x *Index) Set(key types.NamespacedName, member *Member, now time.Time) []types.NamespacedName {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.concernedBy(x.replace(key, member), now)
}

// Add stores a Member in an Index that wakes nobody.
func (x *Index) Add(member Member) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.replace(member.Key, &member)
}

// change is what became of one Member. The zero value is no change.
type change struct {
	// before or after is nil if the Member has come or gone.
	before, after *entry
	// stages names the policies in which a later stage would now see something else.
	stages []string
}

func (x *Index) replace(key types.NamespacedName, member *Member) change {
	c := change{before: x.entries[key]}
	if member != nil {
		if c.before != nil && c.before.same(member) {
			return change{}
		}
		c.after = &entry{Member: *member, name: key.String()}
	}
	left, leftKey := selecting(x.policies, c.before)
	joined, joinedKey := selecting(x.policies, c.after)
	inLeft, inJoined := x.groups[leftKey].obstacle(), x.groups[joinedKey].obstacle()

	delete(x.entries, key)
	if g := x.groups[leftKey]; g != nil {
		g.remove(c.before)
		if g.size == 0 {
			delete(x.groups, leftKey)
		}
	}
	if c.after != nil {
		x.entries[key] = c.after
		x.groups.add(x.policies, c.after)
	}

	showsOther := c.before == nil || c.after == nil || !c.before.showsSame(&c.after.Member)
	// Behind an obstacle that stays, nothing that a Member shows can open a gate.
	isNews := func(key string, was obstacle) bool {
		return x.groups[key].obstacle() != was || (was == obstacle{} && showsOther)
	}
	if isNews(leftKey, inLeft) {
		c.stages = left
	}
	if isNews(joinedKey, inJoined) {
		c.stages = append(c.stages, joined...)
	}
	return c
}

// Peers returns what plan.Fleet needs as its Peers, for the control plane with this key.
//
// It leaves out the Unseen, whose slots anyone could have made up. But a move or a restore brings a whole namespace at
// once and without its statuses, so one that has justArrived takes the word of those beside it.
func (x *Index) Peers(policies []policy.Policy, asker types.NamespacedName, justArrived bool) (peers []plan.Peer) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, g := range x.groupsUnder(policies) {
		own := g.among(policies)
		for _, e := range g.contenders(own) {
			believed := !e.Slot.Unseen || (justArrived && e.Key.Namespace == asker.Namespace)
			if e.Key != asker && believed {
				peers = append(peers, e.peer(own))
			}
		}
	}
	slices.SortFunc(peers, func(a, b plan.Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

// StageMembers returns what plan.Stage needs as its Members, for a control plane of the later policy with a version to promote.
func (x *Index) StageMembers(
	policies []policy.Policy, later policy.Policy, asker types.NamespacedName, version semver.Version,
) []plan.StageMember {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var witnesses []*entry
	for _, g := range x.groupsUnder(policies) {
		if g.in(later.After) {
			witnesses = append(witnesses, g.witnesses(later.Tolerate, version)...)
		}
	}
	// The first in trouble is the one that a wait names, and a stall is what its reader most needs to hear of.
	slices.SortFunc(witnesses, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(b.Stage.Trouble, a.Stage.Trouble), cmp.Compare(a.name, b.name))
	})
	var members []plan.StageMember
	for _, e := range slices.Compact(witnesses) {
		if e.Key != asker {
			members = append(members, plan.StageMember{
				Name: e.name, Version: e.Stage.Version, Trouble: e.Stage.Trouble.String(), SettledSince: e.Stage.SettledSince,
				Tolerable: e.Stage.Trouble.Tolerable(), SettledOn: e.Stage.SettledOn, AlsoLater: later.Selects(e.Subject),
			})
		}
	}
	return members
}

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
		// A claim that is contested waits for its rival.
		rivals := slices.DeleteFunc(slices.Clone(g.holders.entries), func(e *entry) bool { return !e.Slot.Claims || e == c.after })
		concerned = append(concerned, rivals...)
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
		if e != nil && (e.Slot.Failed || p.Overdue(e.Slot.Started, now)) && p.Selects(e.Subject) {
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
			peers = append(peers, e.peer(own))
			if e.queuesForBudget() {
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
