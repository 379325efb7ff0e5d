package plan

import (
	"slices"

	"github.com/keelson/keelson/internal/policy"
)

// space makes room in an etcd that takes no more writes. It waits for no window, since the cluster is as good as down.
type space struct{ base }

// Compact drops etcd's history, by a request to the member on the Node Via.
type Compact struct{ Via string }

func (Compact) assume(o *Observation) { o.Etcd.Compactable = false }

// DisarmNoSpace lets etcd take writes again, by a request to the member on the Node Via.
type DisarmNoSpace struct{ Via string }

func (DisarmNoSpace) assume(o *Observation) { o.Etcd.Alarms = nil }

// etcd's two alarms.
const noSpaceAlarm, corruptAlarm = "NOSPACE", "CORRUPT"

// OutOfSpace reports whether etcd takes no writes for want of space, and a policy has Keelson do something about that.
func (o *Observation) OutOfSpace() bool {
	has := func(kind string) bool {
		return slices.ContainsFunc(o.Etcd.Alarms, func(a Alarm) bool { return a.Kind == kind })
	}
	return o.EtcdPolicy.Defragment != (policy.Defragment{}) && has(noSpaceAlarm) && !has(corruptAlarm)
}

func (o space) step() Step {
	if !o.OutOfSpace() || slices.ContainsFunc(o.Etcd.Members, func(m Member) bool { return !m.Alive }) {
		return nil
	}
	leader, _ := find(o.Etcd.Members, func(m Member) bool { return m.ID == o.Etcd.Leader })
	// The API server's own compaction takes a write, so what its owner has deleted since the alarm stays until Keelson compacts it.
	if o.Etcd.Compactable {
		return do(Compact{leader.Name}, Defragmenting, "Compacting etcd's history, because it is out of space")
	}
	if step := o.defragment(policy.Defragment{FreePercent: 10}); step != nil {
		return step
	}
	// With less room than this, the next few writes would raise the alarm again.
	if slices.ContainsFunc(o.Etcd.Members, func(m Member) bool { return m.Size == 0 || m.Size > o.Etcd.Quota/10*9 }) {
		return nil
	}
	return do(DisarmNoSpace{leader.Name}, Defragmenting, "Disarming etcd's NOSPACE alarm, since every member has room again")
}
