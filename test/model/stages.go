package model

import (
	"time"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// In a staged setup the policy is restricted, comes after another, and can be frozen.

// hastened are the obstacles that an expedited revision passes.
const hastened = frozen | windowClosed | stageTroubled

// stages is the truth about promotion.
type stages struct {
	// baking is true from the end of the earlier stage's trouble until time passes.
	baking bool
	// aged has the revisions that were pending while time passed.
	aged revisionSet
}

// arrival is the stored time at which a pending revision was first seen.
type arrival struct {
	known, lapsed bool
	revision      revision
}

func (a arrival) planned() plan.Since {
	if !a.known {
		return plan.Since{}
	}
	return plan.Since{Revision: a.revision.String(), Time: when(!a.lapsed)}
}

func arrivalOf(since plan.Since) (a arrival) {
	a.revision, a.known = revisionOf(since.Revision)
	a.lapsed = since.Time.Equal(longAgo)
	return a
}

// observeStages adds to an Observation that has its policy and its admitted revision.
func (w *world) observeStages(seen *plan.Observation, admitted revision) {
	seen.ChangesOnlyVersion = changesOnlyVersion(admitted, w.spec)
	if len(seen.Fleet.Policies) == 0 {
		return
	}
	p := &seen.Fleet.Policies[0]
	p.After, p.Bake, p.Restricted = "staging", time.Hour, true
	if w.obstacles&frozen != 0 {
		p.Freezes = []policy.Freeze{{From: longAgo, Until: now.Add(day)}}
	}
	member := plan.StageMember{Name: "default/staging", Version: upgradedTwice.version(), SettledSince: when(w.baking)}
	// The stage goes through each version that it is asked to promote, up to its last.
	if w.spec.version().LT(member.Version) {
		member.Version = w.spec.version()
	}
	if w.obstacles&stageTroubled != 0 {
		member.Trouble = "has a stalled rollout"
	}
	seen.Fleet.Stages = []plan.Stage{{Later: *p, Members: []plan.StageMember{member}}}
}

func changesOnlyVersion(from, to revision) bool {
	plain := func(r revision) bool { return r == original || r == upgraded || r == upgradedTwice }
	return plain(from) && plain(to)
}

func (v *moves) stageFaults() {
	v.obstacleFaults(hastened)
	if w := &v.from; v.admitted != w.spec && !w.expedited.has(w.spec) {
		v.emit(fault, 0, "an approver expedites the spec", func(w *world) { w.expedited = only(w.spec) })
	}
}

// ageStages is the passing of time.
func (v *moves) ageStages(w *world) {
	if w.baking, w.record.arrived.lapsed = false, w.record.arrived.known; v.staged && v.admitted != w.spec {
		w.aged.add(w.spec)
	}
	if v.staged && w.record.hasPending {
		// No controller can know of a revert that is undone before its next pass.
		w.aged.add(w.record.pending)
	}
}

// inTheWayOf returns the obstacles that apply to a revision.
func (w *world) inTheWayOf(r revision) obstacle {
	if w.expedited.has(r) {
		return w.obstacles &^ hastened
	}
	return w.obstacles
}

// unpromoted reports whether the spec has yet to go through the earlier stage.
func (v *moves) unpromoted() bool {
	w := &v.from
	tooNew := !changesOnlyVersion(v.admitted, w.spec) && !w.aged.has(w.spec)
	return v.staged && !w.expedited.has(w.spec) && (w.obstacles&stageTroubled != 0 || w.baking || tooNew)
}

// rescueIsRestricted reports whether the spec is neither approved nor a way back, in a setup where a rescue must be one of the two.
func (v *moves) rescueIsRestricted() bool {
	w, place := &v.from, 0
	for r := range w.history.all() {
		if place++; r == w.spec && place == 2 {
			return false
		}
	}
	return v.staged && !w.approved.has(w.spec) && !w.expedited.has(w.spec) && !w.inUse(w.spec)
}
