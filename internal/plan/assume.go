package plan

import (
	"fmt"
	"slices"
	"time"
)

// healed returns the Observation once every wait has ended well.
func (o *Observation) healed() Observation {
	h := *o
	h.Past.Reported, h.Reachable, h.Certificates, h.KubeadmConfig = InitDone, true, Certificates{}, ConfigSynced
	h.Past.ClusterInitialized = true
	h.Machines = slices.DeleteFunc(slices.Clone(o.Machines), isDeleting)
	h.Etcd, h.Recovery, h.Record.Restore, h.Order = Etcd{Known: true, Leader: 1}, Recovery{}, Restore{}, Order{}
	for i := range h.Machines {
		m := &h.Machines[i]
		m.Node, m.Components, m.NodeReady, m.Hooked, m.UpdatingInPlace = m.Name, Healthy, Healthy, true, false
		m.UnmetGates, m.FailedHealthCheck, m.NeedsRemediation, m.HealthySince = nil, false, false, time.Time{}
		if m.HalfHandedOver = false; m.Update.IsOpen() {
			m.Update.State = UpdateUndone
		}
		if !h.ExternalEtcd {
			h.Etcd.Members = append(h.Etcd.Members, Member{ID: MemberID(i + 1), Name: m.Node, Alive: true})
		}
	}
	return h
}

// withUnusedName returns a copy whose next Machine is called new1, or the first such name that is free.
func (o *Observation) withUnusedName() Observation {
	named := *o
	for n := 1; ; n++ {
		named.UnusedName = fmt.Sprintf("new%d", n)
		if _, taken := o.MachineNamed(named.UnusedName); !taken {
			return named
		}
	}
}

// After returns the Observation once an action has succeeded, with a new Machine joined and a deleted one drained.
func (o *Observation) After(action Action) Observation {
	next := *o
	next.Machines, next.Etcd.Members = slices.Clone(o.Machines), slices.Clone(o.Etcd.Members)
	action.assume(&next)
	return next.withUnusedName()
}

func (o *Observation) machineToChange(name string) *Machine {
	return &o.Machines[slices.IndexFunc(o.Machines, func(m Machine) bool { return m.Name == name })]
}

func (o *Observation) assumeAdmitted(revision string) {
	switch revision {
	case o.Admitted.Name:
	case o.Spec.Name:
		*o = *o.withSpecAdmitted()
		if o.KubeadmConfig == ConfigSynced {
			o.KubeadmConfig = ConfigDrifted
		}
	case o.Fallback.Name:
		o.Admitted = o.Fallback
		for i, m := range o.Machines {
			o.Machines[i].MatchesAdmitted = m.Version.Equals(o.Fallback.Version)
		}
	}
}

func (o *Observation) assumeJoined(m CreateMachine) {
	o.Machines = append(o.Machines, Machine{
		Name: m.Machine, Node: m.Machine, Created: o.Now, Provisioned: o.Now, Version: o.Admitted.Version, FailureDomain: m.FailureDomain,
		Revision: o.Admitted.Name, MatchesAdmitted: true, MatchesSpec: o.Admitted.Name == o.Spec.Name, Hooked: true,
		Components: Healthy, NodeReady: Healthy, HealthySince: o.Now, UnhealthySince: o.Now, Replaces: o.Record.Remediation,
	})
	if o.ExternalEtcd {
		return
	}
	var last MemberID
	for _, member := range o.Etcd.Members {
		last = max(last, member.ID)
	}
	o.Etcd.Members = append(o.Etcd.Members, Member{ID: last + 1, Name: m.Machine, Alive: true})
}

// assumeFounded adds the Machine that a cluster begins with.
func (o *Observation) assumeFounded(m CreateMachine) {
	o.assumeJoined(m)
	if member, isMember := o.Etcd.MemberOn(m.Machine); isMember {
		o.Etcd.Known, o.Etcd.Leader = true, member.ID
	}
	o.Past.Reported, o.Past.ClusterInitialized, o.Reachable, o.KubeadmConfig = InitDone, true, true, ConfigSynced
}
