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
	change := x.replace(key, member)
	return x.concernedBy(change, now)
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
	leftGist, joinedGist := x.groups[leftKey].gist(), x.groups[joinedKey].gist()

	delete(x.entries, key)
	if g := x.groups[leftKey]; g != nil {
		if g.remove(c.before); g.size == 0 {
			delete(x.groups, leftKey)
		}
	}
	if c.after != nil {
		x.entries[key] = c.after
		x.groups.add(x.policies, c.after)
	}

	if x.groups[leftKey].gist() != leftGist {
		c.stages = left
	}
	if x.groups[joinedKey].gist() != joinedGist {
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

// StageMembers returns what plan.Stage needs as its Members, for a control plane of the later policy.
func (x *Index) StageMembers(policies []policy.Policy, later policy.Policy, asker types.NamespacedName) []plan.StageMember {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var witnesses []*entry
	for _, g := range x.groupsUnder(policies) {
		if g.in(later.After) {
			witnesses = append(witnesses, g.witnesses()...)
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
				Name: e.name, Version: e.Stage.Version, Trouble: e.Stage.Trouble.String(), SettledSince: e.Stage.SettledSince, AlsoLater: later.Selects(e.Subject),
			})
		}
	}
	return members
}
