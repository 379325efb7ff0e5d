package plan

import (
	"cmp"
	"fmt"
	"slices"
)

// finishDeletion takes deleting Machines out of etcd and lets them go, one at a time.
func (o *Observation) finishDeletion() *Step {
	deleting := filter(o.Machines, isDeleting)
	if len(deleting) == 0 {
		return nil
	}
	if m, ok := find(deleting, func(m Machine) bool { return !m.Hooked }); ok {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	// Faulty Machines go first, since each healthy one may be what makes their removal safe.
	slices.SortStableFunc(deleting, func(a, b Machine) int { return first(o.faulty(a), o.faulty(b)) })
	var blocked *Step
	for _, m := range deleting {
		step := o.letGo(m)
		if step.Action != Wait || step.departs {
			return step
		}
		blocked = cmp.Or(blocked, step)
		blocked.Poll = blocked.Poll || step.Poll
	}
	// The only Machine, deleted by hand, holds the only copy of etcd: it stays until a successor has joined.
	if o.canSucceed(deleting[0]) {
		return cmp.Or(o.syncConfig(), o.unsteady(deleting[0]), o.create(ScalingUp, "to take over from the last Machine, which is being deleted"))
	}
	return blocked
}

// canSucceed reports whether a Machine is the only one and another can join the cluster through it. A join needs only the
// API server and the etcd member, which have both answered.
func (o *Observation) canSucceed(m Machine) bool {
	member, _ := o.Etcd.MemberOn(m.Node)
	return len(o.Machines) == 1 && o.Replicas+o.MaxSurge > 1 && m.Node != "" && (o.ExternalEtcd || member.Alive)
}

// stuck reports whether a deleting Machine waits for nothing but the other Machines.
func (o *Observation) stuck(m Machine) bool {
	if !o.Initialized() || !m.Hooked || !m.Drained {
		return false
	}
	step := o.letGo(m)
	return step.Action == Wait && !step.departs
}

func (o *Observation) letGo(m Machine) *Step {
	// Removing the member stops the API server that this Machine's kubelet uses, which would end the drain.
	if !m.Drained {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be drained and for its other hooks", m.Name)
	}
	if o.ExternalEtcd {
		if m.Node == "" && !o.mayYetJoin(m) {
			return release(m, "it never joined")
		}
		return cmp.Or(o.callOffStop(m, o.cannotSpare(m)), o.depart(m, release(m, "etcd is external")))
	}
	member, isMember := o.Etcd.MemberOn(m.Node)
	learner, learning := find(o.Etcd.Members, func(other Member) bool { return other.Learner && other.ID != member.ID })
	if learning && slices.ContainsFunc(o.Machines, func(other Machine) bool { return o.joining(other) && o.mayYetJoin(other) }) {
		return poll(WaitingForJoin, "Waiting for etcd member %s to finish joining before Machine %s leaves", learner.Label(), m.Name)
	}
	if isMember {
		if blocked := o.cannotSpare(m); blocked != nil {
			return o.callOffStop(m, blocked)
		}
		step := o.removeMember(member, MachineDeleting, "Machine "+m.Name+" is deleting")
		if step.Action == MoveLeader {
			return step
		}
		// With two members of this name, either could be the Machine's, so the hook waits for the next look.
		if howMany(o.Etcd.Members, func(other Member) bool { return other.Name == m.Node }) == 1 {
			step.Machine = m.Name
		}
		return o.depart(m, step)
	}
	if m.Node == "" {
		if stray, ok := find(o.StrayMembers(), func(m Member) bool { return !m.Learner }); ok {
			return poll(WaitingForEtcd, "Waiting until etcd member %s, which may run on Machine %s, can be removed", stray.Label(), m.Name)
		}
		// Deleting a Machine does not stop kubeadm, which could add a voter just before the host is destroyed.
		if o.mayYetJoin(m) && !o.Etcd.survivesDeadNewcomer() {
			return poll(WaitingForJoin, "Waiting until %s before Machine %s goes: it may still join etcd, which would not survive losing it", utc(o.joinDeadline(m)), m.Name)
		}
	}
	return cmp.Or(o.clearStopPod(m), release(m, "it has no etcd member"))
}

// mayYetJoin reports whether it is too early to give up on a Machine that has not joined.
func (o *Observation) mayYetJoin(m Machine) bool {
	return !m.Hostless && !m.FailedHealthCheck && o.Now.Before(o.joinDeadline(m))
}

func release(m Machine, because string) *Step {
	step := act(ReleaseHook, MachineDeleting, fmt.Sprintf("Letting Machine %s go: %s", m.Name, because))
	step.Machine = m.Name
	return step
}
