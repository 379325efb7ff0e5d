package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/policy"
)

// etcd's two alarms.
const noSpaceAlarm, corruptAlarm = "NOSPACE", "CORRUPT"

const (
	// defragmentTries is how long a member is asked again after a failure. A request that got no reply may still be
	// running, so for defragmentBusy no other member is asked, and that member's Machine is not remediated.
	defragmentTries, defragmentBusy = time.Minute, 10 * time.Minute
	// defragmentRetry is the pause before a member that did not shrink is tried again.
	defragmentRetry = time.Hour
	// spaceCheck is how often etcd is asked about its size and alarms, which cannot be watched.
	spaceCheck = time.Minute
)

// anyGain is the threshold while etcd is out of space.
var anyGain = policy.Defragment{FreePercent: 10}

// Defragmentation is the last one that was begun. The zero value is none.
type Defragmentation struct {
	Node    string    `json:"node"`
	Started time.Time `json:"started"`
}

func (m Member) exceeds(limit policy.Defragment) bool {
	return m.Size > 0 && m.InUse > 0 && m.Size >= limit.MinSize && (m.Size-m.InUse)*100 >= m.Size*limit.FreePercent
}

// defragmenting reports whether the member on a Node may be silent because Keelson has it rewrite its database.
func (o *Observation) defragmenting(node string) bool {
	last := o.Record.Defragmentation
	return node != "" && last.Node == node && o.Now.Before(last.Started.Add(defragmentBusy))
}

func (o *Observation) nextSpaceCheck() time.Time {
	if o.EtcdPolicy.Defragment == (policy.Defragment{}) || o.ExternalEtcd {
		return time.Time{}
	}
	return o.Now.Add(spaceCheck)
}

// defragmentAtRest must be called only for a control plane that is healthy and has nothing else to do.
func (o *Observation) defragmentAtRest() *Step {
	if o.EtcdPolicy.Defragment == (policy.Defragment{}) || len(o.Etcd.Members) < 3 || o.Restoring() ||
		o.Fleet.Unreadable != "" || o.windowHold() != nil || o.freezeHold() != nil {
		return nil
	}
	return o.defragment(o.EtcdPolicy.Defragment)
}

// defragment takes one member at a time, since each serves nothing meanwhile, and the leader last.
func (o *Observation) defragment(limit policy.Defragment) *Step {
	last, due := o.Record.Defragmentation, filter(o.Etcd.Members, func(m Member) bool { return m.exceeds(limit) })
	if len(due) == 0 || slices.ContainsFunc(o.Etcd.Members, func(m Member) bool { return !m.Alive || m.Learner }) {
		return nil
	}
	member, unfinished := find(due, func(m Member) bool { return m.Name == last.Node })
	switch since := o.Now.Sub(last.Started); {
	case unfinished && since < defragmentTries:
	// The record protects one Machine, and a health check takes a moment to see that it is well again.
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.FailedHealthCheck && o.defragmenting(m.Node) }):
		return nil
	case unfinished && since < defragmentRetry && (since < defragmentBusy || len(due) == 1):
		return nil
	default:
		member = slices.MinFunc(due, func(a, b Member) int {
			return cmp.Or(first(a.Name != last.Node, b.Name != last.Node), first(a.ID != o.Etcd.Leader, b.ID != o.Etcd.Leader), cmp.Compare(a.Name, b.Name))
		})
	}
	step := act(Defragment, Defragmenting, fmt.Sprintf("Defragmenting etcd member %s, which uses %d of its %d MiB", member.Label(), member.InUse>>20, member.Size>>20))
	step.Member, step.Via = member.ID, member.Name
	return step
}

// keepDefragmentation puts a defragmentation on record before it is asked for.
func (o *Observation) keepDefragmentation(record *Record, step *Step) {
	switch last := &record.Defragmentation; {
	case step.Action == Defragment && (last.Node != step.Via || o.Now.Sub(last.Started) >= defragmentTries):
		*last = Defragmentation{Node: step.Via, Started: o.second()}
	case o.Now.Sub(last.Started) >= defragmentRetry:
		*last = Defragmentation{}
	}
}

// OutOfSpace reports whether etcd takes no writes for want of space, and a policy has Keelson do something about that.
func (o *Observation) OutOfSpace() bool {
	has := func(kind string) bool {
		return slices.ContainsFunc(o.Etcd.Alarms, func(a Alarm) bool { return a.Kind == kind })
	}
	return o.EtcdPolicy.Defragment != (policy.Defragment{}) && has(noSpaceAlarm) && !has(corruptAlarm)
}

// recoverSpace waits for no window, since the cluster is as good as down. The API server's own compaction takes a
// write, so what its owner has deleted since the alarm stays in the database until Keelson compacts it.
func (o *Observation) recoverSpace() *Step {
	if !o.OutOfSpace() || slices.ContainsFunc(o.Etcd.Members, func(m Member) bool { return !m.Alive }) {
		return nil
	}
	leader, _ := find(o.Etcd.Members, func(m Member) bool { return m.ID == o.Etcd.Leader })
	step := o.defragment(anyGain)
	switch {
	case o.Etcd.Compactable:
		step = act(Compact, Defragmenting, "Compacting etcd's history, because it is out of space")
	case step != nil:
		return step
	// With less room than this, the next few writes would raise the alarm again.
	case !slices.ContainsFunc(o.Etcd.Members, func(m Member) bool { return m.Size == 0 || m.Size > o.Etcd.Quota/10*9 }):
		step = act(DisarmNoSpace, Defragmenting, "Disarming etcd's NOSPACE alarm, since every member has room again")
	default:
		return nil
	}
	step.Via = leader.Name
	return step
}
