package model

// writeFaults part a decision about the cluster from its effect.
func (v *moves) writeFaults() {
	// kubeadm-config is written under an optimistic lock, so a write that is sent again voids the first.
	if v.write.changesCluster() && (!v.write.creates() || !v.from.refused.has(v.admitted)) {
		v.delay(v.write.verb != syncConfig)
	}
}

// recordFaults do the same to a record, which lands only if the control plane has not changed meanwhile.
func (v *moves) recordFaults() {
	if v.write.verb == updateRecord {
		v.delay(true)
	}
}

func (v *moves) delay(replyMayBeLost bool) {
	if v.from.inFlight.verb != noWrite {
		return
	}
	v.emit(fault, 0, keelsonActs+" on a reading that goes stale", func(w *world) {
		v.storeRevision(w)
		w.inFlight = v.write
		w.inFlight.awaited = true
	})
	if replyMayBeLost {
		v.emit(fault, 0, keelsonActs+", gets no reply and goes on", func(w *world) {
			v.storeRevision(w)
			w.inFlight = v.write
			w.inFlight.thenRelease = false
		})
	}
}

// crashFaults stop Keelson between the two writes of one step. A removal that gets no reply does the same to the hook's release.
func (v *moves) crashFaults() {
	switch {
	case v.decision.Admits:
		v.emit(fault, 0, "Keelson stores a revision and crashes", v.storeRevision)
	case v.write.creates():
		v.emit(fault, 0, "Keelson makes an InfraMachine and crashes", func(w *world) { w.halfMade = true })
	}
}
