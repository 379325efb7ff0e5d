package model

import (
	"github.com/keelson/keelson/internal/plan"
)

// This file is the model's reconciler. It keeps the duties that plan.Next asks of its caller, and decides nothing itself.

// verb is the kind of a write that can be in flight.
type verb uint8

const (
	noWrite verb = iota
	updateRecord
	// The rest change the cluster.
	createFirst
	create
	deleteMachine
	moveLeader
	removeMember
	releaseHook
	syncConfig
	createStopPod
	deleteStopPod
)

type write struct {
	verb verb
	// target is a Machine or its member. For a create it is unborn if the name is the one on record, and otherwise zero.
	target   uint8
	revision revision
	record   record
	// thenRelease is true of a removal that is followed by the hook's release, if etcd confirms the removal.
	thenRelease bool
	// awaited is true while Keelson waits for the reply, and so decides nothing else.
	awaited bool
	// overtaken is true if a fault has struck since the write was decided. No check can rule that out.
	overtaken bool
}

func (x write) creates() bool        { return x.verb == createFirst || x.verb == create }
func (x write) changesCluster() bool { return x.verb >= createFirst }

// decide asks the planner, and asks again if the dry run that the planner calls for fails.
func (s *setup) decide(w *world, seen plan.Observation) plan.Decision {
	d := s.next(seen)
	deletion, _ := d.Action().(plan.DeleteMachine)
	if admitted, _ := revisionOf(seen.Admitted.Name); deletion.NeedsSuccessor && w.refused.has(admitted) {
		seen.Admitted.Unbuildable = "the provider refuses its template"
		return s.next(seen)
	}
	return d
}

// writeFor returns the write that a Decision stands for, if that is one which can be late.
func writeFor(d *plan.Decision, admitted revision) write {
	switch a := d.Action().(type) {
	case plan.UpdateRecord:
		return write{verb: updateRecord, record: recordOf(a.Record)}
	case plan.CreateInitMachine:
		return write{verb: createFirst, target: idOf(a.Machine), revision: admitted}
	case plan.CreateMachine:
		return write{verb: create, target: idOf(a.Machine), revision: admitted}
	case plan.DeleteMachine:
		return write{verb: deleteMachine, target: idOf(a.Machine)}
	case plan.MoveLeader:
		return write{verb: moveLeader, target: uint8(a.To)}
	case plan.RemoveMember:
		if a.Member == blockerID {
			return write{}
		}
		return write{verb: removeMember, target: uint8(a.Member), thenRelease: a.ThenRelease != ""}
	case plan.ReleaseHook:
		return write{verb: releaseHook, target: idOf(a.Machine)}
	case plan.StopAPIServer:
		return write{verb: createStopPod, target: idOf(a.Machine)}
	case plan.DeleteStopPod:
		return write{verb: deleteStopPod, target: idOf(a.Machine)}
	case plan.SyncKubeadmConfig:
		return write{verb: syncConfig, revision: admitted}
	case nil, plan.BlockJoins, plan.UpdateAddons, plan.CreateCertificates, plan.DiscardMachine, plan.DeleteAllMachines, plan.RemoveFinalizer:
		return write{}
	case plan.CreateStagedMachine, plan.FenceMachines, plan.KeepSurvivorsData, plan.AdoptStagedMachine, plan.GiveWord, plan.MarkNode,
		plan.DeleteStaleNodes, plan.Compact, plan.Defragment, plan.DisarmNoSpace:
		// Nothing in this world asks for these, which package recovery checks.
	}
	panic("the model does not know the action " + plan.NameOf(d))
}

// keelsonEvents adds the step, and the status and stamps that a pass writes beside the step. Any of these may fail while the others succeed.
func (v *moves) keelsonEvents() {
	w := &v.from
	if !w.deleting && v.seen.RecordStands() && !w.history.endsWith(v.admitted) {
		v.emit(certain, 0, "Keelson stores the revision in force", func(w *world) { w.history.save(v.admitted) })
		return
	}
	v.decision = v.decide(w, v.seen)
	v.write = writeFor(&v.decision, v.admitted)
	if v.checkStep(); v.violation != nil {
		return
	}
	if v.decision.Changes() && (!v.write.creates() || !w.refused.has(v.admitted)) {
		v.emit(certain, 0, keelsonActs, v.carryOut)
	}
	if w.deleting {
		return
	}
	v.skipEvents()
	v.withdrawalEvents()
	if report := v.decision.Initialized; report != w.report() {
		v.checkReport(report)
		v.emit(certain, 0, "Keelson writes the status", func(w *world) {
			w.reported, w.initialized = uint8(report), w.initialized || report == plan.InitDone
		})
	}
	for _, seen := range v.seen.Machines {
		if stamp := v.stamp(&v.seen, seen); stamp != seen.Revision {
			id := idOf(seen.Name)
			v.forbid(stamp != w.byID(id).revision.String(), witnessed, "a Machine is stamped with a revision that it was not built from")
			v.emit(certain, id, "is stamped", func(w *world) { w.byID(id).unstamped = false })
			return
		}
	}
}

// storeRevision is the write that comes before a record's.
func (v *moves) storeRevision(w *world) {
	if v.decision.Admits {
		w.history.save(v.write.record.admitted)
	}
}

// carryOut takes the step. The planner has no memory, so each state that follows is also the state after a crash.
func (v *moves) carryOut(w *world) {
	if v.write.verb != noWrite {
		v.storeRevision(w)
		v.land(w, v.write)
	}
	switch action := v.decision.Action().(type) {
	case plan.BlockJoins:
		w.joinsBlocked = !w.has(func(m machine) bool { return m.member == nameless || m.member == learner })
	case plan.RemoveMember:
		w.joinsBlocked = w.joinsBlocked && action.Member != blockerID
	case plan.CreateCertificates:
		w.noCA = false
	case plan.DiscardMachine:
		w.halfMade = false
		w.store(recordOf(action.Then.Record))
	case plan.DeleteAllMachines:
		for i, m := range w.all() {
			if m.life < released && m.presence != absent {
				w.machines[i].life = released
				break
			}
		}
	case plan.RemoveFinalizer:
		w.finalized = true
	}
}

func (s *setup) land(w *world, x write) {
	m := w.byID(x.target)
	switch x.verb {
	case noWrite:
	case updateRecord:
		w.store(x.record)
	case createFirst, create:
		s.add(w, x)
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
			if m.member = removed; x.thenRelease {
				m.life = max(m.life, released)
			}
		}
	case releaseHook:
		m.life = max(m.life, released)
	case createStopPod, deleteStopPod:
		m.hasStopPod = x.verb == createStopPod && m.life < released
	case syncConfig:
		w.kubeadmConfig = x.revision
	}
}

func (s *setup) add(w *world, x write) {
	m := machine{revision: x.revision, first: x.verb == createFirst, ailment: x.revision.defect(), young: true, replaces: true}
	for _, other := range w.all() {
		m.id = max(m.id, other.id)
	}
	m.id++
	if s.limitsRetries && w.record.remediated != 0 {
		m.tries, m.justTried = w.record.retries+1, true
	}
	w.machines[len(w.all())] = m
	w.creates++

	if x.target != unborn {
		return
	}
	w.halfMade = false
	if w.record.next.id == unborn {
		w.record.next.id = m.id
	}
	if w.inFlight.record.next.id == unborn {
		w.inFlight.record.next.id = m.id
	}
	if w.inFlight.creates() && w.inFlight.target == unborn {
		// The API server refuses a second object of one name, and no request outlasts a Machine's whole life.
		w.inFlight = write{}
	}
}
