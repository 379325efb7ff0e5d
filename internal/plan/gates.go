package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

// Hold is a gate that is shut: one reason why outdated Machines stay.
type Hold struct {
	// Reason is a reason of the RolloutHeld condition.
	Reason string
	// Pending says what waits. Message says why, and what ends the wait.
	Pending, Message string
	// Until is when the gate may open with no other event. Zero means never.
	Until time.Time
}

// workKind is a kind of work that a gate can stop. Repair and scaling are none: they pass every gate.
type workKind uint8

const (
	// newRevision admits the spec. A rescue does so while a stalled rollout has a failing Machine, and a renaming
	// when the spec changes nothing but the name of a template, and every Machine matches it already.
	newRevision workKind = 1 << iota
	rescue
	renaming
	// replacement starts on the next Machine at the admitted revision. endOfStall removes the Machine that stalled
	// the rollout, which ends that replacement rather than starts another. A renewal is for expiring certificates.
	replacement
	endOfStall
	renewal
	// expedited is added to another kind, for the one revision that a person has declared an emergency.
	expedited

	anyReplacement = replacement | endOfStall | renewal
)

// gates is the one table of what can hold a rollout, in the order in which the causes are reported.
var gates = []struct {
	shut func(*Observation) *Hold
	// passes has the kinds of work that go on while the gate is shut.
	passes workKind
}{
	{func(o *Observation) *Hold { return o.versionHold(o.Spec) }, renaming | anyReplacement},
	{(*Observation).refusedHold, renaming | anyReplacement},
	{(*Observation).manualHold, renaming | renewal},
	{(*Observation).restoreHold, anyReplacement},
	{(*Observation).unbuildableHold, renaming | anyReplacement},
	{(*Observation).unstorableHold, anyReplacement},
	{(*Observation).incomparableHold, 0},
	{(*Observation).unreadableHold, renaming | rescue | endOfStall},
	{(*Observation).awaitedPolicyHold, renaming | renewal},
	{(*Observation).startHold, renaming | rescue | anyReplacement},
	{(*Observation).freezeHold, renaming | rescue | endOfStall | renewal | expedited},
	{(*Observation).windowHold, renaming | rescue | endOfStall | renewal | expedited},
	{(*Observation).promotionHold, renaming | rescue | anyReplacement | expedited},
	{(*Observation).haltHold, renaming | rescue | endOfStall | renewal},
	{(*Observation).snapshotHold, renaming | rescue | anyReplacement},
}

// shutGates returns every gate that stops a kind of work. The budget is the last gate. It is listed here only behind
// another, because a control plane with no step in hand does not wait for a slot: begin asks for one when it has.
func (o *Observation) shutGates(kind workKind) []Hold {
	var shut []Hold
	for _, gate := range gates {
		if gate.passes&kind != 0 {
			continue
		}
		if hold := gate.shut(o); hold != nil {
			shut = append(shut, *hold)
		}
	}
	if len(shut) > 0 && (kind&anyReplacement != 0 || o.specReplacesMachines()) {
		if hold := o.budgetHold(); hold != nil {
			shut = append(shut, *hold)
		}
	}
	return shut
}

// rolloutGates returns what keeps the next replacement at the admitted revision from starting.
func (o *Observation) rolloutGates() []Hold {
	kind := replacement
	switch {
	case o.countDue() == 0, o.rebuilds():
		return nil
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Deleting && o.certificatesExpiring(m) }):
		kind = renewal
	case o.overdue():
		// An owner can ask for the remediation of a Machine that works, and that Machine has stalled nothing.
		victim := o.victim()
		if victim.FailedHealthCheck = false; o.faulty(victim) || o.unready(victim) {
			kind = endOfStall
		}
	}
	shut := o.shutGates(kind | o.hastening(o.Admitted))
	if len(shut) == 0 {
		return nil
	}
	return about(shut, o.pendingRollout())
}

func about(shut []Hold, pending string) []Hold {
	for i := range shut {
		shut[i].Pending = pending
	}
	return shut
}

func (o *Observation) pendingChange() string {
	outdated := howMany(o.Machines, func(m Machine) bool { return !m.MatchesSpec && !m.Deleting })
	text := "Revision " + o.Spec.Name + " would replace " + Count(outdated, "Machine")
	if o.ChangesOnlySettings() {
		text = "Revision " + o.Spec.Name + " would replace no Machine, but change settings"
	}
	if len(o.Changes) > 0 {
		text += " (" + abridge(o.Changes) + ")"
	}
	return text
}

func (o *Observation) pendingRollout() string {
	first, _ := find(o.Machines, o.awaitsReplacement)
	text := Count(o.countDue(), "Machine") + " must still be replaced (" + first.Name + ": " + o.whyDue(first) + ")"
	if o.Spec.Name != o.Admitted.Name {
		text += ", and revision " + o.Spec.Name + " is pending"
	}
	return text
}

func (h *Hold) until() time.Time {
	if h == nil {
		return time.Time{}
	}
	return h.Until
}

// versionHold adds what could not be found out to what the version rules refuse. The webhook accepts a version
// with a warning when the cluster does not answer, but here a late answer must not lift a block.
func (o *Observation) versionHold(revision Revision) *Hold {
	if hold := o.versionRefusal(revision); hold != nil || !o.changesVersion(revision) {
		return hold
	}
	retry := o.Now.Add(5 * time.Second)
	if o.VersionFactsProblem != "" {
		return &Hold{Reason: v1alpha1.VersionSkewReason, Message: o.VersionFactsProblem, Until: retry}
	}
	if doubt := versions.Doubt(versions.MinorOf(revision.Version), o.VersionFacts); doubt != "" {
		return &Hold{Reason: v1alpha1.VersionBlockedReason, Message: doubt, Until: retry}
	}
	return nil
}

func (o *Observation) changesVersion(revision Revision) bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Version.Equals(revision.Version) })
}

func (o *Observation) versionRefusal(revision Revision) *Hold {
	if !o.changesVersion(revision) {
		return nil
	}
	verdict := versions.Judge(revision.Version, o.VersionFacts)
	if verdict.Refusal == versions.None {
		return nil
	}
	reason := v1alpha1.VersionSkewReason
	if verdict.Refusal == versions.Blocked {
		reason = v1alpha1.VersionBlockedReason
	}
	// The facts behind a verdict include workers and the cluster's own API, which are not watched.
	return &Hold{Reason: reason, Message: verdict.Message, Until: o.Now.Add(time.Minute)}
}

// unavailable is a hold for want of an object that is not watched. It is nil if there is no cause.
func (o *Observation) unavailable(cause string) *Hold {
	if cause == "" {
		return nil
	}
	return &Hold{Reason: v1alpha1.RevisionUnavailableReason, Message: cause, Until: o.Now.Add(10 * time.Second)}
}

func (o *Observation) unbuildableHold() *Hold { return o.unavailable(o.Spec.Unbuildable) }

func (o *Observation) incomparableHold() *Hold { return o.unavailable(o.Incomparable) }

// unstorableHold lets a revision that has no Secret through only where AdmittedSource would then honour it.
func (o *Observation) unstorableHold() *Hold {
	if o.ungated() && !slices.Contains(o.History, o.Spec.Name) {
		return nil
	}
	return o.unavailable(o.Spec.Unstorable)
}

func (o *Observation) unreadableHold() *Hold {
	switch {
	case o.Fleet.Unreadable != "":
		return &Hold{Reason: v1alpha1.PolicyUnreadableReason, Message: o.Fleet.Unreadable, Until: o.Now.Add(30 * time.Second)}
	case o.Admitted.Damage != "":
		return &Hold{Reason: v1alpha1.RevisionUnavailableReason, Message: o.Admitted.Damage}
	}
	return nil
}

func (o *Observation) startHold() *Hold {
	if o.specApproved() {
		return nil
	}
	waits := func(start v1alpha1.Start) (policy.Policy, bool) {
		return find(o.Fleet.Policies, func(p policy.Policy) bool { return p.Start == start })
	}
	approval := "the annotation " + v1alpha1.ApprovedRevisionAnnotation + "=" + o.Spec.Name + o.lapsedApproval()
	if p, ok := waits(v1alpha1.StartOnApproval); ok {
		return &Hold{Reason: v1alpha1.AwaitingApprovalReason, Message: "RolloutPolicy " + p.Name + " waits for " + approval}
	}
	// The Machines are the measure, and not the admitted revision, whose version may have been taken back.
	sameVersion := func(m Machine) bool {
		return !m.MatchesSpec && m.Version.Equals(o.Spec.Version) && slices.Equal(m.Version.Build, o.Spec.Version.Build)
	}
	if p, ok := waits(v1alpha1.StartWithVersionChange); ok && (slices.ContainsFunc(o.Machines, sameVersion) || o.ChangesOnlySettings()) {
		return &Hold{Reason: v1alpha1.AwaitingVersionChangeReason, Message: "RolloutPolicy " + p.Name + " waits for the next version change, or for " + approval}
	}
	return nil
}

func (o *Observation) windowHold() *Hold {
	closed, ok := find(o.Fleet.Policies, func(p policy.Policy) bool { return !p.Open(o.Now) })
	if !ok {
		return nil
	}
	hold := &Hold{Reason: v1alpha1.OutsideWindowReason, Until: policy.NextOpenInAll(o.Fleet.Policies, o.Now)}
	hold.Message = fmt.Sprintf("RolloutPolicy %s has no window open; the next chance is at %s", closed.Name, utc(hold.Until))
	if hold.Until.IsZero() {
		hold.Until = closed.NextOpening(o.Now)
		hold.Message = fmt.Sprintf("RolloutPolicy %s has no window open, and the windows of this Cluster's policies do not overlap in the foreseeable future: change one", closed.Name)
	}
	return hold
}

// StopsWorkers reports whether Cluster API, seeing spec.version ahead of a Machine, keeps workers from scaling up.
func (o *Observation) StopsWorkers() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.LT(o.Spec.Version) })
}
