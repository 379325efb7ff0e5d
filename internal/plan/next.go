package plan

import (
	"slices"
	"time"
)

// Next decides what to do about a control plane now. It is the only entry to the planner's rules, and is pure:
// the same Observation always gives the same Decision.
//
// The caller has these duties, on which the invariants of docs/contributing/safety.md rest:
//
//  1. If the Step or the work beside it changes something, observe again past every cache, ask again, and act only on the second answer.
//     That second reading must list the peers with a slot or a claim after it has read the control plane, if the Record has a Claim.
//  2. If a DeleteMachine has NeedsSuccessor, rehearse a create. On failure, set Admitted.Unbuildable and ask again.
//  3. If the Decision has Admits, store the Record's admitted revision first. If that is the spec's and the write fails,
//     set Spec.Unstorable and ask again. Store a revision at no other time, unless RecordStands.
//  4. Take that one Step, and write a Record only if the control plane has not changed since it was read.
//  5. Ask again after a change, when anything observed changes, at Until, and now and then if Poll is set.
//
// The caller may crash at any point, and need remember nothing.
func Next(observed Observation) Decision {
	o, stored := &observed, observed.Record
	p := &pass{Decision: Decision{Record: stored, Machines: o.Verdicts()}}
	// A claim stands only while each pass asks for it again.
	p.Record.Claim = false

	if step := firstStep(takeovers(o, p)); step != nil {
		p.take(step)
	} else {
		o.admit(p)
		o.admitWorkers(p)
		p.take(o.stepThroughGates(p))
		for _, operation := range slices.Concat(takeovers(o, p), operations(o, false)) {
			operation.keep(p)
			p.Until = o.earliest(p.Until, operation.nextTime(p))
		}
		o.keepGates(p)
		o.tendWorkers(p)
		o.withdraw(p)
	}
	restore{base{o}, p}.beside()
	p.Initialized = o.initReport(stored, p.Record)
	p.recordFirst(stored)
	return p.Decision
}

// takeovers are asked first, in this order. One that has a step has the whole pass, and nothing is admitted meanwhile.
func takeovers(o *Observation, p *pass) []operation {
	b := base{o}
	return []operation{teardown{b, p}, rehearsal{b, p}, restore{b, p}, authorities{b}, arrival{b}}
}

// operations work towards the admitted revision. The first that has a step gets it, and the last always has one. Repair comes
// before change, and passes every gate. Unless mayReplace is set, no replacement starts.
func operations(o *Observation, mayReplace bool) []operation {
	b := base{o}
	return []operation{
		initialization{b},
		contact{b},
		updating{b},
		space{b},
		strayMember{b},
		remediation{b},
		deletion{b},
		stopping{b},
		updateOutcome{b, mayReplace},
		kubeadmConfig{b},
		resizing{b, mayReplace},
		defragmentation{b},
		snapshots{b},
		secrets{b},
		addons{b},
	}
}

// operation is one kind of work. It embeds base, and writes the methods that it needs.
type operation interface {
	// step returns what the operation wants now, or nil. It is asked only if every operation before it wants nothing.
	step() Step
	// keep fills in the operation's part of the record and of the Decision, whichever operation's step was chosen.
	keep(p *pass)
	// nextTime returns when time alone may change its answer. Zero, or a time that has passed, is never.
	nextTime(p *pass) time.Time
}

// base is an operation that wants nothing and keeps nothing.
type base struct{ *Observation }

func (base) step() Step               { return nil }
func (base) keep(*pass)               {}
func (base) nextTime(*pass) time.Time { return time.Time{} }

func firstStep(operations []operation) Step {
	for _, operation := range operations {
		if step := operation.step(); step != nil {
			return step
		}
	}
	return nil
}

// work returns the next step towards the admitted revision.
func (o *Observation) work(mayReplace bool) Step {
	return firstStep(operations(o, mayReplace))
}

// pass is a Decision in the making.
type pass struct {
	Decision
	// admissionGates keep the spec's revision from being admitted, and rolloutGates keep a replacement from starting.
	admissionGates, rolloutGates []ShutGate
	// awaitsAdmission is set while no gate, but the workers' skips or the topology, keeps a change from being admitted.
	awaitsAdmission *Wait
	// workersRoll is true while workers keep the slot.
	workersRoll bool
	// settled is true if no operation has anything left to do, and atRest if no revision or replacement is about to give one any.
	settled, atRest bool
	// holdReason, if set, is a hold to put on the control plane in the same write as the record.
	holdReason string
}

func (p *pass) take(step Step) {
	p.Step = step
	if blocked, waits := step.(*Wait); waits {
		p.Until = blocked.Until
		p.Poll = p.Poll || blocked.Poll
	}
}

// UpdateRecord stores a record. It also puts the control plane on hold, if it has a HoldReason.
type UpdateRecord struct {
	Record     Record
	HoldReason string
}

func (a UpdateRecord) assume(o *Observation) {
	o.assumeAdmitted(a.Record.Admitted)
	o.Record = a.Record
}

// recordFirst puts the step off until the record is stored, since the step may rely on it.
func (p *pass) recordFirst(stored Record) {
	switch update := (UpdateRecord{p.Record, p.holdReason}); {
	case p.Record.Admitted != stored.Admitted:
		p.Step = do(update, RevisionAdmitted, "Machines are now built from revision %s", p.Record.Admitted)
	case p.Record != stored || p.Admits:
		p.Step = do(update, Bookkeeping, "Recording progress")
	}
}
