package model

// faults adds what can go wrong, and what an owner can do at the worst moment.
func (v *moves) faults() {
	if v.anyAboutToJoin() {
		v.passTime(fault, "a join is slow, and time passes")
	}
	for i, m := range v.from.all() {
		v.machineFaults(i, m)
	}
	v.writeFaults()
	v.ownerFaults()
	if w := &v.from; w.initialized && !w.unreachable {
		v.emit(fault, 0, "the cluster is unreachable", func(w *world) { w.unreachable = true })
	}
}

func (v *moves) machineFaults(i int, m machine) {
	if v.noHealthCheck || m.life >= released {
		return
	}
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
	if m.life != running {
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

// writeFaults part a decision from its effect. The record is left out: it is written under an optimistic lock.
func (v *moves) writeFaults() {
	x := v.from.writeFor(v.step)
	if x.verb == noWrite || v.from.inFlight.verb != noWrite {
		return
	}
	v.emit(fault, 0, "Keelson acts on a reading that goes stale", func(w *world) {
		w.inFlight = x
		w.inFlight.awaited = true
	})
	if x.target != 0 {
		v.emit(fault, 0, "Keelson acts, gets no reply and goes on", func(w *world) { w.inFlight = x })
	}
}

var edits = []struct {
	revision
	what string
}{
	{original, "the owner reverts the spec"},
	{reconfigured, "the owner edits the configuration"},
	{upgraded, "the owner asks for the next minor"},
	{upgradedTwice, "the owner asks for the minor after the next"},
}

func (v *moves) ownerFaults() {
	w := &v.from
	for _, edit := range edits {
		if edit.revision != w.spec && (edit.revision != upgradedTwice || w.spec == upgraded) {
			v.emit(fault, 0, edit.what, func(w *world) { w.spec = edit.revision })
		}
	}
	if w.replicas < 5 {
		v.emit(fault, 0, "the owner scales up by two", func(w *world) { w.replicas += 2 })
	}
	// Admission refuses one replica with maxSurge 0.
	if w.replicas > 3 || (w.replicas == 3 && v.maxSurge > 0) {
		v.emit(fault, 0, "the owner scales down by two", func(w *world) { w.replicas -= 2 })
	}
	for _, o := range obstacles {
		needsOurSlot := o.obstacle == peerHasSlot && w.record.slot.held
		if w.obstacles&o.obstacle == 0 && (o.obstacle == onHold || v.start != "") && !needsOurSlot {
			v.emit(fault, 0, o.comes, func(w *world) { w.obstacles |= o.obstacle })
		}
	}
	if w.initialized && !w.management && w.spec == upgraded {
		v.emit(fault, 0, "the cluster becomes a management cluster", func(w *world) { w.management = true })
	}
	if oldest := w.machines[0]; oldest.joined() && oldest.life == running && !oldest.expiring {
		v.on(fault, 0, "has certificates that come due", func(m *machine) { m.expiring = true })
	}
	if w.inFlight.verb == noWrite {
		v.emit(fault, 0, "the owner deletes the control plane", func(w *world) { w.deleting = true })
	}
}
