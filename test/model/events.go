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
)

// moves collects the events of one state, and checks the invariants as it goes.
type moves struct {
	*setup
	from world
	// step is what the planner makes of the state. It is zero while Keelson waits for a reply.
	step   plan.Step
	events []event
	// violation is the first invariant that the state, its step or one of its events breaks.
	violation *violation
}

// expand finds the events of a state. It reuses the memory of the last call.
func (v *moves) expand(w world, withFaults bool) {
	v.from, v.step, v.events, v.violation = w, plan.Step{}, v.events[:0], nil
	defer func() {
		if cause := recover(); cause != nil {
			v.violation = &violation{noPanic, fmt.Sprint(cause)}
		}
	}()
	if w.finalized {
		return
	}
	if !w.inFlight.awaited {
		v.step = v.next(v.observe(&v.from))
		if v.checkStep(); v.violation != nil {
			return
		}
		if v.step.Changes() {
			v.emit(certain, 0, keelsonActs, func(w *world) { v.carryOut(w, v.step) })
		}
	}
	for i, m := range v.from.all() {
		v.joinEvents(i, m)
		v.machineEvents(i, m)
	}
	v.clusterEvents()
	v.checkRest()
	if withFaults && !w.deleting {
		v.faults()
	}
}

func (v *moves) emit(c certainty, id uint8, what string, change func(*world)) {
	v.events = append(v.events, event{certainty: c, machine: id, what: what, after: v.from})
	e := &v.events[len(v.events)-1]
	if c == fault {
		e.after.disturbed = true
		e.after.inFlight.overtaken = e.after.inFlight.verb != noWrite
	}
	change(&e.after)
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
		// An init that ends while its Machine is being replaced does not count, and neither does its etcd.
		if m.life == running && !m.flagged {
			v.emit(certain, m.id, "finishes kubeadm init", func(w *world) {
				w.initialized, w.kubeadmConfig = true, m.revision
				w.machines[i].member, w.machines[i].hasNode, w.machines[i].first, w.machines[i].fresh = voter, true, false, true
			})
		}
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
		if !w.has(func(o machine) bool { return o.member == nameless || o.member == learner }) {
			v.on(c, i, "is added to etcd", func(m *machine) { m.member = nameless })
		}
	case nameless:
		v.on(certain, i, "starts etcd", func(m *machine) { m.member = learner })
	case learner:
		v.on(certain, i, "is promoted", func(m *machine) { m.member, m.fresh = voter, true })
	}
}

func (v *moves) machineEvents(i int, m machine) {
	switch m.life {
	case draining:
		v.on(certain, i, "is drained", func(m *machine) { m.life = drained })
	case released:
		v.on(certain, i, "is destroyed", (*machine).destroy)
	case running:
		if v.failsHealthCheck(m) {
			v.on(certain, i, "fails its health check", func(m *machine) { m.flagged = true })
		}
	}
	if m.life < released && m.joined() && m.ailment != well && m.revision.defect() == well {
		v.on(possible, i, "recovers", func(m *machine) { m.ailment, m.fresh, m.flagged = well, true, m.requested })
	}
}

func (m *machine) destroy() {
	*m = machine{id: m.id, member: m.member, life: gone}
}

// failsHealthCheck spares a defective revision while it is to stay in force, since replacing its Machines would rightly never end.
func (v *moves) failsHealthCheck(m machine) bool {
	spared := m.revision.defect() != well && m.revision == v.from.admitted() && (m.revision == v.from.spec || v.held())
	if v.noHealthCheck || m.flagged || m.young || m.fresh || spared {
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
}

func (v *moves) clusterEvents() {
	w := &v.from
	if x := w.inFlight; x.verb != noWrite {
		v.emit(certain, 0, "the write lands", func(w *world) {
			w.inFlight = write{}
			v.land(w, x)
		})
	}
	if w.unreachable {
		v.emit(certain, 0, "the cluster is reachable again", func(w *world) { w.unreachable = false })
	}
	for _, o := range obstacles {
		if w.obstacles&o.obstacle != 0 {
			v.emit(possible, 0, o.goes, func(w *world) { w.obstacles &^= o.obstacle })
		}
	}
	if v.start != "" && v.start != v1alpha1.StartImmediately && w.approved != w.spec && w.admitted() != w.spec {
		v.emit(possible, 0, "the owner approves", func(w *world) { w.approved = w.spec })
	}
	// A health check that is due has its say before more time passes.
	if !v.anyAboutToJoin() && !w.has(func(m machine) bool { return m.life == running && v.failsHealthCheck(m) }) {
		v.passTime(certain, timePasses)
	}
}

func (v *moves) anyAboutToJoin() bool {
	return v.from.has(func(m machine) bool { return m.installing() && v.aboutToJoin(m) })
}

// passTime runs every timer out: the patience for a join, the soak and the deadline.
func (v *moves) passTime(c certainty, what string) {
	w := &v.from
	if w.inFlight.verb != noWrite {
		// No request outlasts those.
		return
	}
	if w.has(func(m machine) bool { return m.young || m.fresh }) || (w.record.slot.held && !w.record.slot.overdue) {
		v.emit(c, 0, what, func(w *world) {
			w.record.slot.overdue = w.record.slot.held
			for i := range w.all() {
				w.machines[i].young, w.machines[i].fresh = false, false
			}
		})
	}
}
