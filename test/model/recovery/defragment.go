package recovery

import (
	"fmt"
	"slices"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// The sizes of a database, of which the larger is the quota.
const small, large = 20 << 20, 100 << 20

type member struct {
	large bool
	// busy lasts from a defragmentation that got no reply until its end. Meanwhile the member may be silent too.
	busy, silent bool
	// flagged is a MachineHealthCheck's verdict, which outlasts the silence by a moment.
	flagged, down bool
}

// spaceWorld is one state of a control plane with nothing to roll.
type spaceWorld struct {
	replicas int
	members  [3]member
	leader   int
	// full is true while the owner's data fills the quota, and history while deleted data does.
	full, history    bool
	noSpace, corrupt bool
	frozen           bool
	record           plan.Record
}

func newSpaceWorld(replicas int, full bool) spaceWorld {
	w := spaceWorld{replicas: replicas, full: full, noSpace: full, record: plan.Record{Origin: plan.Origin{UID: "this", Initialized: true}, Admitted: saved}}
	for i := range replicas {
		w.members[i].large = true
	}
	return w
}

func (w *spaceWorld) has(match func(member) bool) bool {
	return slices.ContainsFunc(w.members[:], match)
}

func (w *spaceWorld) observe() plan.Observation {
	o := newObservation(w.replicas, w.record)
	o.Spec, o.Admitted, o.History, o.Reachable = revision(saved), revision(saved), []string{saved}, true
	o.EtcdPolicy.Defragment = policy.Defragment{FreePercent: 45, MinSize: small}
	o.Etcd = plan.Etcd{Known: true, Leader: plan.MemberID(w.leader + 1), Quota: large, Compactable: w.history}
	if w.frozen {
		o.Fleet.Policies = []policy.Policy{{Name: "frozen", Freezes: []policy.Freeze{{From: hours.time(), Until: now.AddDate(0, 0, 1)}}}}
	}
	for i, m := range w.members[:w.replicas] {
		name := fmt.Sprint("m", i)
		machine, seen := healthyMachine(name, saved, hours), plan.Member{ID: plan.MemberID(i + 1), Name: name, Alive: !m.silent && !m.down, Size: small, InUse: small}
		machine.MatchesSpec, machine.MatchesAdmitted, machine.FailedHealthCheck, machine.NeedsRemediation = true, true, m.flagged, m.flagged
		if m.large {
			seen.Size = large
		}
		if w.full || w.history {
			seen.InUse = seen.Size
		}
		o.Machines, o.Etcd.Members = append(o.Machines, machine), append(o.Etcd.Members, seen)
	}
	if w.noSpace {
		o.Etcd.Alarms = append(o.Etcd.Alarms, plan.Alarm{Member: 1, Kind: "NOSPACE"})
	}
	if w.corrupt {
		o.Etcd.Alarms = append(o.Etcd.Alarms, plan.Alarm{Member: 1, Kind: "CORRUPT"})
	}
	return o
}

func isBusy(m member) bool { return m.busy }

func (next planner) defragment(m *moves[spaceWorld]) {
	w := &m.from
	d := next(w.observe())
	name := "Keelson: " + d.Why().Message
	switch action := d.Action().(type) {
	case plan.UpdateRecord:
		checkChoice(m, d.Record.Defragmentation.Node)
		m.event(true, name, func(w *spaceWorld) { w.record = d.Record })
	case plan.Defragment:
		i := slices.IndexFunc(w.observe().Etcd.Members, func(m plan.Member) bool { return m.Name == action.Node })
		for j, other := range w.members {
			m.forbid(j != i && (other.busy || other.down), oneMember, "a member is defragmented while another is busy or down")
		}
		m.forbid(!w.noSpace && (w.replicas < 3 || w.frozen), oneMember, "a small or frozen control plane is defragmented with no alarm")
		m.forbid(w.corrupt, disarmsInRoom, "a corrupt database is rewritten")
		m.event(!w.members[i].busy, name, func(w *spaceWorld) { w.members[i].large = false })
		m.fault(true, name+", with no reply", func(w *spaceWorld) { w.members[i].busy = true })
	case plan.Compact:
		m.event(true, name, func(w *spaceWorld) { w.history = false })
	case plan.DisarmNoSpace:
		m.forbid(w.corrupt || w.has(func(m member) bool { return m.large }), disarmsInRoom, "the alarm is disarmed with no room made")
		m.event(true, name, func(w *spaceWorld) { w.noSpace = false })
	case nil, plan.UpdateAddons:
	default:
		m.forbid(true, oneMember, "a Machine is remediated for its defragmentation")
	}

	for i, member := range w.members[:w.replicas] {
		m.event(member.busy, "a defragmentation ends", func(w *spaceWorld) { w.members[i].large, w.members[i].busy, w.members[i].silent = false, false, false })
		m.event(member.busy, "a busy member falls silent, and fails its health check", func(w *spaceWorld) { w.members[i].silent, w.members[i].flagged = true, true })
		m.event(!member.silent, "a health check passes again", func(w *spaceWorld) { w.members[i].flagged = false })
		m.event(true, "a member is back", func(w *spaceWorld) { w.members[i].down = false })
		m.fault(i != w.leader, "a member goes down", func(w *spaceWorld) { w.members[i].down = true })
		m.fault(!member.down && !member.busy, "the leader changes", func(w *spaceWorld) { w.leader = i })
	}
	m.event(w.full, "the owner deletes what fills etcd", func(w *spaceWorld) { w.full, w.history = false, true })
	m.event(w.has(isBusy), "minutes pass", func(w *spaceWorld) { backdate(&w.record.Defragmentation.Started, minutes) })
	// No defragmentation outlasts the ten minutes that it gets.
	m.event(len(m.events) == 0, "hours pass", func(w *spaceWorld) { backdate(&w.record.Defragmentation.Started, hours) })
	m.fault(true, "a freeze begins", func(w *spaceWorld) { w.frozen = true })
	m.fault(true, "etcd raises CORRUPT", func(w *spaceWorld) { w.corrupt = true })
	if len(m.events) == 0 && !w.corrupt {
		m.forbid(w.noSpace, converges, "the alarm stays though there is room to make")
		m.forbid(w.replicas >= 3 && !w.frozen && w.has(func(m member) bool { return m.large }), converges, "a member is never defragmented")
	}
}

// checkChoice judges the member that goes on record. The leader waits for every other, except one that has just had its try.
func checkChoice(m *moves[spaceWorld], node string) {
	w := &m.from
	if node != fmt.Sprint("m", w.leader) || node == w.record.Defragmentation.Node {
		return
	}
	for i, other := range w.members {
		m.forbid(i != w.leader && other.large && fmt.Sprint("m", i) != w.record.Defragmentation.Node, oneMember, "the leader is not the last")
	}
}
