package model

// hazard is a set of kinds of fault. To add a kind, give it a bit and a row in faultsOf, and name it in a focus in setups_test.go.
type hazard uint32

const (
	slowJoins hazard = 1 << iota
	failures
	lateWrites
	edits
	rescales
	holds
	policyTrouble
	management
	expiry
	deletion
	outages

	// Each of the rest would multiply the states of every story, so it strikes only in the stories that focus on it.
	crashes
	lateRecords
	rivals
	pauses
	slowHosts
	scarceHosts
	partialEdits
	unknownEtcd
	unknownRole
	badTemplates
	lostCA
	lostStatus
	restores
	forgeries
	stageTrouble
	topologyEdits

	everyday = crashes - 1
)

var faultsOf = []struct {
	hazard
	add func(*moves)
}{
	{slowJoins, (*moves).slowJoinFaults},
	{failures, (*moves).machineFaults},
	{lateWrites, (*moves).writeFaults},
	{edits, (*moves).editFaults},
	{rescales, (*moves).scaleFaults},
	{holds, func(v *moves) { v.obstacleFaults(onHold) }},
	{policyTrouble, func(v *moves) { v.obstacleFaults(windowClosed | peerHasSlot | peerStalled | policyUnreadable) }},
	{management, (*moves).managementFaults},
	{expiry, (*moves).expiryFaults},
	{deletion, (*moves).deletionFaults},
	{outages, (*moves).outageFaults},
	{crashes, (*moves).crashFaults},
	{lateRecords, (*moves).recordFaults},
	{rivals, (*moves).rivalFaults},
	{pauses, (*moves).pauseFaults},
	{slowHosts, (*moves).slowHostFaults},
	{scarceHosts, (*moves).scarceHostFaults},
	{partialEdits, (*moves).partialEditFaults},
	{unknownEtcd, (*moves).etcdFaults},
	{unknownRole, (*moves).roleFaults},
	{badTemplates, (*moves).templateFaults},
	{lostCA, (*moves).caFaults},
	{lostStatus, (*moves).statusFaults},
	{restores, (*moves).restoreFaults},
	{forgeries, (*moves).forgeryFaults},
	{stageTrouble, (*moves).stageFaults},
	{topologyEdits, (*moves).topologyFaults},
}

// faults adds what can go wrong, and what an owner can do at the worst moment.
func (v *moves) faults() {
	for _, kind := range faultsOf {
		if v.hazards&kind.hazard != 0 {
			kind.add(v)
		}
	}
}

func (v *moves) slowJoinFaults() {
	if v.anyAboutToJoin() {
		v.passTime(fault, "a join is slow, and time passes")
	}
}

func (v *moves) slowHostFaults() {
	w := &v.from
	for i, m := range w.all() {
		if m.young && !m.slowHost && m.member == outside && !m.hasNode && w.inFlight.verb == noWrite {
			v.emit(fault, m.id, "gets its host only after 50 minutes", func(w *world) {
				w.machines[i].slowHost, w.record.slot.overdue, w.justResumed = true, w.record.slot.held, false
			})
		}
	}
}

// scarceHostFaults gives no host to a Machine that has been let go, since its InfraMachine is then being deleted.
func (v *moves) scarceHostFaults() {
	for i, m := range v.from.all() {
		switch {
		case m.ailment == noHost && m.life < released:
			v.on(fault, i, "gets a host after all", func(m *machine) { m.ailment, m.young = well, true })
		case m.ailment == well && m.young && m.life == running && m.member == outside && !m.hasNode:
			v.on(fault, i, "finds no host", func(m *machine) { m.ailment = noHost })
			v.on(fault, i, "has a host that its provider does not report", func(m *machine) { m.unreported = true })
		}
	}
}

func (v *moves) machineFaults() {
	for i, m := range v.from.all() {
		if !v.noHealthCheck && m.life < released {
			v.ailmentFaults(i, m)
			v.interferenceFaults(i, m)
		}
	}
}

func (v *moves) ailmentFaults(i int, m machine) {
	suffer := func(what string, a ailment) {
		v.on(fault, i, what, func(m *machine) { m.ailment, m.fresh = a, true })
	}
	switch {
	case m.ailment != well:
	case m.installing():
		suffer("fails to join", joinFailed)
		if m.member >= learner {
			suffer("dies", hostDown)
		}
		if !m.hasNode {
			suffer("will never have a Ready Node", nodeNotReady)
		}
	case m.joined():
		suffer("dies", hostDown)
		if !v.externalEtcd {
			suffer("loses its etcd process", etcdDown)
		}
		if m.life == running {
			suffer("has a crashing Pod", podDown)
		}
	}
}

// interferenceFaults has what a person can do to a Machine's object.
func (v *moves) interferenceFaults(i int, m machine) {
	if m.life != running || m.presence != whole {
		return
	}
	v.on(fault, i, "is deleted by hand", func(m *machine) { m.life = draining })
	if m.joined() {
		v.on(fault, i, "is destroyed with its hook stripped", (*machine).destroy)
	}
	if m.joined() && !m.flagged {
		v.on(fault, i, "is marked for remediation by its owner", func(m *machine) { m.flagged, m.requested = true, true })
	}
}

func (v *moves) expiryFaults() {
	if oldest := v.from.machines[0]; oldest.joined() && oldest.life == running && !oldest.expiring {
		v.on(fault, 0, "has certificates that come due", func(m *machine) { m.expiring = true })
	}
}

func (v *moves) managementFaults() {
	if w := &v.from; w.initialized && !w.management && w.spec.minor() == upgraded.minor() {
		v.emit(fault, 0, "the cluster becomes a management cluster", func(w *world) { w.management = true })
	}
}

func (v *moves) outageFaults() {
	if w := &v.from; v.apiUp(w) && !w.unreachable {
		v.emit(fault, 0, "the cluster is unreachable", func(w *world) { w.unreachable = true })
	}
}

func (v *moves) etcdFaults() {
	if w := &v.from; v.apiUp(w) && !v.externalEtcd && !w.etcdUnknown {
		v.emit(fault, 0, "etcd cannot be reached, though the API answers", func(w *world) { w.etcdUnknown = true })
	}
}

func (v *moves) roleFaults() {
	if w := &v.from; w.initialized && !w.roleUnknown {
		v.emit(fault, 0, "the probe for Cluster API times out", func(w *world) { w.roleUnknown = true })
	}
}
