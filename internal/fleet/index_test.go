package fleet_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

var (
	now        = time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)
	older      = semver.Version{Major: 1, Minor: 33}
	newer      = semver.Version{Major: 1, Minor: 34}
	longAgo    = now.Add(-24 * time.Hour)
	labelledAs = func(name string) policy.Scope {
		return policy.Scope{Clusters: labels.SelectorFromSet(labels.Set{name: "yes"})}
	}
)

func keyOf(i int) types.NamespacedName {
	return types.NamespacedName{Namespace: "fleet", Name: fmt.Sprintf("%04d", i)}
}

// wanting is a sound control plane of one Machine, whose next version is pending.
func wanting(member fleet.Member, policies []policy.Policy) plan.Observation {
	o := plan.Observation{
		Now: now, Name: member.Key.String(), Replicas: 1, MaxSurge: 1, ExternalEtcd: true, Reachable: true, KubeadmConfig: plan.ConfigSynced,
		Past: plan.Past{UID: "uid", Reported: plan.InitDone, ClusterInitialized: true}, History: []string{"old"}, ChangesOnlyVersion: true,
		Spec: plan.Revision{Name: "new", Version: newer}, Admitted: plan.Revision{Name: "old", Version: older},
		Machines: []plan.Machine{{
			Name: "m", Node: "m", Version: older, Revision: "old", Created: longAgo, Complete: true, MatchesAdmitted: true, Hooked: true,
			Components: plan.Healthy, NodeReady: plan.Healthy, HealthySince: longAgo, UnhealthySince: now,
		}},
		Record: plan.Record{Origin: plan.Origin{UID: "uid", Initialized: true}, Admitted: "old", Pending: "new", WaitingSince: member.Slot.WaitingSince, Claim: member.Slot.Claims},
	}
	o.VersionFacts.Role = versions.Workload
	o.Fleet.Policies = selecting(policies, member)
	return o
}

func selecting(policies []policy.Policy, member fleet.Member) []policy.Policy {
	return slices.DeleteFunc(slices.Clone(policies), func(p policy.Policy) bool { return !p.Selects(member.Subject) })
}

// decideByIndex asks the planner about a Member, showing it only what the Index picks out.
func decideByIndex(index *fleet.Index, policies []policy.Policy, member fleet.Member) plan.Decision {
	o := wanting(member, policies)
	o.Fleet.Peers = index.Peers(policies, member.Key, false)
	for _, p := range o.Fleet.Policies {
		if p.After != "" {
			o.Fleet.Stages = append(o.Fleet.Stages, plan.Stage{Later: p, Within: labelledAs(p.After).Selects(member.Subject), Members: index.StageMembers(policies, p, member.Key, o.VersionToPromote(plan.Stage{}))})
		}
	}
	return plan.Next(o)
}

// decideByAll shows the planner every other Member.
func decideByAll(all map[types.NamespacedName]fleet.Member, policies []policy.Policy, member fleet.Member) plan.Decision {
	others := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(m fleet.Member) bool { return m.Key == member.Key })
	slices.SortFunc(others, func(a, b fleet.Member) int { return cmp.Compare(a.Key.Name, b.Key.Name) })
	o := wanting(member, policies)
	for _, m := range others {
		o.Fleet.Peers = append(o.Fleet.Peers, plan.Peer{Name: m.Key.String(), Policies: selecting(policies, m), Started: m.Slot.Started, Claims: m.Slot.Claims, WaitingSince: m.Slot.WaitingSince})
	}
	for _, p := range o.Fleet.Policies {
		if p.After == "" {
			continue
		}
		stage := plan.Stage{Later: p, Within: member.Subject.ClusterLabels[p.After] != ""}
		for _, m := range others {
			if m.Stage.Counts && m.Subject.ClusterLabels[p.After] != "" {
				stage.Members = append(stage.Members, plan.StageMember{
					Name: m.Key.String(), Version: m.Stage.Version, Trouble: m.Stage.Trouble.String(), SettledSince: m.Stage.SettledSince, AlsoLater: p.Selects(m.Subject),
					Tolerable: m.Stage.Trouble.Tolerable(), SettledOn: m.Stage.SettledOn,
				})
			}
		}
		o.Fleet.Stages = append(o.Fleet.Stages, stage)
	}
	return plan.Next(o)
}

func heldFor(d plan.Decision) string {
	return cmp.Or(d.Held, &plan.ShutGate{}).Reason
}

// outcome leaves out the messages, which may name any one of several control planes.
func outcome(d plan.Decision) string {
	text := fmt.Sprint(plan.NameOf(d), d.Record)
	for _, gate := range d.Gates {
		text += fmt.Sprint(" ", gate.Reason, gate.Until)
	}
	return text
}

func randomPolicies(r *rand.Rand) (policies []policy.Policy) {
	for _, name := range []string{"a", "b", "c"} {
		p := policy.Policy{Name: name, Scope: labelledAs(name), Tolerate: r.IntN(3), MaxConcurrent: r.IntN(4), ProgressDeadline: time.Duration(r.IntN(2)) * time.Hour}
		if r.IntN(8) == 0 {
			p.Freezes = []policy.Freeze{{From: longAgo, Until: now.Add(time.Hour)}}
		}
		policies = append(policies, p)
	}
	if r.IntN(2) == 0 {
		policies[2].After, policies[2].Bake = "a", time.Hour
	}
	return policies
}

func randomMember(r *rand.Rand, key types.NamespacedName) fleet.Member {
	m := fleet.Member{Key: key, Subject: policy.Subject{ClusterLabels: map[string]string{}}, Stage: fleet.Showing{Counts: r.IntN(10) > 0, Version: newer, SettledSince: longAgo.Add(time.Duration(r.IntN(60)) * time.Minute)}}
	for range 1 + r.IntN(3)/2 {
		m.Subject.ClusterLabels[string(rune('a'+r.IntN(3)))] = "yes"
	}
	switch r.IntN(60) {
	case 0, 1, 2:
		m.Stage.Trouble = fleet.Trouble(1 + r.IntN(int(fleet.Stalled)))
	case 3:
		m.Stage.Version = older
	case 4:
		m.Stage.SettledSince = time.Time{}
	case 5:
		m.Stage.SettledSince = now
	case 6, 7, 8, 9:
		m.Stage.Trouble = fleet.Paused
	case 10, 11, 12, 13:
		m.Stage.Version.Patch++
		m.Stage.SettledOn = []plan.SettledOn{"", plan.SettledOn(newer.String() + "=0s"), plan.SettledOn(newer.String() + "=99h")}[r.IntN(3)]
	}
	since := now.Add(-time.Duration(r.IntN(20)) * time.Minute)
	switch r.IntN(30) {
	case 0, 1:
		m.Slot.Started = since
	case 2:
		m.Slot.Started = longAgo
	case 3:
		m.Slot = fleet.Slot{Claims: true, WaitingSince: since}
	case 4, 5, 6, 7, 8, 9:
		m.AwaitsStage = true
	default:
		m.Slot = fleet.Slot{WaitingSince: since, ForBudget: r.IntN(4) > 0}
	}
	return m
}

// randomChanges calls check after each of many random changes to small fleets. Before is the fleet ahead of the change.
func randomChanges(check func(index *fleet.Index, policies []policy.Policy, before, after map[types.NamespacedName]fleet.Member, woken []types.NamespacedName)) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		policies, all := randomPolicies(r), map[types.NamespacedName]fleet.Member{}
		index := fleet.New(policies)
		for range 80 {
			before, key := maps.Clone(all), keyOf(r.IntN(20))
			var member *fleet.Member
			if delete(all, key); r.IntN(8) > 0 {
				member = new(randomMember(r, key))
				all[key] = *member
			}
			check(index, policies, before, all, index.Set(key, member, now))
		}
	}
}

func TestThePlannerDecidesTheSameOnWhatTheIndexPicksOut(t *testing.T) {
	g, seen := NewWithT(t), map[string]int{}
	randomChanges(func(index *fleet.Index, policies []policy.Policy, _, all map[types.NamespacedName]fleet.Member, _ []types.NamespacedName) {
		for i := range 4 {
			member, exists := all[keyOf(i)]
			if !exists {
				continue
			}
			// With one policy fewer, the Index must answer for policies that are not its own.
			for _, asked := range [][]policy.Policy{policies, policies[:2]} {
				want := decideByAll(all, asked, member)
				g.Expect(outcome(decideByIndex(index, asked, member))).To(Equal(outcome(want)))
				seen[heldFor(want)]++
			}
		}
	})
	for _, reason := range []string{"", v1alpha1.FleetBudgetReason, v1alpha1.FleetHaltedReason, v1alpha1.AwaitingPromotionReason} {
		g.Expect(seen).To(HaveKey(reason))
	}
}

func TestNobodySleepsThroughTheOpeningOfAGate(t *testing.T) {
	g, opened := NewWithT(t), map[string]int{}
	randomChanges(func(_ *fleet.Index, policies []policy.Policy, before, after map[types.NamespacedName]fleet.Member, woken []types.NamespacedName) {
		for key, member := range after {
			if was, existed := before[key]; !existed || !reflect.DeepEqual(was, member) {
				continue
			}
			was, is := decideByAll(before, policies, member), decideByAll(after, policies, member)
			reason, queues := heldFor(was), !member.Slot.WaitingSince.IsZero()
			sleeps := map[string]bool{
				v1alpha1.FleetBudgetReason:       member.Slot.Claims || (queues && member.Slot.ForBudget && !was.Record.Claim),
				v1alpha1.FleetHaltedReason:       queues,
				v1alpha1.AwaitingPromotionReason: member.AwaitsStage,
			}
			if sleeps[reason] && ((is.Record.Claim && !was.Record.Claim) || !slices.ContainsFunc(is.Gates, func(h plan.ShutGate) bool { return h.Reason == reason })) {
				g.Expect(woken).To(ContainElement(key), "%s no longer holds", reason)
				opened[reason]++
			}
		}
	})
	g.Expect(opened).To(HaveLen(3))
}

// queue is a stage of control planes, of which the first hold all the slots and the rest wait, with a later stage as large.
type queue struct {
	index    *fleet.Index
	policies []policy.Policy
	members  []fleet.Member
	// turn counts the slots that have been freed.
	turn int
}

const slots = 10

func newQueue(waiting int) *queue {
	q := &queue{policies: []policy.Policy{{Name: "a", Scope: labelledAs("a"), MaxConcurrent: slots}, {Name: "b", Scope: labelledAs("b"), After: "a"}}}
	q.index = fleet.New(q.policies)
	for i := range slots + waiting {
		m := fleet.Member{Key: keyOf(i), Subject: policy.Subject{ClusterLabels: map[string]string{"a": "yes"}}}
		if i < slots {
			q.members = append(q.members, rolling(m))
		} else {
			q.members = append(q.members, queued(m, i))
		}
		q.index.Add(q.members[i])
		q.index.Add(fleet.Member{Key: keyOf(-1 - i), Subject: policy.Subject{ClusterLabels: map[string]string{"b": "yes"}}, AwaitsStage: true})
	}
	return q
}

func rolling(m fleet.Member) fleet.Member {
	m.Slot, m.Stage = fleet.Slot{Started: now}, fleet.Showing{Counts: true, Trouble: fleet.Rolling}
	return m
}

func queued(m fleet.Member, place int) fleet.Member {
	m.Slot, m.Stage = fleet.Slot{WaitingSince: longAgo.Add(time.Duration(place)), ForBudget: true}, fleet.Showing{Counts: true, Trouble: fleet.Queued}
	return m
}

// freeSlot sends the oldest holder to the back of the queue, and takes whoever is woken through its claim to its slot.
func (q *queue) freeSlot(tb testing.TB) {
	size := len(q.members)
	done, next := queued(q.members[q.turn%size], size+q.turn), q.members[(q.turn+slots)%size]
	q.members[q.turn%size] = done
	woken := q.index.Set(done.Key, &done, now)
	if !slices.Equal(woken, []types.NamespacedName{next.Key}) {
		tb.Fatalf("a freed slot woke %v, and not just %s", woken, next.Key)
	}
	next.Slot.Claims = decideByIndex(q.index, q.policies, next).Record.Claim
	woken = q.index.Set(next.Key, &next, now)
	if d := decideByIndex(q.index, q.policies, next); !next.Slot.Claims || d.Record.Replacement.Started.IsZero() {
		tb.Fatalf("%s took no slot: %+v", next.Key, d)
	}
	next = rolling(next)
	if woken = append(woken, q.index.Set(next.Key, &next, now)...); len(woken) > 0 {
		tb.Fatalf("taking a slot woke %v", woken)
	}
	q.turn++
}

func TestAFreedSlotWakesOnlyTheNextInLine(t *testing.T) {
	q := newQueue(30)
	for range 100 {
		q.freeSlot(t)
	}
}

func BenchmarkFreedSlot(b *testing.B) {
	for _, waiting := range []int{50, 5000} {
		b.Run(fmt.Sprint(waiting, " queued"), func(b *testing.B) {
			q := newQueue(waiting)
			b.ReportAllocs()
			for b.Loop() {
				q.freeSlot(b)
			}
		})
	}
}
