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
	v.checkSkipsAtRest()
	v.forbid(v.withdrawn(w.spec), withdrawnVersion, "it rests with a version in the spec that the topology has given up")
	held := v.held()
	rule := converges
	if held {
		rule = repairsIfHeld
	}
	if !w.canBuild(v.admitted) && (v.admitted == w.spec || held || w.noCA) {
		// Only creates may wait for a template or a CA.
		if w.size() > 1 && !w.has(func(m machine) bool { return m.ailment != well }) {
			v.forbid(w.size() > int(w.replicas), rule, "it rests with a Machine too many")
			v.forbid(w.has(func(m machine) bool { return m.life != running }), rule, "it rests with a deleting Machine or a stray member")
		}
		return
	}
	v.forbid(w.halfMade || w.record.next.id == unborn, noLeftovers, "it rests with a create that was never finished")
	v.forbid(w.rival.wants && !w.record.slot.held, converges, "the slot is free, and the rival never gets it")
	v.forbid(w.joinsBlocked, rule, "it rests with joins blocked")
	v.forbid(w.record.claim, rule, "it rests on a claim")
	v.forbid(w.report() != plan.InitDone, rule, "the status never says that the cluster is initialized")
	v.forbid(w.size() != int(w.replicas), rule, "it rests with the wrong number of Machines")
	v.forbid(w.has(func(m machine) bool { return m.life != running }), rule, "it rests with a deleting Machine or a stray member")
	v.forbid(w.size() > 1 && w.has(func(m machine) bool { return m.flagged }), rule, "it rests with a Machine that needs remediation")
	v.forbid(w.kubeadmConfig != v.admitted && !w.has(machine.joining), rule, "it rests with kubeadm-config out of line")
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
	v.forbid(v.hasTopology && w.spec != w.wanted, rule, "it rests at another version than the topology's")
	v.forbid(!plan.Does[plan.UpdateAddons](v.decision), rule, "it never updates the add-ons")
	if !w.disturbed {
		creates, deletes := v.replicas, v.replicas
		switch {
		case v.beginning == fromNothing:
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
	return v.inTheWayOfRollout(w.spec) != 0 || v.versionRefused() || (v.admitted != w.spec && (v.unapproved() || w.noTemplate.has(w.spec)))
}

// outOfRetries reports whether a Machine is past the limit of remediation, and no rollout can replace it either.
// The limit stops all remediation, so a second Machine in trouble stays too, and keeps a rollout from starting.
func (v *moves) outOfRetries(m machine) bool {
	alsoInTrouble := func(o machine) bool { return o.id != m.id && (o.flagged || o.deleting()) }
	return m.flagged && m.tries > maxRetries && (m.revision == v.from.spec || v.held() || v.from.has(alsoInTrouble))
}

// needsPerson lists the states that Keelson is not expected to get out of.
func (v *moves) needsPerson() bool {
	w := &v.from
	defective := func(m machine) bool { return m.exists() && m.revision.defect() != well }
	switch {
	case w.initialized && !v.apiUp(w):
		return true
	case w.has(v.outOfRetries), v.lostTheRace():
		return true
	case w.has(defective) && (v.admitted.defect() != well || (v.noHealthCheck && (w.obstacles != 0 || v.versionRefused()))):
		// The owner has yet to take the defect back, or to let the fix through.
		return w.spec.defect() != well || w.obstacles != 0 || v.versionRefused() || (v.unapproved() && (!w.record.slot.overdue || v.rescueIsRestricted()))
	case !w.initialized:
		return false
	case w.size() == 1:
		// The only Machine is never remediated, but it is replaced once it is outdated or deleted.
		only := w.machines[0]
		return (only.ailment != well || only.flagged) && only.life == running && (only.revision == w.spec || v.held())
	}
	return !w.has(machine.serves)
}
