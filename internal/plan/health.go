package plan

import (
	"slices"
	"strings"
	"time"
)

const (
	// brokenAfter keeps a restarting Pod from costing its Machine the protection of maxSurge.
	brokenAfter = time.Minute
	// joinPatience is how long a join may take where cutting it short could lose the quorum.
	joinPatience = 10 * time.Minute
)

func isDeleting(m Machine) bool { return m.Deleting }

// joining reports whether kubeadm may still be adding the Machine to the cluster.
func (o Observation) joining(m Machine) bool {
	if m.Deleting {
		return false
	}
	if o.ExternalEtcd {
		return m.Node == ""
	}
	member, ok := o.Etcd.MemberOn(m.Node)
	return !ok || member.Learner
}

// fault returns the wait for the first thing wrong with a Machine's control-plane components, or nil.
func (o Observation) fault(m Machine) *Step {
	if m.Node == "" {
		return wait(WaitingForJoin, "Waiting for Machine %s to register its Node", m.Name)
	}
	if !o.ExternalEtcd {
		member, ok := o.Etcd.MemberOn(m.Node)
		if !ok || member.Learner {
			return poll(WaitingForJoin, "Waiting for Machine %s to become a voting member of etcd", m.Name)
		}
		if !member.Alive {
			return poll(WaitingForHealth, "Waiting for the etcd member on Machine %s to answer", m.Name)
		}
	}
	if m.Components != Healthy {
		return wait(WaitingForHealth, "Waiting for the control-plane Pods on Machine %s to be Ready", m.Name)
	}
	return nil
}

// Serving reports whether a Machine's control plane works: its Pods are Ready, and its etcd member votes and answers.
func (o Observation) Serving(m Machine) bool {
	return o.fault(m) == nil
}

// unsteady returns what rules out a voluntary change, or nil. The leaving Machine, if any, may be in any state.
func (o Observation) unsteady(leaving Machine) *Step {
	for _, m := range o.Machines {
		if fault := o.fault(m); fault != nil && m.Name != leaving.Name {
			return fault
		}
	}
	if len(o.Etcd.Alarms) > 0 {
		return poll(WaitingForEtcd, "etcd has a %s alarm: remove its cause, then run etcdctl alarm disarm", o.Etcd.Alarms[0].Kind)
	}
	// A member with no Machine may be the leaving Machine's unfinished join, and goes with it.
	if strays := o.StrayMembers(); len(strays) > 0 && (leaving.Name == "" || !o.joining(leaving)) {
		return poll(WaitingForEtcd, "Waiting until etcd member %s, which belongs to no Machine, can be removed", strays[0].Label())
	}
	return nil
}

// broken reports whether a Machine is seen to be of no use to the control plane, and not just for a moment.
func (o Observation) broken(m Machine) (yes bool, from time.Time) {
	member, isMember := o.Etcd.MemberOn(m.Node)
	switch {
	case o.joining(m):
		// The join may still add a voter while the Machine is being destroyed.
		if !o.ExternalEtcd && !o.Etcd.survivesDeadNewcomer() {
			from = m.Created.Add(joinPatience)
		}
	case m.Components == Unhealthy || (isMember && !member.Alive):
		from = m.UnhealthySince.Add(brokenAfter)
	default:
		return false, time.Time{}
	}
	return !o.Now.Before(from), from
}

// unproven returns the wait for the first current Machine that has yet to show it can take over, or nil.
// Where the Node to be replaced is not Ready either, as before a CNI is installed, Node readiness proves nothing.
func (o Observation) unproven(leaving string, needReadyNodes bool) *Step {
	soak := o.soak()
	for _, m := range o.Machines {
		switch {
		case m.Name == leaving || o.isDue(m):
		case needReadyNodes && m.NodeReady != Healthy:
			return wait(WaitingForReadiness, "Waiting for the Node of Machine %s to be Ready", m.Name)
		case len(m.UnmetGates) > 0:
			return wait(WaitingForReadiness, "Waiting for Machine %s to pass readiness gate %s", m.Name, strings.Join(m.UnmetGates, ", "))
		case m.FailedHealthCheck:
			return wait(WaitingForReadiness, "Waiting for Machine %s to pass its MachineHealthCheck", m.Name)
		case soak > 0 && o.Now.Before(m.HealthySince.Add(soak)):
			return wait(WaitingForSoak, "Waiting for Machine %s to stay healthy for %s", m.Name, soak).until(m.HealthySince.Add(soak))
		}
	}
	return nil
}

// othersServe reports whether a working control plane would be left without the named Machine.
func (o Observation) othersServe(name string) bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool {
		return m.Name != name && (!m.Deleting || m.Hooked) && o.fault(m) == nil
	})
}

// cannotSpare returns why the control plane would not outlast a Machine, or nil.
func (o Observation) cannotSpare(m Machine) *Step {
	member, _ := o.Etcd.MemberOn(m.Node)
	if !o.ExternalEtcd && !o.Etcd.survivesRemoving(member.ID) {
		voters, sound := o.Etcd.tally(member.ID)
		if voters == 0 {
			return poll(WaitingForQuorum, "Machine %s has the only voting member of etcd: waiting for another Machine to join", m.Name)
		}
		return poll(WaitingForQuorum, "Without Machine %s, %d of %d etcd members would be healthy, which is no quorum: waiting for more to be", m.Name, sound, voters)
	}
	if !o.othersServe(m.Name) {
		return poll(WaitingForHealth, "Waiting for a Machine other than %s to have a healthy control plane", m.Name)
	}
	return nil
}
