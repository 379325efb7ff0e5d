package model

import "github.com/keelson/keelson/internal/plan"

// presence is how much of a Machine's object a backup tool has brought back. Its host runs all along.
type presence uint8

const (
	whole presence = iota
	withoutStatus
	absent
)

var presenceNames = [...]string{"", "without-status", "not-restored"}

var leftovers = []string{"Secret model-kubeconfig"}

func (w *world) restoring() bool {
	return w.has(func(m machine) bool { return m.presence != whole })
}

func (w *world) past() plan.Past {
	past := plan.Past{UID: uids[thisObject], Reported: w.report(), LastArrival: when(w.justRestored)}
	past.ClusterInitialized = w.initialized && !w.unmarked
	if w.initialized && !w.noCA {
		past.Leftovers = leftovers
	}
	return past
}

func (v *moves) statusFaults() {
	if v.from.report() != plan.InitUnknown {
		v.emit(fault, 0, "the status is lost", func(w *world) { w.reported, w.unmarked = uint8(plan.InitUnknown), w.initialized })
	}
}

// restoreFaults make the control plane anew, unpaused and with no status, before any of its Machines.
func (v *moves) restoreFaults() {
	w := &v.from
	// A backup tool leaves out what is being deleted.
	if !w.initialized || w.restoring() || w.inFlight.verb != noWrite || w.has(machine.deleting) {
		return
	}
	restore := func(what string, change func(*world)) {
		v.emit(fault, 0, what, func(w *world) {
			w.reported, w.unmarked, w.paused, w.justRestored = uint8(plan.InitUnknown), true, false, true
			for i, m := range w.all() {
				if m.exists() {
					w.machines[i].presence, w.machines[i].flagged = absent, m.requested
				}
			}
			change(w)
		})
	}
	if w.record.origin != noOrigin {
		restore("a backup is restored, the control plane first", func(w *world) { w.record.origin, w.noCA = earlierObject, true })
	}
	// Without a record, nothing can tell that one more Machine was on its way.
	if w.record.next.id == 0 && w.size() == int(w.replicas) && w.record.hasAdmitted {
		restore("a backup that has no origin is restored, the control plane first", func(w *world) {
			w.record.origin, w.record.sawInit, w.noCA = noOrigin, false, true
		})
		if !w.noCA {
			restore("the Secrets are restored, and the control plane is made anew from Git", func(w *world) { w.record = record{} })
		}
	}
}

// restoreEvents bring the Machines back in any order. Cluster API finds each one's Node again some time later.
func (v *moves) restoreEvents() {
	if v.from.unmarked && v.from.report() == plan.InitDone {
		v.emit(certain, 0, "Cluster API marks the Cluster as initialized", func(w *world) { w.unmarked = false })
	}
	for i, m := range v.from.all() {
		switch m.presence {
		case absent:
			v.on(certain, i, "is restored", func(m *machine) { m.presence = withoutStatus })
		case withoutStatus:
			v.on(certain, i, "gets its status back", func(m *machine) { m.presence = whole })
		case whole:
		}
	}
}
