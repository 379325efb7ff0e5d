package model

import (
	"slices"

	"github.com/keelson/keelson/internal/plan"
)

// verb is the kind of a write that can be in flight.
type verb uint8

const (
	noWrite verb = iota
	createFirst
	create
	deleteMachine
	moveLeader
	removeMember
	releaseHook
	syncConfig
)

var verbs = map[plan.Action]verb{
	plan.CreateInitMachine: createFirst, plan.CreateMachine: create, plan.DeleteMachine: deleteMachine, plan.MoveLeader: moveLeader,
	plan.RemoveMember: removeMember, plan.ReleaseHook: releaseHook, plan.SyncKubeadmConfig: syncConfig,
}

type write struct {
	verb     verb
	target   uint8
	revision revision
	// awaited is true while Keelson waits for the reply, and so decides nothing else.
	awaited bool
	// overtaken is true if a fault has struck since the write was decided. No check can rule that out.
	overtaken bool
}

func idOf(name string) uint8 {
	return uint8(max(0, slices.Index(machineNames[:], name)))
}

func revisionOf(name string) (revision, bool) {
	i := slices.Index(revisionNames[:], name)
	return revision(max(0, i)), i >= 0
}

func (w *world) writeFor(step plan.Step) write {
	switch v := verbs[step.Action]; v {
	case moveLeader, removeMember:
		return write{verb: v, target: uint8(step.Member)}
	case deleteMachine, releaseHook:
		return write{verb: v, target: idOf(step.Machine)}
	default:
		return write{verb: v, revision: w.admitted()}
	}
}

// carryOut makes one write. The planner has no memory, so each state that follows is also the state after a crash.
func (s *setup) carryOut(w *world, step plan.Step) {
	switch step.Action {
	case plan.UpdateRecord:
		w.store(step.Record)
	case plan.DeleteAllMachines:
		for i, m := range w.all() {
			if m.life < released {
				w.machines[i].life = released
				break
			}
		}
	case plan.RemoveFinalizer:
		w.finalized = true
	default:
		s.land(w, w.writeFor(step))
	}
}

func (s *setup) land(w *world, x write) {
	m := w.byID(x.target)
	switch x.verb {
	case createFirst, create:
		w.add(x.revision, x.verb == createFirst)
	case deleteMachine:
		if m.life == running {
			m.life = draining
			w.deletes++
		}
	case moveLeader:
		if s.quorate(w) && m.member == voter && m.answers() {
			for i := range w.all() {
				w.machines[i].leader = w.machines[i].id == m.id
			}
		}
	case removeMember:
		// etcd itself refuses to remove its last voter.
		if s.quorate(w) && w.has(func(o machine) bool { return o.member == voter && o.id != m.id }) {
			m.member = removed
		}
	case releaseHook:
		m.life = max(m.life, released)
	case syncConfig:
		w.kubeadmConfig = x.revision
	}
}

func (w *world) add(r revision, first bool) {
	var id uint8
	for _, m := range w.all() {
		id = max(id, m.id)
	}
	w.machines[len(w.all())] = machine{id: id + 1, revision: r, first: first, ailment: r.defect(), young: true, replaces: true}
	w.creates++
}

func (w *world) store(planned plan.Record) {
	r := record{waiting: !planned.WaitingSince.IsZero(), remediated: idOf(planned.Remediation.Machine)}
	r.admitted, r.hasAdmitted = revisionOf(planned.Admitted)
	r.pending, r.hasPending = revisionOf(planned.Pending)
	if p := planned.Replacement; p != (plan.Replacement{}) {
		r.slot = slot{held: true, overdue: p.Started.Equal(longAgo), nodesReady: p.NodesReady, due: uint8(p.Due)}
		r.slot.revision, _ = revisionOf(p.Revision)
	}
	if r.remediated != w.record.remediated {
		for i := range w.all() {
			w.machines[i].replaces = false
		}
	}
	w.record = r
}
