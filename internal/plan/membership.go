package plan

import (
	"cmp"
	"fmt"
	"slices"
)

// Label names a member in a message.
func (m Member) Label() string {
	if m.Name == "" {
		return fmt.Sprintf("%x (never started)", uint64(m.ID))
	}
	return fmt.Sprintf("%q", m.Name)
}

func (o Observation) machineOf(member Member) (Machine, bool) {
	// A Node's name can be reused. Of two members with one name, the one that answers is the Machine's.
	if namesake, _ := o.Etcd.MemberOn(member.Name); namesake.ID != member.ID && namesake.Alive {
		return Machine{}, false
	}
	return find(o.Machines, func(m Machine) bool { return m.Node != "" && m.Node == member.Name })
}

// StrayMembers returns the etcd members that no Machine is known to run.
func (o Observation) StrayMembers() []Member {
	return filter(o.Etcd.Members, func(member Member) bool {
		_, owned := o.machineOf(member)
		return !owned
	})
}

// removeStrayMember removes a member that belongs to no Machine. A joining Machine's member looks just like one,
// for as long as the join takes, so none is touched until every Machine has joined or is deleting.
func (o Observation) removeStrayMember() *Step {
	if slices.ContainsFunc(o.Machines, o.joining) {
		return nil
	}
	strays := filter(o.StrayMembers(), func(m Member) bool { return o.Etcd.survivesRemoving(m.ID) })
	if len(strays) == 0 {
		return nil
	}
	stray := slices.MinFunc(strays, func(a, b Member) int { return cmp.Or(first(!a.Alive, !b.Alive), cmp.Compare(a.ID, b.ID)) })
	return o.removeMember(stray, StrayMember, "it belongs to no Machine")
}

// finishDeletion takes deleting Machines out of etcd and lets them go, one at a time.
func (o Observation) finishDeletion() *Step {
	deleting := filter(o.Machines, isDeleting)
	if len(deleting) == 0 {
		return nil
	}
	if m, ok := find(deleting, func(m Machine) bool { return !m.Hooked }); ok {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	// Faulty Machines go first, since each healthy one may be what makes their removal safe.
	slices.SortStableFunc(deleting, func(a, b Machine) int { return first(o.fault(a) != nil, o.fault(b) != nil) })
	var blocked *Step
	for _, m := range deleting {
		step := o.letGo(m)
		if step.Action != Wait {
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

// canSucceed reports whether a Machine is the only one and another can join it. That takes its API server and
// its etcd member, which have both answered, and none of its other Pods.
func (o Observation) canSucceed(m Machine) bool {
	member, _ := o.Etcd.MemberOn(m.Node)
	return len(o.Machines) == 1 && o.Replicas+o.MaxSurge > 1 && m.Node != "" && (o.ExternalEtcd || member.Alive)
}

// stuck reports whether a deleting Machine waits for nothing but the other Machines.
func (o Observation) stuck(m Machine) bool {
	return o.Initialized && m.Hooked && m.Drained && o.letGo(m).Action == Wait
}

func (o Observation) letGo(m Machine) *Step {
	// Removing the member stops the API server that this Machine's kubelet uses, which would end the drain.
	if !m.Drained {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be drained and for its other hooks", m.Name)
	}
	if o.ExternalEtcd {
		if m.Node == "" && !o.mayYetJoin(m) {
			return release(m, "it never joined")
		}
		return cmp.Or(o.cannotSpare(m), release(m, "etcd is external"))
	}
	member, isMember := o.Etcd.MemberOn(m.Node)
	learner, learning := find(o.Etcd.Members, func(other Member) bool { return other.Learner && other.ID != member.ID })
	if learning && slices.ContainsFunc(o.Machines, func(other Machine) bool { return o.joining(other) && o.mayYetJoin(other) }) {
		return poll(WaitingForJoin, "Waiting for etcd member %s to finish joining before Machine %s leaves", learner.Label(), m.Name)
	}
	if isMember {
		if blocked := o.cannotSpare(m); blocked != nil {
			return blocked
		}
		return o.removeMember(member, MachineDeleting, "Machine "+m.Name+" is deleting")
	}
	if m.Node == "" {
		if stray, ok := find(o.StrayMembers(), func(m Member) bool { return !m.Learner }); ok {
			return poll(WaitingForEtcd, "Waiting until etcd member %s, which may run on Machine %s, can be removed", stray.Label(), m.Name)
		}
		// Deleting a Machine does not stop kubeadm, which could add a voter just before the host is destroyed.
		if o.mayYetJoin(m) && !o.Etcd.survivesDeadNewcomer() {
			return poll(WaitingForJoin, "Waiting until %s before Machine %s goes: it may still join etcd, which would not survive losing it", stamp(m.Created.Add(joinPatience)), m.Name)
		}
	}
	return release(m, "it has no etcd member")
}

// mayYetJoin reports whether it is too early to give up on a Machine that has not joined.
func (o Observation) mayYetJoin(m Machine) bool {
	return !m.FailedHealthCheck && o.Now.Before(m.Created.Add(joinPatience))
}

func release(m Machine, because string) *Step {
	step := act(ReleaseHook, MachineDeleting, fmt.Sprintf("Letting Machine %s go: %s", m.Name, because))
	step.Machine = m.Name
	return step
}

// removeMember must be called only when the other members are a sound quorum.
func (o Observation) removeMember(member Member, reason Reason, because string) *Step {
	if step := o.handOver(member, reason); step != nil {
		return step
	}
	step := act(RemoveMember, reason, fmt.Sprintf("Removing etcd member %s: %s", member.Label(), because))
	step.Member, step.Via = member.ID, o.successor(member).Name
	return step
}

// handOver moves leadership off a member that is about to go. Only the leader can do that, so one
// that cannot be reached is left to lose an election. The other members must be a sound quorum.
func (o Observation) handOver(member Member, reason Reason) *Step {
	if member.ID != o.Etcd.Leader || !member.Alive {
		return nil
	}
	to := o.successor(member)
	step := act(MoveLeader, reason, fmt.Sprintf("Moving etcd leadership from %s to %s", member.Label(), to.Label()))
	step.Member, step.Via = to.ID, member.Name
	return step
}

// successor returns the sound voter that is likely to stay longest, so that one rollout moves the leader once.
func (o Observation) successor(leaving Member) Member {
	candidates := filter(o.Etcd.Members, func(m Member) bool { return m.ID != leaving.ID && !m.Learner && o.Etcd.Sound(m) })
	return slices.MinFunc(candidates, func(x, y Member) int {
		a, aOwned := o.machineOf(x)
		b, bOwned := o.machineOf(y)
		return cmp.Or(
			first(aOwned, bOwned),
			first(!a.Deleting, !b.Deleting),
			first(!a.FailedHealthCheck, !b.FailedHealthCheck),
			first(!o.isDue(a), !o.isDue(b)),
			olderFirst(b, a),
		)
	})
}
