package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/policy"
)

// defragmentation has the members of a healthy control plane, which has nothing else to do, give their free space back.
type defragmentation struct{ base }

// Defragment has the member on a Node rewrite its database.
type Defragment struct{ Node string }

func (a Defragment) assume(o *Observation) {
	member := &o.Etcd.Members[slices.IndexFunc(o.Etcd.Members, func(m Member) bool { return m.Name == a.Node })]
	member.Size = member.InUse
}

const (
	// defragmentTries is how long a member is asked again after a failure. A request that got no reply may still be
	// running, so for defragmentBusy no other member is asked, and that member's Machine is not remediated.
	defragmentTries, defragmentBusy = time.Minute, 10 * time.Minute
	// defragmentRetry is the pause before a member that did not shrink is tried again.
	defragmentRetry = time.Hour
	// spaceCheck is how often etcd is asked about its size and alarms, which cannot be watched.
	spaceCheck = time.Minute
)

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

func (o defragmentation) nextTime(*pass) time.Time {
	if o.EtcdPolicy.Defragment == (policy.Defragment{}) || o.ExternalEtcd {
		return time.Time{}
	}
	return o.Now.Add(spaceCheck)
}

func (o defragmentation) step() Step {
	if o.EtcdPolicy.Defragment == (policy.Defragment{}) || len(o.Etcd.Members) < 3 || o.Restoring() ||
		o.Fleet.Unreadable != "" || o.windowGate() != nil || o.freezeGate() != nil {
		return nil
	}
	return o.defragment(o.EtcdPolicy.Defragment)
}

// defragment takes one member at a time, since each serves nothing meanwhile, and the leader last.
func (o *Observation) defragment(limit policy.Defragment) Step {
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
			return cmp.Or(first(a.Name != last.Node, b.Name != last.Node), o.Etcd.leaderLast(a, b), cmp.Compare(a.Name, b.Name))
		})
	}
	return do(Defragment{member.Name}, Defragmenting, "Defragmenting etcd member %s, which uses %d of its %d MiB",
		member.Label(), member.InUse>>20, member.Size>>20)
}

// keep puts a defragmentation on record before it is asked for.
func (o defragmentation) keep(p *pass) {
	next, defragments := p.Action().(Defragment)
	switch last := &p.Record.Defragmentation; {
	case defragments && (last.Node != next.Node || o.Now.Sub(last.Started) >= defragmentTries):
		*last = Defragmentation{Node: next.Node, Started: o.second()}
	case o.Now.Sub(last.Started) >= defragmentRetry:
		*last = Defragmentation{}
	}
}
