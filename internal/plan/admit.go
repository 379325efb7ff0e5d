package plan

import (
	"cmp"
	"slices"
	"time"
)

// admit decides which revision Machines are built from next, and puts that into the record.
func (o *Observation) admit(p *pass) {
	o.dropForeignReplacement()
	record := &p.Record
	record.Admitted, record.Replacement = o.Admitted.Name, o.Record.Replacement

	tried := *record
	shut := o.chooseRevision(&tried)
	if tried.Claim || o.admitsSpec(tried) {
		p.awaitsAdmission = o.awaitTopologyAtRest(o.kindOfAdmission())
	}
	if p.awaitsAdmission != nil {
		tried = *record
	}
	var awaitsSkips *Wait
	p.Skips, awaitsSkips = o.skipWork(tried)
	if p.awaitsAdmission = cmp.Or(p.awaitsAdmission, awaitsSkips); p.awaitsAdmission == nil {
		*record, p.admissionGates = tried, shut
	}

	p.Admits = record.Admitted != o.Record.Admitted || o.admitsSpec(*record)
	record.Pending = ""
	if record.Admitted != o.Spec.Name {
		record.Pending = o.Spec.Name
	}
	if !o.lostEveryMachine() {
		o.keepDigest(record)
	}
}

// chooseRevision names the revision in a record, and returns the gates that keep that from being the spec's.
func (o *Observation) chooseRevision(record *Record) []ShutGate {
	if o.lostEveryMachine() {
		record.Admitted = o.Record.Admitted
		return nil
	}
	if o.Spec.Name == o.Admitted.Name {
		if o.admittedInVain() {
			o.fallBack(record)
		}
		return nil
	}

	if shut := o.shutGates(o.kindOfAdmission()); len(shut) > 0 {
		// Once a Machine has joined at a version there is no way back, so a version that is withdrawn goes at once.
		if o.versionWithdrawn() && !o.admittedVersionJoined() {
			o.fallBack(record)
		}
		return about(shut, o.pendingChange())
	}
	if o.specReplacesMachines() && o.needsSlot() {
		// A control plane that cannot move must not sit on a slot, so it takes one only with a step in hand.
		admitted := o.withSpecAdmitted()
		if !advances(admitted.work(true)) {
			return nil
		}
		if shut := admitted.begin(record); shut != nil {
			return about([]ShutGate{*shut}, o.pendingChange())
		}
	}
	record.Admitted = o.Spec.Name
	return nil
}

// admittedInVain is true if the cluster has become a management cluster since the admission, or the first update has failed.
// Going back then keeps repair working.
func (o *Observation) admittedInVain() bool {
	blocked := o.admittedVersionUnstarted() && o.versionRefusal(o.Admitted) != nil
	return blocked || (o.hasFailed(o.Admitted) && o.failedBeforeAnyMachine())
}

func (o *Observation) kindOfAdmission() workKind {
	kind := newRevision
	switch {
	case !o.specReplacesMachines() && len(o.Changes) == 0:
		kind = renaming
	case o.specMayRescue():
		kind = rescue
	}
	return kind | o.expediting(o.Spec) | o.finishingUpgrade(o.Spec)
}

// lostEveryMachine reports whether a cluster that has run has no Machine to show. No gate can then tell what the spec
// would change, so nothing is admitted: the Machines may only be hidden, and would find the spec in force when they came back.
func (o *Observation) lostEveryMachine() bool {
	return len(o.Machines) == 0 && o.Initialized()
}

func (o *Observation) specReplacesMachines() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.MatchesSpec })
}

// ChangesOnlySettings reports whether a pending revision changes something, and yet replaces no Machine.
func (o *Observation) ChangesOnlySettings() bool {
	return len(o.Changes) > 0 && !o.specReplacesMachines()
}

// keepDigest notes the admitted revision's digest, which changes without an admission when a provider converts its template.
func (o *Observation) keepDigest(record *Record) {
	if record.Admitted != o.Record.Admitted {
		record.Digest = ""
	}
	for _, r := range []Revision{o.Fallback, o.Spec, o.Admitted} {
		if r.Name == record.Admitted && r.Digest != "" {
			record.Digest = r.Digest
		}
	}
}

func (o *Observation) fallBack(record *Record) {
	// A revision that could not be stored has no witness, and would be taken for one that was set by hand.
	if o.Fallback.Name != "" && (o.Fallback.Name != o.Spec.Name || o.Spec.Unstorable == "") {
		record.Admitted = o.Fallback.Name
	}
}

// admitsSpec reports whether a record admits the spec's revision anew. The annotation may say so already, if it was
// set by hand, but the revision is in force only once it has been stored.
func (o *Observation) admitsSpec(record Record) bool {
	return record.Admitted == o.Spec.Name && o.Admitted.Name != o.Spec.Name
}

// admittedVersionUnstarted reports whether no Machine has the admitted version, which is judged again until one does.
func (o *Observation) admittedVersionUnstarted() bool {
	return !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.Equals(o.Admitted.Version) })
}

func (o *Observation) admittedVersionJoined() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Node != "" && m.Version.Equals(o.Admitted.Version) })
}

// nextChance returns when time alone may get a pending revision admitted, by a rescue or by giving it a step to take.
func (o *Observation) nextChance(shut []ShutGate) time.Time {
	switch {
	case o.Spec.Name == o.Admitted.Name:
		return time.Time{}
	case len(shut) > 0:
		return o.nextRescue()
	}
	return endOf(o.withSpecAdmitted().work(true))
}

// advances reports whether a step would put a slot to use.
func advances(step Step) bool {
	return beginsReplacement(step) || Does[CreateMachine](step) || (step.Action() != nil && step.Why().Reason == RollingOut)
}

// withSpecAdmitted returns a copy of the Observation as it will be once the spec is admitted and kubeadm-config has followed.
func (o *Observation) withSpecAdmitted() *Observation {
	admitted := *o
	admitted.Admitted, admitted.Machines, admitted.Changes = o.Spec, slices.Clone(o.Machines), nil
	for i := range admitted.Machines {
		admitted.Machines[i].MatchesAdmitted = admitted.Machines[i].MatchesSpec
		admitted.Machines[i].ToAdmitted = admitted.Machines[i].ToSpec
	}
	if o.configNeedsSync() {
		admitted.KubeadmConfig = ConfigSynced
	}
	return &admitted
}
