package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// resizing adds or removes one Machine. No Machine is deleting by the time it is asked, and it passes the turn on only if
// the control plane has its replicas and is healthy. A replacement is a step away from the replica count and a step back,
// so a gate can stop only the step away. Where a Machine can be updated in place, that is begun instead.
type resizing struct {
	base
	gatesOpen bool
}

func (o resizing) step() Step {
	if step := o.finishHandOver(); step != nil && len(o.Machines) >= o.Replicas {
		return step
	}
	if len(o.Machines) > o.Replicas {
		return o.shrink()
	}
	if !o.gatesOpen || o.countDue() == 0 {
		return cmp.Or(o.grow(), o.cannotRest().orElse(nil))
	}
	// A broken Machine blocks every join, so waiting for a surge would deadlock the very edit that fixes it.
	victim := o.victim()
	broken, retireAt := o.broken(victim)
	if broken && o.canSucceed(victim) {
		return beginning(o.unsteady(victim).orElse(o.createSuccessor(victim)))
	}
	if broken {
		step := o.retire(victim)
		if step.Action() != nil {
			return beginning(step)
		}
		retireAt = endOf(step)
	}
	step := cmp.Or(o.grow(), beginning(o.replace(victim)))
	if blocked, waits := step.(*Wait); waits {
		blocked.Until = o.earliest(blocked.Until, retireAt)
	}
	return step
}

// keep gives the slot back once the rollout is over.
func (o resizing) keep(p *pass) {
	if (p.atRest && !o.failureStalls()) || !o.governed() {
		p.Record.Replacement = Replacement{}
	}
	if stall := o.stall(p.Why().Message); stall != "" && p.Stalled == "" {
		p.Stalled, p.StallReason = stall, v1alpha1.ProgressDeadlineExceededReason
	}
}

func (o resizing) nextTime(*pass) time.Time { return o.earliest(o.progressDeadline(), o.nextDue()) }

// grow returns nil if no Machine is missing.
func (o resizing) grow() Step {
	switch {
	case o.owesReplacement():
		return o.cannotRepair().orElse(o.create(Remediating, "to replace Machine "+o.Record.Remediation.Machine))
	case len(o.Machines) < o.Replicas:
		return o.unsteady(Machine{}).orElse(o.create(ScalingUp, o.headcount()))
	}
	return nil
}

func (o resizing) headcount() string {
	return fmt.Sprintf("there are %d of %d", len(o.Machines), o.Replicas)
}

func (o resizing) createSuccessor(victim Machine) Step {
	return o.create(RollingOut, "to replace Machine "+victim.Name)
}

func beginning(step Step) Step {
	if action, acts := step.(*Do); acts {
		action.beginsReplacement = true
	}
	return step
}

func (o resizing) replace(victim Machine) Step {
	if blocked := o.unsteady(Machine{}); blocked != nil {
		return blocked
	}
	if o.isDue(victim) && o.inPlace(victim) {
		return o.update(victim)
	}
	// Fewer than three cannot spare one, whatever maxSurge says.
	if (o.MaxSurge == 0 && o.Replicas >= 3) || (o.sparesSurge(victim.ToAdmitted) && o.offerToExtension(victim) != nil) {
		return o.retire(victim)
	}
	if o.MaxSurge == 0 {
		return wait(WaitingForQuorum, "maxSurge 0 needs at least 3 replicas: "+
			"scale up, or set spec.rollout.strategy.rollingUpdate.maxSurge to 1")
	}
	return o.unproven(victim.Name, victim.NodeReady != Unhealthy).orElse(o.createSuccessor(victim))
}

func (o resizing) shrink() Step {
	// Which Machine goes, and which must prove itself first, both depend on which are current.
	if shut := o.incomparableGate(); shut != nil {
		return wait(Reason(shut.Reason), "No Machine is removed until each can be compared with the spec: %s", shut.Message).until(shut.Until)
	}
	// The owner has lowered maxSurge or the replicas. Nothing is lost with this Machine, and no other can go while it waits.
	if m, ok := find(o.Machines, func(m Machine) bool { return m.Hostless }); ok && len(o.Machines) > o.Replicas+o.MaxSurge {
		return o.cannotSpare(m).orElse(o.delete(m, ScalingDown, "it has no host, and there are more than replicas and maxSurge allow"))
	}
	victim := o.victim()
	// A passing fault must not cut a join short, nor cost a Machine that the owner wants to keep, for itself or for its version.
	if o.faulty(victim) && (o.joining(victim) || o.isWayBack(victim) || o.isPassedOver(victim)) {
		if broken, from := o.broken(victim); !broken {
			return o.awaitServing(victim).until(from)
		}
	}
	if o.countDue() > 0 {
		return o.retire(victim)
	}
	because := o.headcount()
	if o.atWithdrawnVersion(victim) {
		because = o.whyDue(victim)
	}
	return o.cannotLose(victim).orElse(o.delete(victim, ScalingDown, because))
}

// isPassedOver reports whether the owner has asked for another Machine to go, and not for this one.
func (o resizing) isPassedOver(m Machine) bool {
	return !m.DeleteRequested && !o.isDue(m) && slices.ContainsFunc(o.Machines, func(other Machine) bool { return other.DeleteRequested })
}

// retire deletes a Machine in a rollout, unless a runtime extension takes it.
func (o resizing) retire(victim Machine) Step {
	if blocked := o.cannotLose(victim); blocked != nil {
		return blocked
	}
	// Never take a Machine away unless another can be built in its place.
	if blocked := o.cannotBuild(); blocked != nil && len(o.Machines) <= o.Replicas {
		return blocked
	}
	hasReadyNode := victim.Node != "" && victim.NodeReady != Unhealthy
	if broken, from := o.broken(victim); !broken || hasReadyNode {
		if blocked := o.unproven(victim.Name, hasReadyNode); blocked != nil {
			return blocked.until(o.earliest(blocked.Until, from))
		}
	}
	if step := o.offerToExtension(victim); step != nil {
		return step
	}
	step := o.delete(victim, RollingOut, o.whyDue(victim))
	if Does[DeleteMachine](step) && len(o.Machines) <= o.Replicas {
		step.(*Do).What = DeleteMachine{Machine: victim.Name, NeedsSuccessor: true}
	}
	return step
}

func (o resizing) cannotLose(victim Machine) *Wait {
	return cmp.Or(o.awaitingTopology(), o.unsteady(victim), o.cannotSpare(victim))
}

// cannotRest returns what a control plane that has its replicas, and may replace none, has yet to wait for.
func (o resizing) cannotRest() *Wait {
	if blocked := o.unsteady(Machine{}); blocked != nil || !o.holdsSlot() {
		return blocked
	}
	return o.unproven("", o.Record.Replacement.NodesReady)
}

// DeleteMachine deletes a Machine, whose hook keeps its host alive until deletion lets it go.
type DeleteMachine struct {
	Machine string
	// NeedsSuccessor marks a rollout's delete that no new Machine has made room for. The caller must make sure
	// that one can be built, and otherwise set Admitted.Unbuildable and ask again.
	NeedsSuccessor bool
}

func (a DeleteMachine) assume(o *Observation) {
	m := o.machineToChange(a.Machine)
	m.Deleting, m.Drained = true, true
}

// delete deletes a Machine, after moving etcd's leadership away so that its drain does not slow every write.
func (o *Observation) delete(m Machine, reason Reason, because string) Step {
	if !m.Hooked {
		return poll(WaitingForDeletion, "Waiting for Machine %s to get its pre-terminate hook before it is deleted", m.Name)
	}
	if member, ok := o.Etcd.MemberOn(m.Node); ok && o.Etcd.survivesRemoving(member.ID) {
		if step := o.handOver(member, reason); step != nil {
			return step
		}
	}
	return do(DeleteMachine{Machine: m.Name}, reason, "Deleting Machine %s: %s", m.Name, because)
}
