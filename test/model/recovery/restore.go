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
		r := w.request(w.record.Restore.UID)
		target.deleting, target.released = true, target.deleting
		r.destroyed, r.fenced = true, r.fenced || r.phase != v1alpha1.RestoreStaging
	case plan.CreateStagedMachine:
		if !w.storeDown {
			w.request(a.Request).staged = stagedMachine{name: a.Machine, created: justNow}
		}
	case plan.AdoptStagedMachine:
		staged := &w.request(w.record.Restore.UID).staged
		w.admit(saved)
		w.machines[w.size()] = machine{name: a.Machine, revision: saved, created: staged.created, restored: true, dead: staged.dead}
		*staged, w.strays, w.resumed, w.nodeMarked = stagedMachine{}, 0, w.resumed && !w.held, false
	case plan.GiveWord:
		w.named(a.Machine).told = true
	case plan.MarkNode:
		w.nodeMarked = true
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
		m.event(true, "Keelson reports the "+report.Name+" restore as "+string(report.Phase), func(w *restoreWorld) {
			r := w.request(report.Name)
			r.phase, r.machine = report.Phase, cmp.Or(report.Machine, r.machine)
		})
		r := m.from.request(report.Name)
		m.forbid(report.Phase == v1alpha1.RestoreRefused && r.destroyed, consent, "a restore that has destroyed a Machine is called refused")
		m.forbid(report.Phase == v1alpha1.RestoreCompleted && (m.from.data != snapshotData || m.from.count(isRestored) > 0), proven, "a restore is called complete too soon")
		m.forbid(report.Phase == v1alpha1.RestoreRehearsed && !r.staged.built, proven, "a rehearsal passes with no data")
	}
	for i, r := range m.from.requests {
		discarded := slices.Contains(d.Discards, r.staged.name)
		m.event(discarded, "Keelson deletes the staged "+r.staged.name, func(w *restoreWorld) { w.requests[i].staged.deleting = true })
		m.forbid(discarded && r.phase != "" && !r.phase.Final(), converges, "a staged Machine is deleted from under its request")
	}
	m.event(len(d.Spare.Keep)+len(d.Spare.GiveBack) > 0, "Keelson spares the worker, or gives it back", func(w *restoreWorld) { w.workerSpared = len(d.Spare.Keep) > 0 })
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
		m.stagedMoves(i)
		m.event(r.asked && w.answers() && !w.storeDown, "the snapshot is stored", func(w *restoreWorld) { w.requests[i].asked, w.requests[i].safetyCopy = false, justNow })
	}
	for i, machine := range w.machines[:w.size()] {
		boots := !machine.booted && !machine.dead && !machine.released
		boot := func(w *restoreWorld) { w.machines[i].booted, w.machines[i].member = true, true }
		m.event(boots && !machine.restored && w.answers(), machine.name+" joins", boot)
		m.event(boots && machine.told && !w.storeDown, machine.name+" starts from the snapshot", func(w *restoreWorld) {
			boot(w)
			w.data, w.staleNodes = snapshotData, true
		})
		m.fault(boots && machine.told, machine.name+" starts with other data", func(w *restoreWorld) {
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
	m.event(true, "the load balancer is mended", func(w *restoreWorld) { w.balancerBroken = false })
	m.event(true, "the firewall is mended", func(w *restoreWorld) { w.hidden = false })
	m.event(true, "the requests can be read again", func(w *restoreWorld) { w.unreadable = false })
}

func (m restoreMoves) stagedMoves(i int) {
	w, r := &m.from, m.from.requests[i]
	staged := r.staged
	change := func(edit func(*stagedMachine)) func(*restoreWorld) {
		return func(w *restoreWorld) { edit(&w.requests[i].staged) }
	}
	lives := staged.name != "" && !staged.deleting && !staged.dead
	// A request gives a Machine up because no host is spare.
	hostIsFree := !r.givesUp || w.named("m0") == nil
	m.event(lives && hostIsFree, staged.name+" gets a host", change(func(s *stagedMachine) { s.hasHost = true }))
	m.event(lives && staged.hasHost && !w.storeDown, staged.name+" builds its data", change(func(s *stagedMachine) { s.built = true }))
	m.event(lives && staged.built && w.seenQuorate(), staged.name+" hears of a leader", change(func(s *stagedMachine) { s.witnessed = true }))
	m.event(staged.deleting, staged.name+" is gone", change(func(s *stagedMachine) { *s = stagedMachine{} }))
	m.fault(lives, "the staged "+staged.name+" dies", change(func(s *stagedMachine) { s.dead = true }))
	m.fault(lives, "the staged "+staged.name+" is deleted by hand", change(func(s *stagedMachine) { s.deleting = true }))
}

func (m restoreMoves) restoreFaults() {
	w := &m.from
	m.fault(w.data == originalData, "the load balancer breaks", func(w *restoreWorld) { w.balancerBroken = true })
	m.fault(w.data == originalData, "a firewall hides the cluster", func(w *restoreWorld) { w.hidden = true })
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
	switch action := d.Action().(type) { // Package model judges the ordinary actions.
	case plan.FenceMachines:
		m.forbid(r.phase == "" || r.phase.Final() || r.checked == never || r.rehearses, consent, "Machines are destroyed with no request that has passed its checks")
		m.forbid(r.served, consent, "a restore destroys the cluster that it has brought back")
		givenUp := r.givesUp && slices.Equal(action.Machines, []string{"m0"})
		replacementReady := (r.staged.built && !r.staged.dead && !r.staged.deleting) || (r.machine != "" && w.named(r.machine) != nil)
		m.forbid(!givenUp && !replacementReady, stagedFirst, "a Machine is destroyed before a staged one has proven its data")
		// Whoever gives a Machine up takes the risk that a silent cluster is alive.
		// So does whoever uses force on a cluster that nobody can reach.
		alive := w.answers() || (w.quorate() && !givenUp && (!r.force || !w.hidden))
		standing := w.count(func(m machine) bool { return !m.deleting }) > 0
		m.forbid(alive && standing && (!r.force || r.safetyCopy == never || r.safetyCopy == hours), consent, "a cluster with a quorum is destroyed without force, or without a fresh snapshot")
	case plan.AdoptStagedMachine:
		m.forbid(w.size() > 0, fenced, "a Machine is restored beside another")
		m.forbid(!r.staged.built || r.staged.deleting || r.rehearses, stagedFirst, "a Machine with no data becomes the control plane")
	case plan.GiveWord:
		m.forbid(w.size() > 1, fenced, "two clusters are live behind one endpoint")
		m.forbid(!w.workerSpared, workersKept, "the restored cluster starts while a health check could replace a worker")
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
	needsPerson := r.phase == v1alpha1.RestoreRebuilding && (!w.answers() || w.count(func(m machine) bool { return m.dead }) > 0)
	// So does a new Machine that dies once the old ones are going, or that starts with other data.
	needsPerson = needsPerson || (r.staged.dead && r.phase != v1alpha1.RestoreStaging) ||
		(r.phase == v1alpha1.RestoreRestoring && (w.data == otherData || w.count(func(m machine) bool { return m.dead }) > 0))
	m.forbid(w.workerSpared && w.answers() && w.record.Restore.UID == "", workersKept, "a worker is never remediated again")
	for _, r := range w.requests {
		m.forbid(r.staged.name != "" && !needsPerson, converges, "a staged Machine stays for ever")
		m.forbid(!cmp.Or(r.phase, v1alpha1.RestoreRefused).Final() && !needsPerson, converges, "a restore never ends")
	}
}
