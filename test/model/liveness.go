package model

import "github.com/keelson/keelson/internal/plan"

// checkRest judges a state from which nothing has to happen. With no cycle among the states, every run ends in one.
func (v *moves) checkRest() {
	for i := range v.events {
		if v.events[i].certainty == certain {
			return
		}
	}
	w := &v.from
	if w.deleting {
		v.forbid(true, converges, "the deletion never ends")
		return
	}
	if v.needsPerson() {
		return
	}
	held := v.held()
	rule := converges
	if held {
		rule = repairsIfHeld
	}
	v.forbid(w.size() != int(w.replicas), rule, "it rests with the wrong number of Machines")
	v.forbid(w.has(func(m machine) bool { return m.life != running }), rule, "it rests with a deleting Machine or a stray member")
	v.forbid(w.size() > 1 && w.has(func(m machine) bool { return m.flagged }), rule, "it rests with a Machine that needs remediation")
	v.forbid(w.kubeadmConfig != w.admitted() && !w.has(machine.joining), rule, "it rests with kubeadm-config out of line")
	if !w.has(func(m machine) bool { return m.ailment != well || m.flagged }) {
		v.forbid(w.record.slot.held, rule, "it rests on a slot")
		v.forbid(w.record.remediated != 0, rule, "it rests with a remediation on record")
	}
	if held {
		overridden := w.obstacles&(peerHasSlot|policyUnreadable) == 0
		v.forbid(overridden && w.has(func(m machine) bool { return m.expiring }), rule, "certificates are left to expire")
		return
	}
	v.forbid(w.has(func(m machine) bool { return m.revision != w.spec || m.expiring }), rule, "it rests with an outdated Machine")
	v.forbid(v.step.Action != plan.UpdateAddons, rule, "it never updates the add-ons")
	if !w.disturbed {
		creates, deletes := v.replicas, v.replicas
		switch {
		case v.fromNothing:
			deletes = 0
		case v.spec == original:
			creates, deletes = 0, 0
		}
		v.forbid(int(w.creates) != creates || int(w.deletes) != deletes, noWaste, "the creates and deletes are not one for each outdated Machine")
	}
}

// held reports whether anything may keep a replacement from starting.
func (v *moves) held() bool {
	w := &v.from
	return w.obstacles != 0 || v.versionRefused() || (w.admitted() != w.spec && v.unapproved())
}

// needsPerson lists the states that Keelson is not expected to get out of.
func (v *moves) needsPerson() bool {
	w := &v.from
	defective := func(m machine) bool { return m.exists() && m.revision.defect() != well }
	switch {
	case w.initialized && !v.apiUp(w):
		return true
	case w.has(defective) && (w.admitted().defect() != well || (v.noHealthCheck && w.obstacles != 0)):
		// The owner has yet to take the defect back, or to let the fix through.
		return w.spec.defect() != well || w.obstacles != 0 || v.versionRefused() || (v.unapproved() && !w.record.slot.overdue)
	case !w.initialized:
		return false
	case w.size() == 1:
		// The only Machine is never remediated, but it is replaced once it is outdated or deleted.
		only := w.machines[0]
		return (only.ailment != well || only.flagged) && only.life == running && (only.revision == w.spec || v.held())
	}
	return !w.has(machine.serves)
}
