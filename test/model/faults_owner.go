package model

var specEdits = []struct {
	revision
	what string
}{
	{original, "the owner reverts the spec"},
	{reconfigured, "the owner edits the configuration"},
	{upgraded, "the owner asks for the next minor"},
	{upgradedTwice, "the owner asks for the minor after the next"},
}

func (v *moves) editFaults() {
	w := &v.from
	for _, edit := range specEdits {
		if edit.revision != w.spec && (edit.revision != upgradedTwice || w.spec == upgraded) {
			v.emit(fault, 0, edit.what, func(w *world) { w.spec = edit.revision })
		}
	}
}

// partialEditList makes or takes back one of two changes, and leaves the other as it is.
var partialEditList = []struct {
	from, to revision
	what     string
}{
	{original, reconfigured, "the owner changes a file"},
	{upgraded, reconfiguredAndUpgraded, "the owner changes a file"},
	{reconfigured, original, "the owner takes the file back"},
	{reconfiguredAndUpgraded, upgraded, "the owner takes the file back"},
	{original, upgraded, "the owner raises the version"},
	{reconfigured, reconfiguredAndUpgraded, "the owner raises the version"},
	{upgraded, original, "the owner takes the version back"},
	{reconfiguredAndUpgraded, reconfigured, "the owner takes the version back"},
}

func (v *moves) partialEditFaults() {
	for _, edit := range partialEditList {
		if edit.from == v.from.spec {
			v.emit(fault, 0, edit.what, func(w *world) { w.spec = edit.to })
		}
	}
}

func (v *moves) scaleFaults() {
	w := &v.from
	if w.replicas < 5 {
		v.emit(fault, 0, "the owner scales up by two", func(w *world) { w.replicas += 2 })
	}
	// Admission refuses one replica with maxSurge 0.
	if w.replicas > 3 || (w.replicas == 3 && v.maxSurge > 0) {
		v.emit(fault, 0, "the owner scales down by two", func(w *world) { w.replicas -= 2 })
	}
}

func (v *moves) obstacleFaults(kinds obstacle) {
	w := &v.from
	for _, o := range obstacles {
		needsOurSlot := o.obstacle == peerHasSlot && w.record.slot.held
		if o.obstacle&kinds&^w.obstacles != 0 && (o.obstacle == onHold || v.start != "") && !needsOurSlot {
			v.emit(fault, 0, o.comes, func(w *world) { w.obstacles |= o.obstacle })
		}
	}
}

func (v *moves) deletionFaults() {
	if x := v.from.inFlight; x.verb == noWrite || x.creates() {
		v.emit(fault, 0, "the owner deletes the control plane", func(w *world) { w.deleting = true })
	}
}

func (v *moves) pauseFaults() {
	if !v.from.paused {
		v.emit(fault, 0, "the owner pauses the cluster", func(w *world) { w.paused = true })
	}
}

func (v *moves) templateFaults() {
	if w := &v.from; w.noTemplate|w.refused == 0 {
		v.emit(fault, 0, "the spec's template cannot be read", func(w *world) { w.noTemplate.add(w.spec) })
		v.emit(fault, 0, "the provider starts to refuse the spec's template", func(w *world) { w.refused.add(w.spec) })
	}
}

func (v *moves) caFaults() {
	if !v.from.noCA {
		v.emit(fault, 0, "the CA is deleted", func(w *world) { w.noCA = true })
	}
}

// forgeryFaults write the annotations that only Keelson should.
func (v *moves) forgeryFaults() {
	w := &v.from
	forge := func(what string, r revision) {
		if !w.record.hasAdmitted || w.record.admitted != r {
			v.emit(fault, 0, what, func(w *world) { w.record.admitted, w.record.hasAdmitted = r, true })
		}
	}
	forge("the owner sets admitted-revision to the spec's", w.spec)
	if w.spec != original {
		forge("the owner sets admitted-revision to the original", original)
	}
	if w.record.hasAdmitted {
		v.emit(fault, 0, "the owner removes admitted-revision", func(w *world) { w.record.admitted, w.record.hasAdmitted = 0, false })
	}
	if v.admitted == original {
		return
	}
	oldCopy := func(w *world) { w.spec, w.record.admitted, w.record.hasAdmitted = original, original, true }
	v.emit(fault, 0, "the owner applies an old copy", oldCopy)
	if v.start != "" {
		v.emit(fault, 0, "the owner applies an old copy that has a replacement on record", func(w *world) {
			oldCopy(w)
			w.record.slot = slot{held: true, overdue: true, nodesReady: true, foreign: w.inUse(v.admitted), revision: original, due: 1}
		})
	}
}
