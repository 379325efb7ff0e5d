package plan

import (
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// ShutGate is one reason why outdated Machines stay.
type ShutGate struct {
	// Reason is a reason of the RolloutHeld condition.
	Reason string
	// Pending says what waits. Message says why, and what ends the wait.
	Pending, Message string
	// Until is when the gate may open with no other event. Zero means never.
	Until time.Time
}

// Gate is all that is true of one thing that can keep a rollout from starting.
type Gate struct {
	// Reasons are those that it can be shut for.
	Reasons []string
	Opens   Opener
	// Queues is true if a control plane stands in the queue for a slot while this is the first gate that is shut.
	Queues bool
	// Unseen is true if a preview lacks the facts to tell whether it is shut.
	Unseen bool
	// Command, if set, is the verb of kubectl keelson that opens it, and Flags are what that verb needs.
	Command, Flags string

	// check returns nil while the gate is open. The gates that have none are asked at a place of their own.
	check func(*Observation) *ShutGate
	// passes has the kinds of work that go on while it is shut.
	passes workKind
	// keep, if set, fills in the gate's part of the record.
	keep func(*Observation, *pass)
}

// Opener is what a shut gate waits for. The later ones are the longer waits.
type Opener int

// The values of Opener.
const (
	OpensByItself Opener = iota
	OpensWithSlot
	// OpensInTime also covers a wait for other clusters.
	OpensInTime
	OpensByPerson
)

// workKind is a kind of work that a gate can stop. Repair and scaling are none: they pass every gate.
type workKind uint16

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
	// finishing is added for the rest of an upgrade that has begun, and ofWorkers where the work is on MachineDeployments.
	finishing
	ofWorkers
	// withoutSnapshot is added where the emergency's approval says so, and firstStart on a cluster that has never worked.
	withoutSnapshot
	firstStart

	anyAdmission   = newRevision | rescue | renaming
	anyReplacement = replacement | endOfStall | renewal
	urgent         = rescue | endOfStall | renewal
)

// gates is the one table of what can hold a rollout, in the order in which the causes are reported.
var gates = []Gate{
	{Reasons: []string{v1alpha1.VersionSkewReason, v1alpha1.VersionBlockedReason}, Opens: OpensByPerson, Unseen: true,
		check: (*Observation).specVersionGate, passes: renaming | anyReplacement | ofWorkers, keep: (*Observation).keepEtcdVersion},
	{Reasons: []string{v1alpha1.ConfigurationRefusedReason}, Opens: OpensByPerson, Unseen: true,
		check: (*Observation).refusedGate, passes: renaming | anyReplacement | ofWorkers},
	{Reasons: []string{v1alpha1.UpdateFailedReason}, Opens: OpensByPerson, Command: "approve",
		check: (*Observation).specFailedGate, passes: renaming | anyReplacement},
	{Reasons: []string{v1alpha1.UpdateFailedReason}, Opens: OpensByPerson, Command: "approve",
		check: (*Observation).admittedFailedGate, passes: anyAdmission | renewal},
	{Reasons: []string{v1alpha1.ManualHoldReason}, Opens: OpensByPerson, Command: "resume",
		check: (*Observation).holdGate, passes: renaming | renewal},
	{Reasons: []string{v1alpha1.RestoringReason}, Opens: OpensByItself,
		check: (*Observation).restoreGate, passes: anyReplacement},
	{Reasons: []string{v1alpha1.RevisionUnavailableReason}, Opens: OpensByPerson,
		check: (*Observation).unbuildableGate, passes: renaming | anyReplacement | ofWorkers},
	{Reasons: []string{v1alpha1.RevisionUnavailableReason}, Opens: OpensByPerson,
		check: (*Observation).unstorableGate, passes: anyReplacement | ofWorkers},
	{Reasons: []string{v1alpha1.RevisionUnavailableReason}, Opens: OpensByPerson,
		check: (*Observation).incomparableGate, passes: ofWorkers},
	{Reasons: []string{v1alpha1.PolicyUnreadableReason, v1alpha1.RevisionUnavailableReason}, Opens: OpensByPerson,
		check: (*Observation).unreadableGate, passes: renaming | rescue | endOfStall | firstStart},
	{Reasons: []string{v1alpha1.AwaitingPolicyReason}, Opens: OpensByPerson, Command: "approve", Flags: " --now --reason REASON",
		check: (*Observation).awaitedPolicyGate, passes: renaming | renewal, keep: (*Observation).keepPolicies},
	{Reasons: []string{v1alpha1.AwaitingApprovalReason, v1alpha1.AwaitingVersionChangeReason}, Opens: OpensByPerson, Command: "approve",
		check: (*Observation).startGate, passes: renaming | rescue | anyReplacement | firstStart, keep: (*Observation).keepApprovals},
	{Reasons: []string{v1alpha1.NeedsReplacementReason}, Opens: OpensByPerson, Command: "approve",
		check: (*Observation).specNeedsReplacementGate, passes: renaming | rescue | anyReplacement | ofWorkers | firstStart},
	{Reasons: []string{v1alpha1.NeedsReplacementReason}, Opens: OpensByPerson, Command: "approve",
		check: (*Observation).needsReplacementGate, passes: anyAdmission | urgent | ofWorkers | firstStart},
	{Reasons: []string{v1alpha1.FrozenReason}, Opens: OpensInTime, Queues: true,
		check: (*Observation).freezeGate, passes: renaming | urgent | expedited | firstStart},
	{Reasons: []string{v1alpha1.OutsideWindowReason}, Opens: OpensInTime, Queues: true,
		check: (*Observation).windowGate, passes: renaming | urgent | expedited | finishing | firstStart},
	{Reasons: []string{v1alpha1.AwaitingPromotionReason}, Opens: OpensInTime,
		check: (*Observation).promotionGate, passes: renaming | rescue | anyReplacement | expedited | firstStart,
		keep: (*Observation).keepStageClocks},
	{Reasons: []string{v1alpha1.FleetHaltedReason}, Opens: OpensInTime, Queues: true,
		check: (*Observation).haltGate, passes: renaming | urgent | firstStart},
	{Reasons: []string{v1alpha1.AwaitingSnapshotReason}, Opens: OpensByItself,
		check: (*Observation).snapshotGate, passes: renaming | rescue | anyReplacement | ofWorkers | withoutSnapshot},
	{Reasons: []string{v1alpha1.FleetBudgetReason}, Opens: OpensWithSlot, Queues: true, passes: renaming},
}

// GateOf returns the gate that is shut for a reason. One that is not in the table waits for a person.
func GateOf(reason string) Gate {
	if gate, ok := find(gates, func(gate Gate) bool { return slices.Contains(gate.Reasons, reason) }); ok {
		return gate
	}
	return Gate{Opens: OpensByPerson}
}

// shutGates returns every gate that stops a kind of work. The budget is the last gate. It is listed here only behind
// another, because a control plane with no step in hand does not wait for a slot: begin asks for one when it has.
func (o *Observation) shutGates(kind workKind) (all []ShutGate) {
	add := func(shut *ShutGate) {
		if shut != nil {
			all = append(all, *shut)
		}
	}
	if o.neverWorked() {
		kind |= firstStart
	}
	for _, gate := range gates {
		if gate.check != nil && gate.passes&kind == 0 {
			add(gate.check(o))
		}
	}
	if len(all) > 0 && (kind&(anyReplacement|ofWorkers) != 0 || o.specReplacesMachines()) {
		add(o.budgetGate())
	}
	return all
}

// stepThroughGates picks the step towards the admitted revision that the gates allow, and says which of them are shut.
func (o *Observation) stepThroughGates(p *pass) Step {
	record := &p.Record
	// While one revision is giving way to another, the step is still for the old one, and so must start nothing.
	switching := o.admitsSpec(*record) || (record.Admitted != o.Admitted.Name && record.Admitted != o.Record.Admitted)

	p.rolloutGates = o.rolloutGates()
	step := o.work(len(p.rolloutGates) == 0)
	if beginsReplacement(step) && !switching && !o.rebuilds() {
		if shut := o.begin(record); shut != nil {
			p.rolloutGates = about([]ShutGate{*shut}, o.pendingRollout())
			step = o.work(false)
		}
	}
	if !switching {
		step = o.guardCreation(step, record)
	}
	p.settled = step.Why().Reason == Settled
	p.atRest = p.settled && record.Admitted == o.Admitted.Name && record.Replacement == o.Record.Replacement && !p.workersRoll
	o.listGates(p)

	// A control plane with nothing to do says what keeps it from having something.
	switch {
	case p.settled && p.Held != nil && step.Action() == nil:
		return wait(Reason(p.Held.Reason), "%s", p.Held.Message)
	case p.settled && p.awaitsAdmission != nil:
		return p.awaitsAdmission
	}
	return step
}

// listGates gives the Decision each shut gate once, and with that whether Machines are being replaced.
func (o *Observation) listGates(p *pass) {
	p.Gates = slices.Concat(p.rolloutGates, filter(p.admissionGates, func(gate ShutGate) bool {
		return !slices.ContainsFunc(p.rolloutGates, func(listed ShutGate) bool { return listed.Reason == gate.Reason })
	}))
	underWay := len(o.Machines) > o.Replicas || slices.ContainsFunc(o.Machines, isDeleting)
	p.Rolling = o.holdsSlot() || p.workersRoll || slices.ContainsFunc(o.Machines, func(m Machine) bool {
		return (len(p.Gates) == 0 && !m.MatchesSpec) || m.UpdatingInPlace || (o.isDue(m) && (len(p.rolloutGates) == 0 || underWay))
	})
	if shut := o.renewalGate(); shut != nil && !p.Rolling {
		p.Gates = append(p.Gates, *shut)
	}
	p.Held = firstOf(p.Gates)
}

// keepGates fills in the gates' parts of the record, and wakes the loop when time alone may open one.
func (o *Observation) keepGates(p *pass) {
	for _, gate := range gates {
		if gate.keep != nil {
			gate.keep(o, p)
		}
	}
	o.keepQueuePlace(p)
	p.Until = o.earliest(p.Until, o.nextChance(p.admissionGates))
	if p.Held != nil {
		p.Until = o.earliest(p.Until, p.Held.Until)
	}
	if p.awaitsAdmission != nil {
		p.Until = o.earliest(p.Until, p.awaitsAdmission.Until)
	}
}

// rolloutGates returns what keeps the next replacement at the admitted revision from starting.
func (o *Observation) rolloutGates() []ShutGate {
	kind := replacement
	switch {
	case o.countDue() == 0, o.rebuilds():
		return nil
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Deleting && o.certificatesExpiring(m) }):
		kind = renewal
	case o.overdue():
		// An owner can ask for the remediation of a Machine that works, and that Machine has stalled nothing.
		victim := o.victim()
		victim.FailedHealthCheck = false
		if o.faulty(victim) || o.unready(victim) {
			kind = endOfStall
		}
	}
	shut := o.shutGates(kind | o.expediting(o.Admitted) | o.finishingUpgrade(o.Admitted))
	if len(shut) == 0 {
		return nil
	}
	return about(shut, o.pendingRollout())
}

func about(shut []ShutGate, pending string) []ShutGate {
	for i := range shut {
		shut[i].Pending = pending
	}
	return shut
}

func (o *Observation) pendingChange() string {
	outdated := howMany(o.Machines, func(m Machine) bool { return !m.MatchesSpec && !m.Deleting })
	text := "Revision " + o.Spec.Name + " would replace " + Count(outdated, "Machine")
	switch {
	case o.ChangesOnlySettings():
		text = "Revision " + o.Spec.Name + " would replace no Machine, but change settings"
	case o.SpecGoesInPlace():
		text = "Revision " + o.Spec.Name + " would update " + Count(outdated, "Machine") + " in place"
	}
	if len(o.Changes) > 0 {
		text += " (" + abridge(o.Changes) + ")"
	}
	return text
}

func (o *Observation) pendingRollout() string {
	first, _ := find(o.Machines, o.awaitsReplacement)
	how := "replaced or updated in place"
	switch howMany(o.Machines, func(m Machine) bool { return o.awaitsReplacement(m) && o.couldUpdate(m) }) {
	case 0:
		how = "replaced"
	case howMany(o.Machines, o.awaitsReplacement):
		how = "updated in place"
	}
	text := Count(o.countDue(), "Machine") + " must still be " + how + " (" + first.Name + ": " + o.whyDue(first) + ")"
	if o.Spec.Name != o.Admitted.Name {
		text += ", and revision " + o.Spec.Name + " is pending"
	}
	return text
}

// Gates returns the table of gates, for the manual.
func Gates() []Gate { return slices.Clone(gates) }

// Passes says whether each of these goes on while a gate is shut: the next Machine, a renewal, a rescue, an expedited revision,
// an upgrade that has begun, and a change of workers.
func (g Gate) Passes() (passes []bool) {
	for _, kind := range []workKind{replacement, renewal, rescue, expedited, replacement | finishing, ofWorkers} {
		passes = append(passes, g.passes&kind != 0)
	}
	return passes
}
