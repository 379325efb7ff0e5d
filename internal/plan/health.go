package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// brokenAfter keeps a restarting Pod from costing its Machine the protection of maxSurge.
	brokenAfter = time.Minute
	// joinPatience is how long a join may take, once the host exists, where cutting the join short could lose the quorum.
	joinPatience = 10 * time.Minute
	// provisionPatience bounds the wait for a host that may never come, such as one from a bad template.
	provisionPatience = time.Hour
	// hostOverdueAfter is when the status stops taking a missing host for a provider at work.
	hostOverdueAfter = 2 * time.Minute
)

// MachineNamed finds one of the control plane's Machines.
func (o *Observation) MachineNamed(name string) (Machine, bool) {
	return find(o.Machines, func(m Machine) bool { return m.Name == name })
}

func isDeleting(m Machine) bool { return m.Deleting }

// joining reports whether kubeadm may still be adding the Machine to the cluster.
func (o *Observation) joining(m Machine) bool {
	if m.Deleting {
		return false
	}
	if o.ExternalEtcd {
		return m.Node == ""
	}
	member, ok := o.Etcd.MemberOn(m.Node)
	return !ok || member.Learner
}

// joinDeadline is when a Machine has had its time to join. A pause stops the providers, so the time starts again after one.
func (o *Observation) joinDeadline(m Machine) time.Time {
	if m.Provisioned.IsZero() {
		return latest(m.Created, o.Resumed).Add(provisionPatience + joinPatience)
	}
	return latest(m.Provisioned, o.Resumed).Add(joinPatience)
}

// fault is the first thing wrong with a Machine's control-plane components.
type fault uint8

const (
	noFault fault = iota
	noNode
	notVoting
	memberSilent
	podsNotReady
)

func (o *Observation) faultOf(m Machine) fault {
	if m.Node == "" {
		return noNode
	}
	if !o.ExternalEtcd {
		member, ok := o.Etcd.MemberOn(m.Node)
		if !ok || member.Learner {
			return notVoting
		}
		if !member.Alive {
			return memberSilent
		}
	}
	if m.Components != Healthy || o.stopped(m) || o.inFlux(m) {
		return podsNotReady
	}
	return noFault
}

func (o *Observation) faulty(m Machine) bool { return o.faultOf(m) != noFault }

// awaitServing returns the wait for a Machine's fault to end, or nil if the Machine has none.
func (o *Observation) awaitServing(m Machine) *Wait {
	switch o.faultOf(m) {
	case noNode:
		if m.Hostless {
			return o.awaitHost(m)
		}
		return wait(WaitingForJoin, "Waiting for Machine %s to register its Node", m.Name)
	case notVoting:
		if o.exMember(m) {
			return poll(WaitingForHealth, "Machine %s is no longer a member of etcd, and cannot join again: "+
				"delete the Machine, so that it is replaced", m.Name)
		}
		return poll(WaitingForJoin, "Waiting for Machine %s to become a voting member of etcd", m.Name)
	case memberSilent:
		return poll(WaitingForHealth, "Waiting for the etcd member on Machine %s to answer", m.Name)
	case podsNotReady:
		return wait(WaitingForHealth, "Waiting for the control-plane Pods on Machine %s to be Ready", m.Name)
	case noFault:
	}
	return nil
}

func (o *Observation) awaitHost(m Machine) *Wait {
	if overdue := m.Created.Add(hostOverdueAfter); o.Now.Before(overdue) {
		return wait(WaitingForJoin, "Waiting for Machine %s to register its Node", m.Name).until(overdue)
	}
	wayOut := "see its infrastructure machine for the cause"
	if len(o.Machines) > o.Replicas && o.Replicas >= 3 && o.MaxSurge > 0 {
		wayOut += ". If no host is spare, set spec.rollout.strategy.rollingUpdate.maxSurge to 0"
	}
	return wait(WaitingForJoin, "Machine %s has no host yet: %s", m.Name, wayOut)
}

// shortfall is the first thing that keeps a Machine, whose control plane may well work, from being ready.
type shortfall uint8

const (
	noShortfall shortfall = iota
	nodeNotReady
	gateUnmet
	healthCheckFailed
)

// shortfallOf can leave the Node out, since before a CNI is installed no Node is Ready and that proves nothing.
func shortfallOf(m Machine, needReadyNode bool) shortfall {
	switch {
	case needReadyNode && m.NodeReady != Healthy:
		return nodeNotReady
	case len(m.UnmetGates) > 0:
		return gateUnmet
	case m.FailedHealthCheck:
		return healthCheckFailed
	}
	return noShortfall
}

// awaitReady returns the wait for a Machine's shortfall to end, or nil if it has none.
func awaitReady(m Machine, needReadyNode bool) *Wait {
	switch shortfallOf(m, needReadyNode) {
	case nodeNotReady:
		return wait(WaitingForReadiness, "Waiting for the Node of Machine %s to be Ready", m.Name)
	case gateUnmet:
		return wait(WaitingForReadiness, "Waiting for Machine %s to pass readiness gate %s", m.Name, strings.Join(m.UnmetGates, ", "))
	case healthCheckFailed:
		return wait(WaitingForReadiness, "Waiting for Machine %s to pass its MachineHealthCheck", m.Name)
	case noShortfall:
	}
	return nil
}

// unready reports whether a Machine lacks the readiness that the replacement under way expects.
func (o *Observation) unready(m Machine) bool {
	return shortfallOf(m, o.Record.Replacement.NodesReady) != noShortfall || o.regressed(m)
}

// unsteady returns what rules out a voluntary change, or nil. The leaving Machine, if any, may have any fault.
func (o *Observation) unsteady(leaving Machine) *Wait {
	if m, ok := find(o.Machines, func(m Machine) bool { return m.UpdatingInPlace && !m.Deleting }); ok {
		return wait(WaitingForInPlaceUpdate, "Waiting for a runtime extension to update Machine %s in place: "+
			"if that never ends, delete the Machine", m.Name)
	}
	if m, ok := find(o.Machines, func(m Machine) bool { return m.Name != leaving.Name && o.faulty(m) }); ok {
		return o.awaitServing(m)
	}
	if o.OutOfSpace() {
		return poll(WaitingForEtcd, "etcd has a NOSPACE alarm: delete what fills it, and Keelson then frees that space and disarms the alarm")
	}
	if len(o.Etcd.Alarms) > 0 {
		return poll(WaitingForEtcd, "etcd has a %s alarm: remove its cause, then run etcdctl alarm disarm", o.Etcd.Alarms[0].Kind)
	}
	// A member with no Machine may be the leaving Machine's unfinished join, and goes with that Machine.
	if strays := o.StrayMembers(); len(strays) > 0 && (leaving.Name == "" || !o.joining(leaving)) {
		return poll(WaitingForEtcd, "Waiting until etcd member %s, which belongs to no Machine, can be removed", strays[0].Label())
	}
	return nil
}

// broken reports whether a Machine is seen to be of no use to the control plane, and not just for a moment.
// If time alone will make it so, from says when.
func (o *Observation) broken(m Machine) (yes bool, from time.Time) {
	member, isMember := o.Etcd.MemberOn(m.Node)
	switch {
	case o.joining(m):
		// The join may still add a voter while the Machine is being destroyed.
		if !o.ExternalEtcd && !o.Etcd.survivesDeadNewcomer() && !o.canBlockJoinOf(m) {
			from = o.joinDeadline(m)
		}
	case m.Components == Unhealthy || (isMember && !member.Alive):
		from = m.UnhealthySince.Add(brokenAfter)
	default:
		return false, time.Time{}
	}
	return !o.Now.Before(from), from
}

// unproven returns the wait for the first current Machine that has yet to show that it can take over, or nil.
func (o *Observation) unproven(leaving string, needReadyNodes bool) *Wait {
	var soak time.Duration
	for _, p := range o.Fleet.Policies {
		soak = max(soak, p.Soak)
	}
	for _, m := range o.Machines {
		if m.Name == leaving || o.isDue(m) {
			continue
		}
		if blocked := cmp.Or(awaitReady(m, needReadyNodes), o.awaitParity(m, leaving)); blocked != nil {
			return blocked
		}
		if soaked := healthyAsItIs(m).Add(soak); soak > 0 && o.Now.Before(soaked) {
			return wait(WaitingForSoak, "Waiting for Machine %s to stay healthy for %s", m.Name, soak).until(soaked)
		}
	}
	return nil
}

// healthyAsItIs returns since when a Machine has been healthy at its revision.
// An update in place can be too quick to show in its conditions.
func healthyAsItIs(m Machine) time.Time {
	if m.Update.State == UpdateKept {
		return latest(m.HealthySince, m.Update.Since)
	}
	return m.HealthySince
}

// othersServe reports whether a working control plane would be left without the named Machine.
func (o *Observation) othersServe(name string) bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool {
		return m.Name != name && (!m.Deleting || m.Hooked) && !o.faulty(m)
	})
}

// cannotSpare returns why the control plane would not outlast a Machine, or nil.
func (o *Observation) cannotSpare(m Machine) *Wait {
	member, _ := o.Etcd.MemberOn(m.Node)
	if !o.ExternalEtcd && !o.Etcd.survivesRemoving(member.ID) {
		voters, sound := o.Etcd.tally(member.ID)
		if voters == 0 {
			return poll(WaitingForQuorum, "Machine %s has the only voting member of etcd: waiting for another Machine to join", m.Name)
		}
		return poll(WaitingForQuorum, "Without Machine %s, %d of %d etcd members would be healthy, which is no quorum: waiting for more to be",
			m.Name, sound, voters)
	}
	if !o.othersServe(m.Name) {
		return poll(WaitingForHealth, "Waiting for a Machine other than %s to have a healthy control plane", m.Name)
	}
	return nil
}

// exMember reports whether a Machine's API server has served, and etcd no longer has its member. To the rules for the
// quorum such a Machine is one that joins, but kubeadm will not add its member again.
func (o *Observation) exMember(m Machine) bool {
	_, isMember := o.Etcd.MemberOn(m.Node)
	return o.Etcd.Known && !isMember && !m.Deleting && m.Node != "" && !m.CertificatesExpire.IsZero()
}

// Unavailability lists what keeps a cluster that has answered from being available: a quorum, or a Machine that serves.
func (o *Observation) Unavailability() (lacks []string) {
	if !o.ExternalEtcd && !o.Etcd.HasQuorum() {
		lacks = append(lacks, "Too few etcd members are healthy for a quorum")
	}
	if !slices.ContainsFunc(o.Machines, func(m Machine) bool { return !o.faulty(m) }) {
		lacks = append(lacks, "No Machine has a healthy control plane")
	}
	return lacks
}

func (o *Observation) available() bool { return o.Reachable && len(o.Unavailability()) == 0 }
