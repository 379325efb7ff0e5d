package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/policy"
)

// admitWorkers takes the workers' change through the gates, once the control plane has none of its own.
func (o *Observation) admitWorkers(p *pass) {
	if o.Deployments.Problem != "" {
		p.workersRoll = o.workersHoldSlot()
		return
	}
	p.Record.WorkersArrived = Since{}
	if !o.workersHoldSlot() {
		p.Record.MovedWorkers = ""
	}
	for _, d := range o.Deployments.All {
		switch {
		case !o.GatesWorkers():
			p.Workers.release(d, Release{})
		// What it has when a policy comes is what runs, and a template that replaces no Machine has nothing to wait for.
		case !d.isGated() || d.ReplacedByHand || (d.Outdated == 0 && !d.LeftToOwner && d.RestartsAt.IsZero()):
			p.Workers.release(d, Release{Template: d.Template})
		default:
			p.Until = o.earliest(p.Until, d.RestartsAt)
		}
	}
	if !o.GatesWorkers() {
		return
	}
	waiting := filter(o.Deployments.All, Deployment.waits)
	if len(waiting) > 0 {
		p.Record.WorkersArrived = o.asWorkers(waiting).arrival()
	}
	busy := o.countDue() > 0 || p.Record.Admitted != o.Admitted.Name || len(o.Machines) > o.Replicas ||
		slices.ContainsFunc(o.Machines, isDeleting)
	o.continueWorkers(p, busy)
	if len(waiting) > 0 && !busy && o.RecordStands() {
		o.startWorkers(p, waiting)
	}
}

// nextWorkers returns the waiting MachineDeployments whose turn it is, and what kind of work their change is.
func (o *Observation) nextWorkers(waiting []Deployment) (next []Deployment, kind workKind) {
	// The rest of an upgrade that has passed the gates waits for no further revision of the control plane.
	if raised := filter(waiting, o.raisedByTopology); len(raised) > 0 {
		return raised, replacement
	}
	next = filter(waiting, o.canBeBuilt)
	if o.Spec.Name != o.Admitted.Name {
		// The control plane goes first, but not before workers that cannot be repaired until they have its minor.
		next = filter(next, o.isAMinorBehind)
	}
	if behind := filter(next, o.finishesUpgrade); len(behind) > 0 {
		next = behind
	}
	switch {
	case o.mayRescueWorkers(next):
		return next, rescue
	case o.Record.Replacement.Revision == o.nameOfSlot(next):
		// The slot is the record that this change has been admitted.
		return next, replacement
	}
	return next, newRevision
}

// canBeBuilt reports whether Cluster API would make workers at a template's version. A rollout that it would not never ends.
func (o *Observation) canBeBuilt(d Deployment) bool {
	fits := o.fitsRunningVersion(MachineSet{Version: d.Version, Kubeadm: d.Kubeadm})
	return d.Version.LTE(o.Admitted.Version) && (fits || d.SkipsChecks || d.Version.Major == 0)
}

func (o *Observation) isAMinorBehind(d Deployment) bool {
	return d.upgrades() && d.Runs.Minor < o.Admitted.Version.Minor
}

// raisedByTopology reports whether a MachineDeployment follows its control plane to a version that none of its workers has yet.
// A change that comes once they are on their way is another change.
func (o *Observation) raisedByTopology(d Deployment) bool {
	begun := func(set MachineSet) bool {
		return set.Deployment == d.Name && set.Replicas > 0 && set.Version.Equals(d.Version)
	}
	return d.FromTopology && d.upgrades() && d.Version.LTE(o.Admitted.Version) && !slices.ContainsFunc(o.MachineSets.Sets, begun)
}

// kindOfUpgrade returns the kinds of work to add for a MachineDeployment that completes the control plane's upgrade.
func (o *Observation) kindOfUpgrade(d Deployment) workKind {
	switch {
	case !d.upgrades():
	case d.FromTopology && (d.rolls() || o.raisedByTopology(d)) && o.expedited().names(o.Admitted):
		// The approval could not name this template, which the topology wrote only once the control plane was done.
		return finishing | expedited
	case d.FromTopology || o.isAMinorBehind(d):
		// Until its workers have the control plane's minor, none of them can be repaired.
		return finishing
	}
	return 0
}

// nameOfSlot keeps a slot that was taken for some of the MachineDeployments from admitting the others.
func (o *Observation) nameOfSlot(next []Deployment) string {
	switch {
	case slices.ContainsFunc(next, o.raisedByTopology):
		return o.WorkerChange() + "-upgrade"
	case slices.ContainsFunc(next, o.finishesUpgrade):
		return o.WorkerChange() + "-behind"
	}
	return o.WorkerChange()
}

func (o *Observation) finishesUpgrade(d Deployment) bool { return o.kindOfUpgrade(d) != 0 }

func (p *pass) noteMoved(deployments []Deployment) {
	names := p.Record.MovedWorkers.all()
	for _, d := range deployments {
		names = append(names, d.Name)
	}
	p.Record.MovedWorkers = namesOf(names)
}

// failsInRollout reports whether a MachineDeployment lacks workers, and the change that has the slot may be the cause.
func (o *Observation) failsInRollout(d Deployment) bool {
	return d.Unavailable > 0 && (d.rolls() || slices.Contains(o.Record.MovedWorkers.all(), d.Name))
}

func (o *Observation) workersStall() bool {
	return o.workersHoldSlot() && o.overdue() && slices.ContainsFunc(o.Deployments.All, o.failsInRollout)
}

// mayRescueWorkers reports whether a stall lets a change past the policies, which it does only where workers are seen to fail.
func (o *Observation) mayRescueWorkers(changed []Deployment) bool {
	return o.workersStall() && !o.restrictsWorkers() && howMany(changed, o.failsInRollout) == len(changed)
}

// shutForWorkers returns the gates that are shut for a kind of work on some MachineDeployments.
func (o *Observation) shutForWorkers(deployments []Deployment, kind workKind, verb string) []ShutGate {
	w, outdated, upgrade := o.asWorkers(deployments), 0, finishing|expedited
	for _, d := range deployments {
		outdated += d.Outdated
		upgrade &= o.kindOfUpgrade(d)
	}
	shut := w.shutGates(kind | upgrade | ofWorkers | w.expediting(w.Spec))
	what := fmt.Sprintf("Change %s %s %s of MachineDeployment %s", w.Spec.Name, verb, Count(outdated, "worker"), listOf(deployments))
	return about(shut, what)
}

// startWorkers puts the slot on record in one pass, and releases the templates in the next.
func (o *Observation) startWorkers(p *pass, waiting []Deployment) {
	next, kind := o.nextWorkers(waiting)
	if len(next) == 0 && o.Spec.Name != o.Admitted.Name {
		return
	}
	shut, blocked := o.shutForWorkers(next, kind, "would replace"), o.awaitTurnOfWorkers(next, kind)
	switch {
	case len(next) == 0:
		const format = "MachineDeployment %s waits, since Cluster API makes no worker of its version while the control plane runs v%s: " +
			"give both the same version. If you have turned that check off elsewhere, annotate the MachineDeployment to skip it too"
		shut, p.awaitsAdmission = nil, wait(WaitingForMachineSets, format, listOf(waiting), o.Admitted.Version)
	case len(shut) > 0:
	case blocked != nil:
		p.awaitsAdmission = blocked
	default:
		if shut = o.takeSlotForWorkers(p, o.nameOfSlot(next)); len(shut) == 0 {
			o.releaseOnceRecorded(p, next)
			return
		}
	}
	p.admissionGates = slices.Concat(shut, p.admissionGates)
	p.Record.Pending = cmp.Or(p.Record.Pending, o.WorkerChange())
}

func (o *Observation) releaseOnceRecorded(p *pass, next []Deployment) {
	p.noteMoved(next)
	if o.Record.Replacement.Revision != o.nameOfSlot(next) {
		return
	}
	for _, d := range next {
		p.Workers.release(d, Release{Template: d.Template})
	}
}

// awaitTurnOfWorkers returns what a change that no gate holds has yet to wait for, or nil.
func (o *Observation) awaitTurnOfWorkers(next []Deployment, kind workKind) *Wait {
	// A cluster that cannot move must not sit on a slot, and the control plane's last replacement keeps its deadline until it is over.
	if o.work(false).Why().Reason != Settled {
		return wait(WaitingForMachineSets, "MachineDeployment %s waits for the control plane to be at rest", listOf(next))
	}
	if kind == replacement {
		return nil
	}
	w := o.asWorkers(next)
	return w.awaitTopologyAtRest(kind | ofWorkers | w.expediting(w.Spec))
}

// takeSlotForWorkers returns the budget's gate while there is none. A slot counts in every policy, so it needs room in each.
func (o *Observation) takeSlotForWorkers(p *pass, name string) []ShutGate {
	if shut := o.claimSlot(&p.Record); shut != nil {
		return about([]ShutGate{*shut}, "Change "+o.WorkerChange()+" would replace workers")
	}
	// Each worker that is replaced starts the clock anew. Without a deadline there is no clock, and no need for that write.
	last, slot := o.Record.Replacement, Replacement{Started: o.second(), Revision: name}
	if slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.ProgressDeadline > 0 }) {
		for _, d := range filter(o.Deployments.All, func(d Deployment) bool { return d.waits() || d.rolls() }) {
			slot.Due += d.Outdated
		}
	}
	// A stall clears when a worker has been replaced, not when a fix is merely tried.
	sameChange := last.Revision == name
	if (sameChange && slot.Due >= last.Due) || (!sameChange && o.workersStall()) {
		slot.Started = last.Started
	}
	p.Record.Replacement, p.workersRoll = slot, true
	return nil
}

// continueWorkers stops the MachineDeployments that roll while a gate is shut, and keeps the slot for them while none is.
func (o *Observation) continueWorkers(p *pass, controlPlaneBusy bool) {
	rolling := filter(o.Deployments.All, Deployment.rolls)
	p.noteMoved(rolling)
	// The slot goes only once the rollouts are seen to have stopped. One that has stalled keeps it, and so halts the fleet.
	moves := slices.ContainsFunc(rolling, func(d Deployment) bool { return !d.Release.Stopped })
	p.workersRoll = o.holdsSlot() && (moves || o.workersStall() || (!controlPlaneBusy && o.workersStillToCome()))

	stopped := filter(rolling, func(d Deployment) bool { return len(o.shutForRest(d)) > 0 })
	var shut []ShutGate
	if len(stopped) > 0 {
		shut = o.shutForRest(stopped...)
	}
	if len(stopped) < len(rolling) && !controlPlaneBusy {
		shut = append(shut, o.keepSlotForWorkers(p, moves)...)
	}
	if len(p.admissionGates) == 0 {
		p.admissionGates = shut
	}
	for _, d := range rolling {
		hasSlot := p.workersRoll && (o.holdsSlot() || !d.Release.Stopped)
		goesOn := hasSlot && len(o.shutForRest(d)) == 0
		p.Workers.release(d, Release{Template: d.Template, Stopped: !goesOn})
		if goesOn {
			p.WorkersLeft += d.Outdated
		}
	}
}

// shutForRest returns the gates that are shut for rollouts that have begun.
func (o *Observation) shutForRest(rolling ...Deployment) []ShutGate {
	kind := replacement
	if o.mayRescueWorkers(rolling) {
		kind = endOfStall
	}
	return o.shutForWorkers(rolling, kind, "must still replace")
}

// keepSlotForWorkers gives a rollout that goes on a slot that admits nothing new. One that stands still takes none until it can move.
func (o *Observation) keepSlotForWorkers(p *pass, moves bool) []ShutGate {
	switch {
	case o.workersHoldSlot():
		return o.takeSlotForWorkers(p, o.Record.Replacement.Revision)
	case o.work(false).Why().Reason == Settled || (moves && !o.holdsSlot()):
		return o.takeSlotForWorkers(p, o.WorkerChange()+"-rest")
	}
	return nil
}

// workersStillToCome reports whether the slot is needed though no worker is outdated: the last new ones have yet to be
// available, or nothing keeps a topology from raising the next MachineDeployment to the control plane's version.
func (o *Observation) workersStillToCome() bool {
	comesUp := func(d Deployment) bool { return o.failsInRollout(d) && d.Outdated == 0 && !d.LeftToOwner }
	isNext := func(d Deployment) bool { return d.FromTopology && d.Version.LT(o.Admitted.Version) && !d.LeftToOwner }
	inTheWay := func(d Deployment) bool { return d.FromTopology && d.upgrades() }
	all := o.Deployments.All
	raises := o.Topology.Upgrading && o.Spec.Name == o.Admitted.Name && slices.ContainsFunc(all, isNext) && !slices.ContainsFunc(all, inTheWay)
	return raises || (o.workersHoldSlot() && slices.ContainsFunc(all, comesUp))
}

func (o *Observation) nextLookAtWorkers(p *pass) time.Time {
	if p.workersRoll || len(p.Workers.Releases) > 0 {
		return o.Now.Add(workersPoll)
	}
	return cmp.Or(firstOf(p.admissionGates), &ShutGate{}).Until
}
