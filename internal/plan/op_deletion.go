package plan

import (
	"cmp"
	"slices"
)

// deletion takes deleting Machines out of etcd and lets them go, one at a time.
type deletion struct{ base }

// ReleaseHook removes a Machine's pre-terminate hook, after which Cluster API destroys its host.
type ReleaseHook struct{ Machine string }

func (a ReleaseHook) assume(o *Observation) {
	o.Machines = slices.DeleteFunc(o.Machines, func(m Machine) bool { return m.Name == a.Machine })
}

func release(m Machine, because string) *Do {
	return do(ReleaseHook{m.Name}, MachineDeleting, "Letting Machine %s go: %s", m.Name, because)
}

func (o deletion) step() Step {
	deleting := filter(o.Machines, isDeleting)
	if len(deleting) == 0 {
		return nil
	}
	if m, ok := find(deleting, func(m Machine) bool { return !m.Hooked }); ok {
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	// Faulty Machines go first, since each healthy one may be what makes their removal safe.
	slices.SortStableFunc(deleting, func(a, b Machine) int { return first(o.faulty(a), o.faulty(b)) })
	var firstBlocked *Wait
	for _, m := range deleting {
		step := o.letGo(m)
		blocked := stuckAt(step)
		if blocked == nil {
			return step
		}
		firstBlocked = cmp.Or(firstBlocked, blocked)
		firstBlocked.Poll = firstBlocked.Poll || blocked.Poll
	}
	// The only Machine, deleted by hand, holds the only copy of etcd: it stays until a successor has joined.
	if last := deleting[0]; o.canSucceed(last) {
		successor := o.unsteady(last).orElse(o.create(ScalingUp, "to take over from the last Machine, which is being deleted"))
		return cmp.Or(kubeadmConfig(o).step(), successor)
	}
	return firstBlocked
}

// stuckAt returns the wait that keeps a Machine from setting out, or nil if its step is one on the way out.
func stuckAt(step Step) *Wait {
	if blocked, waits := step.(*Wait); waits && !blocked.departing {
		return blocked
	}
	return nil
}

// canSucceed reports whether a Machine is the only one and another can join the cluster through it. A join needs only the
// API server and the etcd member, which have both answered.
func (o *Observation) canSucceed(m Machine) bool {
	member, _ := o.Etcd.MemberOn(m.Node)
	return len(o.Machines) == 1 && o.Replicas+o.MaxSurge > 1 && m.Node != "" && (o.ExternalEtcd || member.Alive)
}

// stuck reports whether a deleting Machine waits for nothing but the other Machines.
func (o deletion) stuck(m Machine) bool {
	return o.Initialized() && m.Hooked && m.Drained && stuckAt(o.letGo(m)) != nil
}

func (o deletion) letGo(m Machine) Step {
	stop := stopping(o)
	switch {
	case !m.Drained:
		// Removing the member stops the API server that this Machine's kubelet uses, which would end the drain.
		return wait(WaitingForDeletion, "Waiting for Machine %s to be drained and for its other hooks", m.Name)
	case o.ExternalEtcd && m.Node == "" && !o.mayYetJoin(m):
		return release(m, "it never joined")
	case o.ExternalEtcd:
		return cmp.Or(stop.callOffIfNeeded(m), stop.depart(m, release(m, "etcd is external")))
	}
	member, isMember := o.Etcd.MemberOn(m.Node)
	learner, learning := find(o.Etcd.Members, func(other Member) bool { return other.Learner && other.ID != member.ID })
	switch {
	case learning && slices.ContainsFunc(o.Machines, func(other Machine) bool { return o.joining(other) && o.mayYetJoin(other) }):
		return poll(WaitingForJoin, "Waiting for etcd member %s to finish joining before Machine %s leaves", learner.Label(), m.Name)
	case isMember:
		return o.letMemberGo(m, member)
	}
	return cmp.Or[Step](o.mayHideMember(m), cmp.Or(stop.clearPod(m), release(m, "it has no etcd member")))
}

func (o deletion) letMemberGo(m Machine, member Member) Step {
	stop := stopping(o)
	if step := stop.callOffIfNeeded(m); step != nil {
		return step
	}
	if step := o.handOver(member, MachineDeleting); step != nil {
		return step
	}
	thenRelease := m.Name
	// With two members of this name, either could be the Machine's, so the hook waits for the next look.
	if howMany(o.Etcd.Members, func(other Member) bool { return other.Name == m.Node }) > 1 {
		thenRelease = ""
	}
	return stop.depart(m, o.removeMember(member, thenRelease, MachineDeleting, "Machine "+m.Name+" is deleting"))
}

// mayHideMember keeps a Machine that has no Node, and so no member that is known to be its own, while it may have one or get one.
func (o deletion) mayHideMember(m Machine) Step {
	if m.Node != "" {
		return nil
	}
	if stray, ok := find(o.StrayMembers(), func(m Member) bool { return !m.Learner }); ok {
		return poll(WaitingForEtcd, "Waiting until etcd member %s, which may run on Machine %s, can be removed", stray.Label(), m.Name)
	}
	// Deleting a Machine does not stop kubeadm, which could add a voter just before the host is destroyed.
	switch {
	case !o.hasTimeToJoin(m) || o.Etcd.survivesDeadNewcomer():
		return nil
	case !o.canBlockJoinOf(m) || !o.Etcd.HasQuorum():
		return poll(WaitingForJoin, "Waiting until %s before Machine %s goes: it may still join etcd, which would not survive losing it",
			utc(o.joinDeadline(m)), m.Name)
	case !o.Etcd.blocksJoins():
		const format = "Keeping Machine %s from joining etcd, in case it has a host that its provider has yet to report"
		return do(BlockJoins{Via: o.successor(Member{}).Name}, MachineDeleting, format, m.Name)
	}
	return nil
}

// mayYetJoin reports whether a Machine that has not joined is worth waiting for, where nothing is lost if it joins after all.
func (o deletion) mayYetJoin(m Machine) bool { return !o.showsNoHost(m) && o.hasTimeToJoin(m) }

func (o deletion) hasTimeToJoin(m Machine) bool {
	return !m.FailedHealthCheck && o.Now.Before(o.joinDeadline(m))
}
