package model

import (
	"fmt"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// certainty says whether an event has to happen.
type certainty uint8

const (
	// certain events happen in the end. A state with none left is at rest.
	certain certainty = iota
	// possible events may never happen, so nothing must depend on them.
	possible
	// fault events count against the bound.
	fault
)

// event is one move from a state.
type event struct {
	certainty certainty
	// machine is zero if what is about no one Machine.
	machine uint8
	what    string
	after   world
}

func (e event) String() string {
	text := e.what
	if e.machine != 0 {
		text = machineNames[e.machine] + " " + text
	}
	if e.certainty == fault {
		return "FAULT: " + text
	}
	return text
}

const (
	keelsonActs = "Keelson acts"
	timePasses  = "time passes"
	writeLands  = "the write lands"
)

// moves collects the events of one state, and checks the invariants as it goes.
type moves struct {
	*setup
	from world
	// seen is the Observation of the state, and admitted the revision that the planner takes to be in force.
	seen     plan.Observation
	admitted revision
	// decision is what the planner makes of the state, and write what that comes to. Both are zero while Keelson is idle.
	decision plan.Decision
	write    write
	events   []event
	// violation is the first invariant that the state, its step or one of its events breaks.
	violation *violation
}

// expand finds the events of a state. It reuses the memory of the last call.
func (v *moves) expand(w world, withFaults bool) {
	v.from, v.decision, v.write, v.events, v.violation = w, plan.Decision{}, write{}, v.events[:0], nil
	defer func() {
		if cause := recover(); cause != nil {
			v.violation = &violation{noPanic, fmt.Sprint(cause)}
		}
	}()
	if w.finalized {
		return
	}
	v.seen = v.observe(&v.from)
	v.admitted, _ = revisionOf(v.seen.Admitted.Name)
	v.checkInForce()
	v.checkSkips()
	if !w.idle() {
		v.keelsonEvents()
	}
	if v.violation != nil {
		return
	}
	for i, m := range v.from.all() {
		v.joinEvents(i, m)
		v.machineEvents(i, m)
		v.stopEvents(i, m)
	}
	v.restoreEvents()
	v.rivalEvents()
	v.topologyEvents()
	v.ownerEvents()
	v.clusterEvents()
	v.checkRest()
	if withFaults && !w.deleting {
		v.faults()
	}
}

// idle reports whether Keelson decides nothing, because it waits for a reply or the control plane is paused.
func (w *world) idle() bool { return w.inFlight.awaited || w.paused }

func (v *moves) emit(c certainty, id uint8, what string, change func(*world)) {
	v.events = append(v.events, event{certainty: c, machine: id, what: what, after: v.from})
	e := &v.events[len(v.events)-1]
	if c == fault {
		e.after.disturbed = true
		e.after.inFlight.overtaken = e.after.inFlight.verb != noWrite
	}
	change(&e.after)
	if e.after.inFlight.verb == updateRecord && e.after.version() != v.from.version() {
		e.after.inFlight = write{}
	}
	v.settle(&e.after)
	if c != fault {
		v.checkEvent(e)
	}
}

func (v *moves) on(c certainty, i int, what string, change func(*machine)) {
	v.emit(c, v.from.machines[i].id, what, func(w *world) { change(&w.machines[i]) })
}

// joinEvents lets a Node register before, during or after the etcd join, as kubeadm's releases differ in that.
func (v *moves) joinEvents(i int, m machine) {
	w := &v.from
	switch {
	case !m.installing():
		return
	case m.first:
		v.emit(certain, m.id, "finishes kubeadm init", func(w *world) {
			w.kubeadmConfig = m.revision
			w.machines[i].member, w.machines[i].hasNode, w.machines[i].fresh = voter, true, true
		})
		return
	case !v.apiUp(w):
		return
	case v.externalEtcd:
		v.on(certain, i, "joins", func(m *machine) { m.member, m.hasNode, m.fresh = voter, true, true })
		return
	}
	if !m.hasNode {
		v.on(certain, i, "registers its Node", func(m *machine) { m.hasNode, m.fresh = true, true })
	}
	switch m.member {
	case outside:
		// etcd takes one learner at a time, and some of its releases none while a voter is down.
		c := certain
		if w.has(func(o machine) bool { return o.member == voter && !o.answers() }) {
			c = possible
		}
		if !w.joinsBlocked && !w.has(func(o machine) bool { return o.member == nameless || o.member == learner }) {
			v.on(c, i, "is added to etcd", func(m *machine) { m.member = nameless })
		}
	case nameless:
		v.on(certain, i, "starts etcd", func(m *machine) { m.member = learner })
	case learner:
		v.on(certain, i, "is promoted", func(m *machine) { m.member, m.fresh = voter, true })
	case voter, removed:
	}
}

func (v *moves) machineEvents(i int, m machine) {
	switch {
	case v.from.paused:
		// A pause stops Cluster API's own controllers too.
	case m.life == draining:
		v.on(certain, i, "is drained", func(m *machine) { m.life = drained })
	case m.life == released:
		v.on(certain, i, "is destroyed", (*machine).destroy)
	case m.life == running && v.failsHealthCheck(m):
		v.on(certain, i, "fails its health check", func(m *machine) { m.flagged = true })
	}
	if m.life < released && m.joined() && m.ailment != well && m.revision.defect() == well {
		v.on(possible, i, "recovers", func(m *machine) { m.ailment, m.fresh, m.flagged = well, true, m.requested })
	}
}

func (m *machine) destroy() {
	*m = machine{id: m.id, member: m.member, life: gone}
}

// failsHealthCheck spares a defective revision while it is to stay in force, since with no limit on retries,
// replacing its Machines would rightly never end.
func (v *moves) failsHealthCheck(m machine) bool {
	spared := !v.limitsRetries && m.revision.defect() != well && m.revision == v.admitted && (m.revision == v.from.spec || v.held())
	if v.noHealthCheck || m.flagged || m.young || m.fresh || m.presence != whole || spared {
		return false
	}
	return m.ailment != well || (!m.joined() && !v.aboutToJoin(m))
}

// aboutToJoin must be called after the Machine's joinEvents.
func (v *moves) aboutToJoin(m machine) bool {
	for i := range v.events {
		e := &v.events[i]
		if after := e.after.byID(m.id); e.certainty == certain && e.machine == m.id && after != nil && after.exists() && (after.member != m.member || after.hasNode != m.hasNode) {
			return true
		}
	}
	return false
}

var obstacles = []struct {
	obstacle
	comes, goes string
}{
	{onHold, "the owner sets a hold", "the owner lifts the hold"},
	{windowClosed, "the window closes", "the window opens"},
	{peerHasSlot, "a peer takes the slot", "the peer frees the slot"},
	{peerStalled, "a peer stalls", "the peer's stall clears"},
	{policyUnreadable, "policies cannot be read", "policies can be read again"},
	{frozen, "a freeze begins", "the freeze ends"},
	{stageTroubled, "the earlier stage stalls", "the earlier stage is well again"},
}

// ownerEvents has what people may do to help. Only the end of a pause is certain.
func (v *moves) ownerEvents() {
	w := &v.from
	if w.paused {
		v.emit(certain, 0, "the pause ends", func(w *world) { w.paused, w.justResumed = false, true })
	}
	for _, o := range obstacles {
		if w.obstacles&o.obstacle != 0 {
			v.emit(possible, 0, o.goes, func(w *world) {
				w.obstacles, w.baking = w.obstacles&^o.obstacle, w.baking || o.obstacle == stageTroubled
			})
		}
	}
	if v.start != "" && v.start != v1alpha1.StartImmediately && !w.approved.has(w.spec) && v.admitted != w.spec {
		v.emit(possible, 0, "the owner approves", func(w *world) { w.approved = only(w.spec) })
	}
	if w.noTemplate|w.refused != 0 {
		v.emit(possible, 0, "the owner mends the template", func(w *world) { w.noTemplate, w.refused = 0, 0 })
	}
	if w.noCA && (w.initialized || w.size() > 0) {
		v.emit(possible, 0, "the CA is restored", func(w *world) { w.noCA = false })
	}
}

func (v *moves) clusterEvents() {
	w := &v.from
	if x := w.inFlight; x.verb != noWrite {
		v.emit(certain, 0, writeLands, func(w *world) {
			w.inFlight = write{}
			v.land(w, x)
		})
	}
	if w.unreachable {
		v.emit(certain, 0, "the cluster is reachable again", func(w *world) { w.unreachable = false })
	}
	if w.etcdUnknown {
		v.emit(certain, 0, "etcd can be reached again", func(w *world) { w.etcdUnknown = false })
	}
	if w.roleUnknown {
		v.emit(certain, 0, "the probe for Cluster API is answered", func(w *world) { w.roleUnknown = false })
	}
	switch {
	case w.paused:
		// The providers are stopped, so even a healthy join can outlast every timer.
		v.passTime(possible, timePasses)
	case !v.anyAboutToJoin() && !w.has(func(m machine) bool { return m.life == running && v.failsHealthCheck(m) }):
		// A health check that is due has its say before more time passes.
		v.passTime(certain, timePasses)
	}
}

func (v *moves) anyAboutToJoin() bool {
	return v.from.has(func(m machine) bool { return m.installing() && v.aboutToJoin(m) })
}

// passTime runs every timer out: the patience for a join, a late create or a restore, the soak, the deadline and the retry period.
func (v *moves) passTime(c certainty, what string) {
	w := &v.from
	if w.inFlight.verb != noWrite || w.restoring() {
		// No request outlasts those timers, and neither does a restore.
		return
	}
	later := *w
	later.record.slot.overdue, later.record.next.lapsed = w.record.slot.held, w.record.next.abandoned
	later.justResumed, later.justRestored = false, false
	v.ageStages(&later)
	later.record.stop.lapsed = w.record.stop.id != 0 && w.record.stop.id != departed
	for i := range later.all() {
		later.machines[i].young, later.machines[i].fresh, later.machines[i].justTried = false, false, false
		later.machines[i].justDeleted = v.graceful && later.machines[i].life == running
	}
	if later != *w {
		v.emit(c, 0, what, func(w *world) {
			later.disturbed = w.disturbed
			*w = later
		})
	}
}
