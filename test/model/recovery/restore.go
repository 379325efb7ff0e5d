package recovery

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

type restoreMoves struct{ *moves[restoreWorld] }

func (next planner) restore(all *moves[restoreWorld]) {
	m := restoreMoves{all}
	d := next(m.from.observe())
	m.checkStep(d)
	m.event(d.Changes(), "Keelson: "+plan.NameOf(d)+": "+d.Why().Message, func(w *restoreWorld) { w.carryOut(d) })
	m.besideStep(d)
	m.surroundings()
	m.event(true, "minutes pass", func(w *restoreWorld) { w.pass(minutes) })
	m.event(len(m.events) == 0, "hours pass", func(w *restoreWorld) { w.pass(hours) })
	if len(m.events) == 0 {
		m.checkRest()
	}
	m.restoreFaults()
}

func (w *restoreWorld) carryOut(d plan.Decision) {
	switch a := d.Action().(type) {
	case plan.UpdateRecord:
		if w.record, w.held = a.Record, w.held || a.HoldReason != ""; d.Admits {
			w.admit(a.Record.Admitted)
		}
	case plan.DiscardMachine:
		w.record = a.Then.Record
	case plan.FenceMachines:
		target := w.named(a.Machines[max(0, slices.IndexFunc(a.Machines, func(name string) bool { return !w.named(name).deleting }))])
		target.deleting, target.released, w.request(w.record.Restore.UID).destroyed = true, target.deleting, true
	case plan.CreateRestoredMachine:
		w.admit(saved)
		w.machines[w.size()], w.strays, w.resumed = machine{name: a.Machine, revision: saved, created: justNow, restored: true}, 0, w.resumed && !w.held
	case plan.CreateMachine:
		w.machines[w.size()] = machine{name: a.Machine, revision: w.record.NextMachine.Revision, created: justNow}
		w.request(w.record.Restore.UID).served = w.data == snapshotData
	case plan.DeleteStaleNodes:
		w.staleNodes = false
	case plan.DeleteMachine:
		w.named(a.Machine).deleting = true
	case plan.MoveLeader:
		w.leader = "m" + string(rune(a.To))
	case plan.RemoveMember:
		if member := w.named("m" + string(rune(a.Member))); member != nil {
			member.member = false
		} else {
			w.strays--
		}
	case plan.ReleaseHook:
		w.named(a.Machine).released = true
	default:
		panic("the model of a restore does not know the action " + plan.NameOf(d))
	}
}

// besideStep adds the writes that a pass makes whether or not its step succeeds.
func (m restoreMoves) besideStep(d plan.Decision) {
	for _, report := range d.Restores {
		m.event(true, "Keelson reports the "+report.Name+" restore as "+string(report.Phase), func(w *restoreWorld) { w.request(report.Name).phase = report.Phase })
		r := m.from.request(report.Name)
		m.forbid(report.Phase == v1alpha1.RestoreRefused && r.destroyed, consent, "a restore that has destroyed a Machine is called refused")
		m.forbid(report.Phase == v1alpha1.RestoreCompleted && (m.from.data != snapshotData || m.from.count(isRestored) > 0), proven, "a restore is called complete too soon")
	}
	m.event(d.SnapshotFor != "", "Keelson asks for a snapshot", func(w *restoreWorld) { w.request(strings.TrimPrefix(d.SnapshotFor, "restore ")).asked = true })
	m.event(true, "Keelson reports on the outage", func(w *restoreWorld) {
		if w.silent = max(w.silent, justNow); d.Outage == nil {
			w.silent = never
		}
	})
}

func isRestored(m machine) bool { return m.restored }

func (m restoreMoves) surroundings() {
	w := &m.from
	for i, r := range w.requests {
		m.event(r.phase == v1alpha1.RestoreChecking && r.checked == never && !w.storeDown, "the checks pass", func(w *restoreWorld) { w.requests[i].checked = justNow })
		m.event(r.asked && w.quorate() && !w.storeDown, "the snapshot is stored", func(w *restoreWorld) { w.requests[i].asked, w.requests[i].safetyCopy = false, justNow })
	}
	for i, machine := range w.machines[:w.size()] {
		boots := !machine.booted && !machine.dead && !machine.released
		boot := func(w *restoreWorld) { w.machines[i].booted, w.machines[i].member = true, true }
		m.event(boots && !machine.restored && w.quorate(), machine.name+" joins", boot)
		m.event(boots && machine.restored && !w.storeDown, machine.name+" starts from the snapshot", func(w *restoreWorld) {
			boot(w)
			w.data, w.staleNodes = snapshotData, true
		})
		m.fault(boots && machine.restored, machine.name+" starts with other data", func(w *restoreWorld) {
			boot(w)
			w.data = otherData
		})
		m.event(machine.released, machine.name+" is gone", func(w *restoreWorld) {
			// Delete clears the place that it frees.
			if _ = slices.Delete(w.machines[:], i, i+1); machine.member {
				w.strays++
			}
		})
	}
	m.event(true, "the store is back", func(w *restoreWorld) { w.storeDown = false })
	m.event(true, "the requests can be read again", func(w *restoreWorld) { w.unreadable = false })
}

func (m restoreMoves) restoreFaults() {
	w := &m.from
	for i, machine := range w.machines[:w.size()] {
		m.fault(true, machine.name+" dies, or comes back", func(w *restoreWorld) { w.machines[i].dead = !machine.dead })
		m.fault(machine.restored, machine.name+" is deleted by hand", func(w *restoreWorld) { w.machines[i].deleting = true })
	}
	m.fault(w.requests[0].checked == never && w.requests[0].phase != "", "the checks fail", func(w *restoreWorld) { w.requests[0].phase = v1alpha1.RestoreRefused })
	m.fault(true, "the first request is deleted", func(w *restoreWorld) { w.requests[0].phase = "" })
	for _, force := range []bool{false, true} {
		m.fault(!w.requests[1].used, "a second restore is asked for", func(w *restoreWorld) {
			w.requests[1] = request{phase: v1alpha1.RestoreChecking, force: force, used: true}
		})
	}
	m.fault(true, "the record of the restore is removed", func(w *restoreWorld) { w.record.Restore = plan.Restore{} })
	m.fault(w.requests[0].destroyed, "an old copy of the record is applied", func(w *restoreWorld) {
		w.record.Restore = plan.Restore{UID: requestNames[0]}
	})
	m.fault(true, "a hold is put on, or lifted", func(w *restoreWorld) { w.held, w.resumed = !w.held, w.held })
	m.fault(true, "the store fails", func(w *restoreWorld) { w.storeDown = true })
	m.fault(true, "the requests cannot be read", func(w *restoreWorld) { w.unreadable = true })
	m.fault(true, "hours pass", func(w *restoreWorld) { w.pass(hours) })
}

func (m restoreMoves) checkStep(d plan.Decision) {
	w := &m.from
	r := w.request(w.record.Restore.UID)
	switch d.Action().(type) { // Package model judges the ordinary actions.
	case plan.FenceMachines:
		m.forbid(r.phase == "" || r.phase.Final() || r.checked == never, consent, "Machines are destroyed with no request that has passed its checks")
		m.forbid(r.served, consent, "a restore destroys the cluster that it has brought back")
		untouched := w.quorate() && !r.destroyed && w.count(func(m machine) bool { return m.deleting }) == 0
		m.forbid(untouched && (!r.force || r.safetyCopy == never || r.safetyCopy == hours), consent, "a cluster with a quorum is destroyed without force, or without a fresh snapshot")
	case plan.CreateRestoredMachine:
		m.forbid(w.size() > 0, fenced, "a Machine is restored beside another")
	case plan.CreateInitMachine, plan.CreateCertificates:
		m.forbid(true, fenced, "an empty cluster is made")
	case plan.DeleteStaleNodes:
		m.forbid(w.data != snapshotData, proven, "Nodes are deleted from a cluster that does not serve the snapshot")
	case plan.CreateMachine:
		// Whoever deletes a request takes the cluster as it is.
		deleted := slices.ContainsFunc(w.requests[:], func(r request) bool { return r.used && r.phase == "" })
		m.forbid(!deleted && w.count(isRestored) > 0 && (w.data != snapshotData || w.staleNodes), proven, "a Machine joins before the proof, or beside stale Nodes")
		m.forbid(w.data == snapshotData && w.record.NextMachine.Revision != saved && !w.resumed, specHeld, "a restored cluster gets the spec's revision, which nobody has let go")
	}
}

func (m restoreMoves) checkRest() {
	w := &m.from
	r := w.request(w.record.Restore.UID)
	// These states have no health check, so a dead host stays until a person acts, as does a cluster that lost its quorum while it was rebuilt.
	needsPerson := r.phase == v1alpha1.RestoreRebuilding && (!w.quorate() || w.count(func(m machine) bool { return m.dead }) > 0)
	for _, r := range w.requests {
		m.forbid(!cmp.Or(r.phase, v1alpha1.RestoreRefused).Final() && !needsPerson, converges, "a restore never ends")
	}
}
