package model

import (
	"github.com/keelson/keelson/internal/plan"
)

// In a setup with a topology, the owner edits the version there, and only Cluster API and Keelson write the spec.

// topologyVersions are a patch of the running minor, two of the next, and the minor after that.
var topologyVersions = []revision{original, patched, upgraded, upgradedAndPatched, upgradedTwice}

// withdrawal is the stored plan.Withdrawal. It is stale once the Cluster has been edited again.
type withdrawal struct {
	known, stale    bool
	version, wanted revision
}

// The Cluster's generation is always this one, and an edit moves what is on record into the past.
const generation = 2

func (x withdrawal) planned() plan.Withdrawal {
	if !x.known {
		return plan.Withdrawal{}
	}
	planned := plan.Withdrawal{Version: x.version.version().String(), Generation: generation}
	if x.stale {
		planned.Generation--
	}
	planned.For = x.wanted.version().String()
	return planned
}

func withdrawalOf(planned plan.Withdrawal) withdrawal {
	if planned == (plan.Withdrawal{}) {
		return withdrawal{}
	}
	stale := planned.Generation != generation
	return withdrawal{known: true, stale: stale, version: revisionWith(planned.Version), wanted: revisionWith(planned.For)}
}

func revisionWith(version string) revision {
	for _, r := range topologyVersions {
		if r.version().String() == version {
			return r
		}
	}
	panic("no revision has the version " + version)
}

func (w *world) observeTopology(seen *plan.Observation) {
	seen.FromClusterClass, seen.Topology = true, plan.Topology{Version: w.wanted.version(), Generation: generation}
}

// topologyFaults has the edits that Cluster API's webhook takes, and those that Keelson's has it take.
func (v *moves) topologyFaults() {
	w, machines := &v.from, v.seen.Machines
	atRest := w.spec == w.wanted && !w.has(func(m machine) bool { return m.exists() && m.revision != w.wanted })
	// The webhook may have read the Machines just before the newest was created.
	if last := len(machines) - 1; last > 0 && machines[last].Node == "" {
		machines = machines[:last]
	}
	running, isHeld := plan.HeldOver(machines, w.wanted.version())
	for _, to := range topologyVersions {
		raises := to.release() > w.wanted.release() && (atRest || to == w.spec)
		if to != w.wanted && (raises || (isHeld && to.version().GTE(running))) {
			v.emit(fault, 0, "the owner sets the topology's version to "+to.version().String(), func(w *world) {
				w.wanted = to
				w.record.withdrawn.stale, w.inFlight.record.withdrawn.stale = w.record.withdrawn.known, w.inFlight.record.withdrawn.known
			})
		}
	}
}

// topologyEvents hands down the next step of an upgrade, unless Cluster API takes the control plane to be upgrading.
func (v *moves) topologyEvents() {
	w := &v.from
	upgrading := w.has(func(m machine) bool { return m.exists() && m.revision.release() < w.spec.release() })
	if !v.hasTopology || w.paused || upgrading || w.spec.release() >= w.wanted.release() {
		return
	}
	step := w.wanted
	if step.minor() > w.spec.minor()+1 {
		step = upgraded
	}
	v.emit(certain, 0, "Cluster API hands down "+step.version().String(), func(w *world) { w.spec = step })
}

// withdrawalEvents is beside the step, so it may come before that, after it, or not before a crash.
func (v *moves) withdrawalEvents() {
	x := v.decision.Withdraw
	if x == nil {
		return
	}
	to := revisionWith(x.To[1:])
	lowers := v.from.has(func(m machine) bool { return m.hasNode && m.revision.release() > to.release() })
	v.forbid(lowers || !v.from.inUse(to), withdrawnVersion, "the spec is put back to a version that is not the one that runs")
	v.emit(certain, 0, "Keelson takes the spec's version back", func(w *world) {
		w.spec = to
		w.store(recordOf(x.Record))
	})
}

// withdrawn reports whether a version is neither the topology's nor a minor on the way to that, and no Machine has joined at it.
func (v *moves) withdrawn(r revision) bool {
	w := &v.from
	isStep := r.minor() > original.minor() && r.minor() < w.wanted.minor()
	return v.hasTopology && r != w.wanted && !isStep && !w.has(func(m machine) bool { return m.hasNode && m.revision == r })
}

// lostTheRace reports whether a Machine has joined at a later version than the topology's. Its owner must then ask for that again.
func (v *moves) lostTheRace() bool {
	return v.hasTopology && v.from.has(func(m machine) bool { return m.hasNode && m.revision.release() > v.from.wanted.release() })
}

// finishing reports whether a Machine has joined at the admitted version while another is still older.
func (v *moves) finishing() bool {
	w, admitted := &v.from, v.admitted.release()
	return w.has(func(m machine) bool { return m.hasNode && m.revision.release() == admitted }) &&
		w.has(func(m machine) bool { return m.exists() && m.revision.release() < admitted })
}

// inTheWayOfRollout returns the obstacles that apply to a revision. No window stops an upgrade that has begun.
func (v *moves) inTheWayOfRollout(r revision) obstacle {
	if r == v.admitted && v.finishing() {
		return v.from.inTheWayOf(r) &^ windowClosed
	}
	return v.from.inTheWayOf(r)
}
