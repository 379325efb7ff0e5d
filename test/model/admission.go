package model

import (
	"github.com/keelson/keelson/api/v1alpha1"
)

// This file judges which revision is in force. A revision's Secret is written only by a step that checkRecord
// has judged, or for a revision that checkInForce has, so the history is the truth about what was let through.

// checkInForce judges the planner's choice of the admitted revision, whatever the annotation says.
func (v *moves) checkInForce() {
	w := &v.from
	ungated := v.admitted == w.spec && v.start == "" && w.obstacles == 0
	newest := w.machines[max(0, len(w.all())-1)]
	upstreams := newest.unstamped && newest.revision == v.admitted
	if w.history.endsWith(v.admitted) || ungated || upstreams || w.size() == 0 || w.restoring() {
		return
	}
	v.forbid(!v.lastInUse(v.admitted, func(revision) bool { return true }), witnessed, "a revision is in force that was not the last to be admitted")
}

// lastInUse reports whether a Machine has the revision, and none has an eligible one that was admitted later.
func (v *moves) lastInUse(r revision, eligible func(revision) bool) bool {
	w := &v.from
	for later := range w.history.all() {
		if later == r {
			break
		}
		if eligible(later) && w.inUse(later) {
			return false
		}
	}
	return w.inUse(r)
}

func (v *moves) checkRecord() {
	w, planned := &v.from, v.write.record
	if !w.record.slot.held && planned.slot.held && !w.neverWorked() {
		v.forbid(w.obstacles&peerHasSlot != 0 && w.obstacles&peerStalled == 0, obeysHolds, "it takes a slot that a peer has")
		v.forbid(w.obstacles&peerStalled != 0 && !w.has(func(m machine) bool { return m.expiring }), obeysHolds, "it takes a slot while the fleet is halted")
	}
	v.forbid(w.halfMade && planned.next.id != unborn, noLeftovers, "the name of an InfraMachine with no Machine is forgotten")
	v.forbid(planned.spendsApproved && v.stillNeeds(w.approved), converges, "an approval is spent too soon")
	v.forbid(planned.spendsExpedited && v.stillNeeds(w.expedited), converges, "an emergency's approval is spent too soon")
	if !v.decision.Admits {
		v.forbid(planned.admitted != w.record.admitted || planned.hasAdmitted != w.record.hasAdmitted, witnessed, "a revision is put on record and not stored")
		return
	}
	if planned.admitted == v.admitted || v.mayFallBackTo(planned.admitted) {
		return
	}
	v.forbid(planned.admitted != w.spec, witnessed, "a revision is admitted that is neither the spec's nor the one to fall back on")
	if !w.has(func(m machine) bool { return m.exists() && m.revision != w.spec }) {
		return
	}
	v.forbid(w.obstacles&onHold != 0, obeysHolds, "a revision is admitted while it is held")
	v.forbid(v.versionRefused(), versionSkew, "a version is admitted against the rules")
	v.forbid(w.noTemplate.has(w.spec), repairsIfHeld, "a revision is admitted from which no repair could be built")
	if w.neverWorked() {
		return
	}
	v.forbid(w.obstacles&policyUnreadable != 0, obeysHolds, "a revision is admitted while the policies cannot be read")
	waits := w.inTheWayOf(w.spec)&(windowClosed|frozen) != 0 || v.unapproved() || v.unpromoted()
	v.forbid(waits && (!v.needsRescue() || v.rescueIsRestricted()), obeysHolds, "a revision is admitted that the policy does not let start")
}

// neverWorked reports whether the cluster has nothing that a policy could protect.
func (w *world) neverWorked() bool {
	return !w.initialized && !w.has(func(m machine) bool { return m.hasNode })
}

// stillNeeds reports whether an approval is for the pending spec, or for a rollout that goes on.
func (v *moves) stillNeeds(approval revisionSet) bool {
	w := &v.from
	waits := func(m machine) bool { return m.life == running && m.revision != v.admitted && v.outdated(m) }
	goesOn := approval.has(v.admitted) && v.write.record.admitted == v.admitted && w.has(waits)
	return goesOn || (approval.has(w.spec) && v.admitted != w.spec)
}

// versionGivenUp reports whether the admitted version is no longer asked for or is refused, and no Machine has joined at it.
func (v *moves) versionGivenUp() bool {
	w, release := &v.from, v.admitted.release()
	return (w.spec.release() != release || v.versionRefused()) && !w.has(func(m machine) bool { return m.hasNode && m.revision.release() == release })
}

func (v *moves) mayFallBackTo(r revision) bool {
	atAnotherVersion := func(r revision) bool { return r.release() != v.admitted.release() }
	return v.versionGivenUp() && atAnotherVersion(r) && v.lastInUse(r, atAnotherVersion)
}

// needsRescue reports whether a replacement is past its deadline for a fault that only a new spec can end.
// A Machine at a version that was taken back is no such fault, since going back removes that Machine.
func (v *moves) needsRescue() bool {
	w := &v.from
	if !w.record.slot.overdue || w.record.slot.foreign {
		return false
	}
	if w.size() < int(w.replicas) && w.noTemplate.has(v.admitted) {
		return true
	}
	return w.has(func(m machine) bool {
		takenBack := m.revision.release() > w.spec.release() && !m.hasNode
		fails := m.ailment != well || m.flagged || (!m.joined() && (m.slowHost || !w.hasTime(m)))
		return m.life == running && m.revision != w.spec && fails && !takenBack
	})
}

// unapproved reports whether the spec would replace a Machine in a way that the policy's start does not allow.
func (v *moves) unapproved() bool {
	w := &v.from
	keepsItsVersion := func(m machine) bool {
		return m.exists() && m.revision != w.spec && m.revision.release() == w.spec.release()
	}
	return !w.approved.has(w.spec) && !w.expedited.has(w.spec) && (v.start == v1alpha1.StartOnApproval || (v.start == v1alpha1.StartWithVersionChange && w.has(keepsItsVersion)))
}

// versionRefused reports whether the spec skips a minor, goes back one, or is blocked.
func (v *moves) versionRefused() bool {
	w := &v.from
	target := w.spec.minor()
	runs := w.has(func(m machine) bool { return m.hasNode && m.revision.minor() == target })
	return (w.management && target == upgraded.minor() && !runs) ||
		w.has(func(m machine) bool {
			return m.hasNode && (m.revision.minor() > target || m.revision.minor()+1 < target)
		})
}

// outdated reports whether a Machine is to be replaced. None is for the sake of a version that the spec has taken back.
func (v *moves) outdated(m machine) bool {
	spec, admitted := v.from.spec, v.admitted
	takenBack := spec.release() != admitted.release() && (m.revision.release() == spec.release() || max(spec.release(), m.revision.release()) < admitted.release())
	return m.expiring || (m.revision != spec && m.revision != admitted && !takenBack)
}
