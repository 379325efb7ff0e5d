package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Next decides what to do about a control plane now. It is the only entry to the planner's rules, and is pure:
// the same Observation always gives the same Decision.
//
// The caller has these duties, on which the invariants of docs/safety.md rest:
//
//  1. If the Step or Skips changes something, observe again past every cache, ask again, and act only on the second answer.
//     That second reading must list the peers with a slot or a claim after it has read the control plane, if the Record has a Claim.
//  2. If the Step has NeedsSuccessor, rehearse a create. On failure, set Admitted.Unbuildable and ask again.
//  3. If the Decision has Admits, store the Record's admitted revision first. If that is the spec's and the write fails,
//     set Spec.Unstorable and ask again. Store a revision at no other time, unless RecordStands.
//  4. Take that one Step, and write a Record only if the control plane has not changed since it was read.
//  5. Ask again after a change, when anything observed changes, at Until, and now and then if Poll is set.
//
// The caller may crash at any point, and need remember nothing.
func Next(observed Observation) Decision {
	o, stored := &observed, observed.Record
	d := Decision{Record: o.Record, Initialized: o.initReport(), Machines: o.Verdicts()}
	// A claim stands only while each pass asks for it again.
	d.Record.Claim = false

	var step *Step
	if o.Deleting {
		step = o.guardCreation(o.teardown(), &d.Record)
	} else if step = o.restore(&d); step != nil {
		d.Outage = o.outage()
	} else if step = o.prerequisite(); step == nil {
		step = o.steer(&d)
		d.Admits = d.Record.Admitted != stored.Admitted || o.admitsSpec(d.Record)
		o.followRebuild(&d, step)
	}
	// A request that waits to begin does so for a time, or for an answer from the cluster.
	step.Poll = step.Poll || slices.ContainsFunc(d.Restores, func(r RestoreReport) bool { return r.Phase == v1alpha1.RestoreChecking })
	d.Step = *step
	// The status can be lost, so it says that the cluster is initialized only once the record does.
	if d.Initialized == InitDone && o.Past.Reported != InitDone && d.Record.Origin.Initialized && !stored.Origin.Initialized {
		d.Initialized = InitPending
	}

	switch {
	case d.Record != stored || d.Admits:
		d.Step = Step{Action: UpdateRecord, Reason: Bookkeeping, Message: "Recording progress", Until: step.Until}
		if d.Record.Admitted != stored.Admitted {
			d.Reason, d.Message = RevisionAdmitted, "Machines are now built from revision "+d.Record.Admitted
		}
	case d.Action == DiscardMachine:
		d.Record.NextMachine = NextMachine{}
	}
	return d
}

// prerequisite returns the step that must come before the planner can judge the Machines at all, or nil.
func (o *Observation) prerequisite() *Step {
	if step := o.createCertificates(); step != nil {
		return step
	}
	if o.Unmanageable != "" {
		return poll(WaitingForCluster, "%s", o.Unmanageable)
	}
	return o.awaitRestoredMachines()
}

// steer admits a revision, picks the step towards it, and fills in the rest of the Decision.
func (o *Observation) steer(d *Decision) *Step {
	o.dropForeignReplacement()
	record := &d.Record
	record.Origin, record.Admitted, record.Replacement = o.origin(), o.Admitted.Name, o.Record.Replacement
	changeGates, awaitsSkips := o.admitAfterSkips(d)
	// The step below is for the revision that is about to give way, so it must start nothing.
	switching := o.admitsSpec(*record) || (record.Admitted != o.Admitted.Name && record.Admitted != o.Record.Admitted)

	rolloutGates := o.rolloutGates()
	step := o.work(len(rolloutGates) == 0)
	if step.begins && !switching && !o.rebuilds() {
		if hold := o.begin(record); hold != nil {
			rolloutGates, step = about([]Hold{*hold}, o.pendingRollout()), o.work(false)
		}
	}
	if !switching {
		step = o.guardCreation(step, record)
	}

	d.Gates = slices.Concat(rolloutGates, slices.DeleteFunc(slices.Clone(changeGates), func(gate Hold) bool {
		return slices.ContainsFunc(rolloutGates, func(listed Hold) bool { return listed.Reason == gate.Reason })
	}))
	d.Rolling = o.rolling(len(d.Gates) > 0, len(rolloutGates) > 0)
	o.tidy(record, step, firstOf(d.Gates))
	if !o.lostEveryMachine() {
		o.keepDigest(record)
		o.keepApprovals(record)
	}
	o.keepPolicies(record)
	o.keepEtcdVersion(record)
	o.keepStop(record, step)
	o.keepDefragmentation(record, step)
	o.askForUpgradeSnapshot(d, changeGates)
	o.keepStageClocks(d)
	if hold := o.renewalHold(); hold != nil && !d.Rolling {
		d.Gates = append(d.Gates, *hold)
	}
	if d.Held = firstOf(d.Gates); d.Held != nil && step.Action == Wait && step.Reason == Settled {
		step = wait(Reason(d.Held.Reason), "%s", d.Held.Message)
	}

	if awaitsSkips != nil && step.Reason == Settled {
		step = awaitsSkips
	}

	d.Secrets = o.secretWork(step, d.Gates)
	_, d.Deferred = o.remediation()
	d.Stalled, d.Outage = o.stall(step), o.outage()
	return step.until(o.earliest(step.Until, d.Held.until(), d.Deferred.until(), o.deadline(), o.stopDeadline(), o.SnapshotHealth().Until,
		o.nextSpaceCheck(), o.nextDue(), o.nextChance(changeGates), o.arrivalEnds()))
}

func (o *Observation) rolling(anyHeld, rolloutHeld bool) bool {
	underWay := len(o.Machines) > o.Replicas || slices.ContainsFunc(o.Machines, isDeleting)
	return o.holdsSlot() || slices.ContainsFunc(o.Machines, func(m Machine) bool {
		return (!anyHeld && !m.MatchesSpec) || (o.isDue(m) && (!rolloutHeld || underWay))
	})
}

// operations are asked in this order, and the first that has a step gets it. Repair comes before change, and
// waits for any deletion that can finish. No gate stops any of these. Resizing comes last, and always has a step.
func (o *Observation) operations() [5]func() *Step {
	return [...]func() *Step{o.recoverSpace, o.removeStrayMember, o.remediate, o.finishDeletion, o.syncConfig}
}

// work picks the next step towards the admitted revision. Unless mayReplace is set, it starts no replacement.
func (o *Observation) work(mayReplace bool) *Step {
	switch {
	case !o.Initialized():
		return o.initialize()
	case len(o.Machines) == 0:
		return wait(NoMachinesLeft, "The cluster was initialized and has no control-plane Machine left to join: restore it with kubectl keelson restore, or delete it")
	case !o.Reachable:
		return poll(WaitingForConnection, "Waiting for the cluster's API server to answer")
	case !o.ExternalEtcd && !o.Etcd.Known:
		return poll(WaitingForEtcd, "Waiting for a quorum of etcd to list its members")
	}
	for _, operation := range o.operations() {
		if step := operation(); step != nil {
			return step
		}
	}
	return o.resize(mayReplace)
}

// tidy brings the rest of the record in line with the step that was chosen.
func (o *Observation) tidy(record *Record, step *Step, held *Hold) {
	record.Pending = ""
	if record.Admitted != o.Spec.Name {
		record.Pending = o.Spec.Name
	}

	atRest := step.Reason == Settled && record.Admitted == o.Admitted.Name && record.Replacement == o.Record.Replacement
	if atRest || !o.governed() {
		record.Replacement = Replacement{}
	}

	switch {
	case (held.queues() || record.Claim) && record.WaitingSince.IsZero():
		record.WaitingSince = o.second()
	case held == nil && (record.Replacement != Replacement{} || (record.Pending == "" && o.countDue() == 0)):
		record.WaitingSince = time.Time{}
	}

	// A remediation is over once its replacement exists, or when none is needed.
	if atRest || slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Replaces == record.Remediation }) {
		record.Remediation = Remediation{}
	}
	// The try is stored before the delete, so that a crash between the two cannot reset the retry count.
	if step.Action == DeleteMachine {
		record.Remediation = *cmp.Or(step.remediation, &record.Remediation)
	}
}

// earliest returns the first of the times that is still ahead, or zero.
func (o *Observation) earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if t.After(o.Now) && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
