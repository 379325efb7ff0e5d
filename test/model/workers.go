package model

import (
	"slices"

	"github.com/keelson/keelson/internal/plan"
)

// A setup with workers has two MachineSets: one at the original version, and one that was raised with the control plane.
var machineSets = [...]struct {
	name     string
	revision revision
}{{"old", original}, {"raised", upgraded}}

// skips says which of the machineSets Cluster API would give a new Machine, whatever the control plane is doing.
type skips [len(machineSets)]bool

func (w *world) observeWorkers(seen *plan.Observation) {
	for i, set := range machineSets {
		planned := plan.MachineSet{Name: set.name, Version: set.revision.version(), Replicas: 1, Kubeadm: true}
		if w.skips[i] {
			planned.Skip = plan.SkipLent
		}
		seen.MachineSets.Sets = append(seen.MachineSets.Sets, planned)
	}
}

// skipEvents are beside the step, so each may come before it, after it, or not before a crash.
func (v *moves) skipEvents() {
	for i, set := range machineSets {
		if slices.Contains(v.decision.Skips.Lend, set.name) {
			v.emit(certain, 0, "Keelson lends a skip to "+set.name, func(w *world) { w.skips[i] = true })
		}
		if slices.Contains(v.decision.Skips.TakeBack, set.name) {
			v.emit(certain, 0, "Keelson takes the skip back from "+set.name, func(w *world) { w.skips[i] = false })
		}
	}
}

// checkSkips judges every state: a worker that is let past the checks may join at any moment.
func (v *moves) checkSkips() {
	w := &v.from
	for i, set := range machineSets {
		other := func(m machine) bool { return m.exists() && m.revision.minor() != set.revision.minor() }
		v.forbid(w.skips[i] && (w.has(other) || w.kubeadmConfig.minor() != set.revision.minor()), workerOrder, "a worker could join a control plane of another minor")
	}
}

// checkSkipsAtRest asks for the skip exactly where a wait alone keeps workers from being repaired: that of a version which no
// Machine has, or of an upgrade within their minor that stands still.
func (v *moves) checkSkipsAtRest() {
	w := &v.from
	for i, set := range machineSets {
		other := func(m machine) bool { return m.exists() && m.revision.minor() != set.revision.minor() }
		runsIt := v.admitted.minor() == set.revision.minor() && !w.has(other)
		oneVersion := !w.has(func(m machine) bool { return m.exists() && m.revision.release() != v.admitted.release() })
		ahead := w.has(func(m machine) bool { return m.exists() && m.revision.release() > set.revision.release() })
		waits := runsIt && ((oneVersion && w.spec.release() != v.admitted.release()) || (ahead && w.has(v.outdated)))
		v.forbid(v.hasWorkers && waits && !w.skips[i], repairsIfHeld, "workers are not repaired while the version waits")
		v.forbid(w.skips[i] && !waits, workerOrder, "a skip is left behind")
	}
}
