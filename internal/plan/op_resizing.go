package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// resize adds or removes one Machine. It is called only when no Machine is deleting.
// A replacement is a step away from the replica count and a step back, so only the step away can be held.
func (o *Observation) resize(gatesOpen bool) *Step {
	if len(o.Machines) > o.Replicas {
		return o.shrink()
	}
	mayReplace := gatesOpen && o.countDue() > 0
	var retireAt time.Time
	if mayReplace {
		// A broken Machine blocks every join, so waiting for a surge would deadlock the very edit that fixes it.
		victim := o.victim()
		var broken bool
		if broken, retireAt = o.broken(victim); broken {
			if o.canSucceed(victim) {
				return beginning(cmp.Or(o.unsteady(victim), o.create(RollingOut, "to replace Machine "+victim.Name)))
			}
			step := o.retire(victim)
			if step.Action != Wait {
				return beginning(step)
			}
			retireAt = step.Until
		}
	}
	var step *Step
	switch {
	case o.owesReplacement():
		step = cmp.Or(o.cannotRepair(), o.create(Remediating, "to replace Machine "+o.Record.Remediation.Machine))
	case len(o.Machines) < o.Replicas:
		step = cmp.Or(o.unsteady(Machine{}), o.create(ScalingUp, fmt.Sprintf("there are %d of %d", len(o.Machines), o.Replicas)))
	case mayReplace:
		step = beginning(o.replace(o.victim()))
	default:
		step = o.rest()
	}
	return step.until(o.earliest(step.Until, retireAt))
}

// begin takes a slot and starts the clock for a replacement that is ready to start, or returns what keeps it waiting.
func (o *Observation) begin(record *Record) *Hold {
	if hold := o.claimSlot(record); hold != nil {
		return hold
	}
	last, due := record.Replacement, o.countDue()
	sameReplacement := last.Revision == o.Admitted.Name && last.Due == due
	// A stall clears when the control plane is well again, not when a fix is merely tried.
	if sameReplacement || (o.overdue() && o.unsteady(Machine{}) != nil) {
		return nil
	}
	record.Replacement = Replacement{
		Started:    o.second(),
		Revision:   o.Admitted.Name,
		Due:        due,
		NodesReady: slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.NodeReady == Healthy }),
	}
	if o.overdue() && o.unready(o.victim()) {
		record.Replacement.Started = last.Started
	}
	return nil
}

func beginning(step *Step) *Step {
	step.begins = step.Action != Wait
	return step
}

func (o *Observation) replace(victim Machine) *Step {
	if blocked := o.unsteady(Machine{}); blocked != nil {
		return blocked
	}
	// Fewer than three cannot spare one, whatever maxSurge says.
	if o.MaxSurge == 0 && o.Replicas >= 3 {
		return o.retire(victim)
	}
	if o.MaxSurge == 0 {
		return wait(WaitingForQuorum, "maxSurge 0 needs at least 3 replicas: scale up, or set spec.rollout.strategy.rollingUpdate.maxSurge to 1")
	}
	return cmp.Or(o.unproven(victim.Name, victim.NodeReady != Unhealthy), o.create(RollingOut, "to replace Machine "+victim.Name))
}

func (o *Observation) shrink() *Step {
	// Which Machine goes, and which must prove itself first, both depend on which are current.
	if hold := o.incomparableHold(); hold != nil {
		return wait(Reason(hold.Reason), "No Machine is removed until each can be compared with the spec: %s", hold.Message).until(hold.Until)
	}
	// The owner has lowered maxSurge or the replicas. Nothing is lost with this Machine, and no other can go while it waits.
	if m, ok := find(o.Machines, func(m Machine) bool { return m.Hostless }); ok && len(o.Machines) > o.Replicas+o.MaxSurge {
		return cmp.Or(o.cannotSpare(m), o.delete(m, ScalingDown, "it has no host, and there are more than replicas and maxSurge allow"))
	}
	victim := o.victim()
	// A passing fault must not cut a join short, nor cost the Machine that keeps the cluster at the version its owner wants.
	if o.faulty(victim) && (o.joining(victim) || o.isWayBack(victim)) {
		if broken, from := o.broken(victim); !broken {
			return o.awaitServing(victim).until(from)
		}
	}
	if o.countDue() > 0 {
		return o.retire(victim)
	}
	because := fmt.Sprintf("there are %d of %d", len(o.Machines), o.Replicas)
	if o.atWithdrawnVersion(victim) {
		because = o.whyDue(victim)
	}
	return cmp.Or(o.cannotLose(victim), o.delete(victim, ScalingDown, because))
}

// retire deletes a Machine in a rollout.
func (o *Observation) retire(victim Machine) *Step {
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
	step := o.delete(victim, RollingOut, o.whyDue(victim))
	step.NeedsSuccessor = step.Action == DeleteMachine && len(o.Machines) <= o.Replicas
	return step
}

func (o *Observation) cannotLose(victim Machine) *Step {
	return cmp.Or(o.awaitingTopology(), o.unsteady(victim), o.cannotSpare(victim))
}

// delete deletes a Machine, after moving etcd's leadership away so that its drain does not slow every write.
func (o *Observation) delete(m Machine, reason Reason, because string) *Step {
	if !m.Hooked {
		return poll(WaitingForDeletion, "Waiting for Machine %s to get its pre-terminate hook before it is deleted", m.Name)
	}
	if member, ok := o.Etcd.MemberOn(m.Node); ok && o.Etcd.survivesRemoving(member.ID) {
		if step := o.handOver(member, reason); step != nil {
			return step
		}
	}
	step := act(DeleteMachine, reason, fmt.Sprintf("Deleting Machine %s: %s", m.Name, because))
	step.Machine = m.Name
	return step
}

// rest is the step of a control plane that has its replicas and may replace none.
func (o *Observation) rest() *Step {
	if blocked := o.unsteady(Machine{}); blocked != nil {
		return blocked
	}
	if last := o.Record.Replacement; last != (Replacement{}) {
		if blocked := o.unproven("", last.NodesReady); blocked != nil {
			return blocked
		}
	}
	if step := o.defragmentAtRest(); step != nil {
		return step
	}
	// Add-ons must not lead the oldest API server.
	if slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Version.Equals(o.Admitted.Version) }) {
		return wait(Settled, "Add-ons stay as they are until every Machine runs v%s", o.Admitted.Version)
	}
	return act(UpdateAddons, Settled, "No Machine is being replaced")
}
