package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keelson/keelson/api/v1alpha1"
)

// restore replaces every Machine with one whose etcd starts from saved data, and destroys nothing until that one is ready.
//
//   - Staging: the new Machine boots beside the old ones, cut off from them. It builds its data, asks the old members, and waits.
//   - Fencing: the old Machines are destroyed.
//   - Restoring: the new one gets the word to start, and is proven to serve the data.
//   - Rebuilding: the ordinary operations get their steps again. They scale up, and replace that Machine.
//
// No step of a phase is taken before the request's status says that phase. Anyone who may edit the control plane can
// remove the record or apply an old one, so the status is what keeps a restore from running twice.
type restore struct {
	base
	pass *pass
}

// report returns the report, for the caller to add to.
func (o restore) report(request RestoreRequest, phase v1alpha1.RestorePhase, format string, args ...any) *RestoreReport {
	report := RestoreReport{Name: request.Name, Phase: phase, Message: fmt.Sprintf(format, args...)}
	if staged, ok := o.stagedFor(request); ok && staged.Receipt.Built {
		report.Source, report.Loses = staged.Receipt.describe(request)
	}
	o.pass.Restores = append(o.pass.Restores, report)
	// A request that waits to begin does so for a time, or for an answer from the cluster.
	o.pass.Poll = o.pass.Poll || phase == v1alpha1.RestoreChecking
	return &o.pass.Restores[len(o.pass.Restores)-1]
}

// inPhase lets a step be taken only once the request's status says its phase.
func (o restore) inPhase(request RestoreRequest, phase v1alpha1.RestorePhase, step Step) Step {
	o.report(request, phase, "%s", step.Why().Message)
	if request.Phase != phase {
		return poll(WaitingForRestore, "EtcdRestore %s enters the phase %s", request.Name, phase)
	}
	return step
}

// end gives a request its last phase and message.
func (o restore) end(request RestoreRequest, phase v1alpha1.RestorePhase, format string, args ...any) Step {
	return o.inPhase(request, phase, wait(WaitingForRestore, format, args...))
}

func (o restore) step() Step {
	step := o.followRequests()
	if step != nil {
		o.pass.Outage = o.outage()
	}
	return step
}

func (o restore) followRequests() Step {
	if o.Recovery.Unreadable != "" {
		if !o.Record.Restore.Proven && (o.Restoring() || len(o.Machines) == 0 || slices.ContainsFunc(o.Machines, isRestored)) {
			return poll(WaitingForRestore, "%s", o.Recovery.Unreadable)
		}
		return nil
	}
	record := &o.pass.Record.Restore
	current, exists := o.CurrentRestore()
	if o.Restoring() && (!exists || o.isOver(current)) {
		*record = Restore{}
		return wait(WaitingForRestore, "Forgetting a restore whose request is over")
	}
	record.Proven = current.Phase == v1alpha1.RestoreRebuilding
	for _, request := range o.Recovery.Requests {
		if step := o.takeUp(request, current); step != nil {
			return step
		}
	}
	if blocked := o.awaitOwnerAfterFailure(); blocked != nil {
		return blocked
	}
	if o.Restoring() && !record.Proven {
		return o.bringBack(current)
	}
	return o.forbidInit().orElse(nil)
}

// isOver reports whether a request may be forgotten. One that fails before its Machine is adopted leaves the cluster to go on as it was.
func (o restore) isOver(request RestoreRequest) bool {
	awaitsOwner := request.Phase == v1alpha1.RestoreFailed && o.Record.Restore.Machine != ""
	return request.Rehearse || (request.Phase.Final() && !awaitsOwner)
}

func (o restore) awaitOwnerAfterFailure() *Wait {
	// A restore that has lost its record may have left a first Machine that was never proven.
	recordLost := !o.Restoring() && slices.ContainsFunc(o.Machines, isRestored)
	for _, r := range o.Recovery.Requests {
		if r.Phase == v1alpha1.RestoreFailed && !r.Rehearse && (r.UID == o.Record.Restore.UID || recordLost) {
			return wait(WaitingForRestore, "EtcdRestore %s has failed, and nothing is changed until you create another or delete that one", r.Name)
		}
	}
	return nil
}

// bringBack takes a restore from the old Machines to one that is proven to serve the data.
func (o restore) bringBack(request RestoreRequest) Step {
	first, adopted := o.MachineNamed(cmp.Or(request.Machine, o.Record.Restore.Machine))
	if adopted && first.Restored && request.Phase == v1alpha1.RestoreRestoring {
		return o.bringUp(request, first)
	}
	staged, exists := o.stagedFor(request)
	// No phase is left for an earlier one, since the later may have destroyed something.
	phase := request.Phase
	if phase == v1alpha1.RestoreChecking {
		phase = v1alpha1.RestoreStaging
	}
	switch {
	case !o.hasFenced(request) && o.overdue(request) != "":
		return o.end(request, v1alpha1.RestoreFailed, "%s", o.overdue(request))
	case (!exists || staged.Deleting) && request.Snapshot == "" && o.hasFenced(request):
		// The newest data may be a survivor's, which was saved only after this request's checks.
		return o.end(request, v1alpha1.RestoreFailed, "Machine %s is gone. The newest data is in the store: restore again", request.Machine)
	case !exists || staged.Deleting:
		return o.stage(request, phase)
	case o.isAlive(staged.Receipt) && !request.Force && o.needsConsent(request):
		return o.refuseAlive(request, staged.Receipt)
	case staged.Receipt.Hopeless:
		return o.end(request, v1alpha1.RestoreFailed, "%s", staged.shortfall().Message)
	case staged.shortfall() != nil:
		return o.inPhase(request, phase, cmp.Or(o.giveUp(request, staged), o.again(staged.shortfall())))
	}
	return o.replaceWith(request, phase, staged)
}

// replaceWith puts a staged Machine that is ready in the place of the old ones.
func (o restore) replaceWith(request RestoreRequest, phase v1alpha1.RestorePhase, staged StagedMachine) Step {
	if o.mayBeHidden(request, staged.Receipt) {
		const format = "No member of etcd answers, and nothing shows that the one at %s is down: a firewall may hide a live etcd. " +
			"Check its host and port 2379. If etcd is lost, create another restore with force"
		return o.end(request, o.refusalPhase(request), format, staged.Receipt.Unexplained)
	}
	if member := o.unsavedMember(request, staged.Receipt); member != "" {
		const format = "The member at %s has newer data, which could not be saved in time: restore again, or use force to do without it"
		return o.end(request, v1alpha1.RestoreFailed, format, member)
	}
	if step := o.keepNewestData(request, staged); step != nil {
		return o.inPhase(request, phase, step)
	}
	if len(o.Machines) > 0 {
		return o.fenceOld(request)
	}
	return o.adopt(request, staged)
}

// restoreGate keeps the snapshot's revision in force for as long as the control plane is being rebuilt.
func (o *Observation) restoreGate() *ShutGate {
	if !o.Restoring() {
		return nil
	}
	return &ShutGate{Reason: v1alpha1.RestoringReason, Message: "The control plane is being rebuilt from a snapshot"}
}

// rebuilds reports whether the next replacement is that of a restore's first Machine, which no gate and no budget delays.
func (o *Observation) rebuilds() bool {
	return o.Restoring() && slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Restored && !m.Deleting })
}

// keep reports on the ordinary step that a proven restore has left the pass to, or that the restore is complete.
func (o restore) keep(p *pass) {
	o.keepEtcdPlace(&p.Record.EtcdPlace)
	request, exists := o.CurrentRestore()
	if !o.Restoring() || !exists {
		return
	}
	ordinary := !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Restored || m.Deleting })
	if ordinary && o.Reachable && len(o.Machines) >= o.Replicas && o.unsteady(Machine{}) == nil && o.RecordStands() {
		o.report(request, v1alpha1.RestoreCompleted, "The cluster serves the restored data, and every Machine is an ordinary one")
	} else {
		o.report(request, v1alpha1.RestoreRebuilding, "%s", p.Why().Message)
	}
}

// beside has what a restore wants done whichever operation has the step.
func (o restore) beside() {
	o.discardStaged()
	o.spareWorkers()
}
