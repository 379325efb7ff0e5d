package plan

import (
	"cmp"
	"slices"
)

// FromSpec is the source of a revision that is the spec's. Any other source is the index of a Machine built from it.
const FromSpec = -1

// AdmittedSource decides which revision is in force. It reads the spec's name, the Machines, History, the Record,
// the holds and the policies, so it is called once those are known, and its answer gives Admitted.
//
// Anyone who may edit the control plane can write the admitted-revision annotation, if only by applying an old copy.
// So the annotation admits nothing by itself. Keelson stores a revision's Secret as it admits the revision, and
// History, the order of those Secrets, is the witness.
func (o *Observation) AdmittedSource() int {
	if len(o.Machines) == 0 {
		return FromSpec
	}
	newest, named := len(o.Machines)-1, o.Record.Admitted
	stored := slices.Contains(o.History, named)
	switch restored := slices.IndexFunc(o.Machines, isRestored); {
	case restored >= 0 && o.Restoring():
		return o.sourceOf(restored)
	case o.Machines[newest].MatchesSpec && o.Machines[newest].Revision == "":
		// A newest Machine with no revision is upstream's work, and so is any rollout that the Machine is part of.
		return FromSpec
	case named == o.Spec.Name && (o.admittedLast(named) || (!stored && o.ungated())):
		return FromSpec
	case named != o.Spec.Name && !stored && o.builtFrom(named) >= 0:
		// Its Secret is damaged, which holds every rollout until a person has looked.
		return o.builtFrom(named)
	case stored || slices.Contains(o.History, o.Machines[newest].Revision):
		// A revision that the spec has left, and that no Machine has, was never put to use.
		if i := o.lastAdmittedOf(func(Machine) bool { return true }); i >= 0 {
			return o.sourceOf(i)
		}
	}
	return o.sourceOf(newest)
}

// FallbackSource picks the revision to go back to if the admitted version is given up: of those that a Machine has
// at another version, the last to be admitted. The newest Machine decides only if its revision has no Secret.
// If the admitted revision has failed in place, any Machine's will do.
func (o *Observation) FallbackSource() (source int, ok bool) {
	atAnotherVersion := func(m Machine) bool { return !m.Version.Equals(o.Admitted.Version) || o.failedBeforeAnyMachine() }
	for i, m := range slices.Backward(o.Machines) {
		switch {
		case !atAnotherVersion(m):
		case slices.Contains(o.History, m.Revision):
			return o.sourceOf(o.lastAdmittedOf(atAnotherVersion)), true
		default:
			return o.sourceOf(i), true
		}
	}
	return 0, false
}

func (o *Observation) sourceOf(machine int) int {
	if m := o.Machines[machine]; m.Revision == o.Spec.Name || (m.MatchesSpec && m.Revision == "") {
		return FromSpec
	}
	return machine
}

// lastAdmittedOf returns the index of the eligible Machine whose revision comes first in History, or -1.
func (o *Observation) lastAdmittedOf(eligible func(Machine) bool) int {
	for _, name := range o.History {
		for i, m := range slices.Backward(o.Machines) {
			if cmp.Or(m.Revision, m.Recovered) == name && eligible(m) {
				return i
			}
		}
	}
	return -1
}

// builtFrom returns the index of the newest Machine that records a revision, or -1.
func (o *Observation) builtFrom(name string) int {
	for i, m := range slices.Backward(o.Machines) {
		if name != "" && m.Revision == name {
			return i
		}
	}
	return -1
}

func (o *Observation) admittedLast(name string) bool {
	return len(o.History) > 0 && o.History[0] == name
}

func (o *Observation) governed() bool {
	return len(o.Fleet.Policies) > 0 || o.Fleet.Unreadable != "" || len(o.AwaitedPolicies()) > 0
}

// ungated reports whether no hold and no policy applies. A revision then rolls even if its Secret cannot be written.
func (o *Observation) ungated() bool {
	return len(o.Holds) == 0 && !o.governed()
}

// dropForeignReplacement forgets a replacement that came with an admitted-revision which Keelson did not write. Its
// slot was never counted against the budget, and its old start would pass for a stall, which lets a new spec through.
func (o *Observation) dropForeignReplacement() {
	named := o.Record.Admitted
	if named != o.Admitted.Name && !o.admittedLast(named) && o.Record.Replacement.Revision != o.Admitted.Name {
		o.Record.Replacement = Replacement{}
	}
}

// RecordStands reports whether the stored record names the revision in force, with every Machine accounted for.
// Only then may upkeep write down anything that follows from the admitted revision.
func (o *Observation) RecordStands() bool {
	return o.Record.Admitted == o.Admitted.Name && o.Incomparable == "" && !o.recreated() && !o.lostEveryMachine()
}

// Stamp returns the revision that a Machine is to record. It is empty while that cannot be told.
func (o *Observation) Stamp(m Machine) string {
	switch {
	case !m.Complete || m.UpdatingInPlace || !o.RecordStands():
		// A Machine with no revision is the sign of a rollout that upstream began, until that rollout is on record.
		return m.Revision
	case m.MatchesAdmitted && (m.Revision == "" || o.Admitted.Name == o.Spec.Name):
		return o.Admitted.Name
	case m.Revision != "":
		return m.Revision
	case m.MatchesSpec:
		return o.Spec.Name
	case m.Recovered != o.Spec.Name && m.Recovered != o.Admitted.Name:
		return m.Recovered
	}
	// The Machine differs in a way that no revision shows. Under either name it would pass for current.
	return ""
}
