package plan

import (
	"fmt"
	"slices"
	"time"
)

// Forecast is what the planner would do about a spec if nothing failed and nothing else changed.
type Forecast struct {
	// Deletes names the existing Machines that would go, in order, once nothing holds them. Creates counts the new ones.
	Deletes []string
	Creates int
	// Held is what keeps the first of them from going now.
	Held *Hold
	// NotBefore is set when the only cause is a rollout.after that has yet to come.
	NotBefore time.Time
	// Waiting says what the control plane has to wait for in any case, such as a Machine's health.
	Waiting string
}

// Predict runs the planner to the end in a world where every step succeeds. Health that was not observed is taken as good.
func Predict(o Observation) Forecast {
	var f Forecast
	if o.Deleting || o.Unready != "" || len(o.Machines) == 0 {
		f.Waiting = Next(o).Message
		return f
	}
	if !o.Reachable {
		o = o.healed()
	}
	if o.withSpecAdmitted().countDue() == 0 && o.RolloutAfter.After(o.Now) {
		f.NotBefore, o.Now = o.RolloutAfter, o.RolloutAfter
	}

	now := o
	step := Next(now)
	for range maxBookkeeping {
		if step.Action != UpdateRecord && step.Action != SyncKubeadmConfig {
			break
		}
		now = now.After(step)
		step = Next(now)
	}
	if f.Held = step.Held; step.Action == Wait && step.Reason != step.Held.reason() {
		f.Waiting = step.Message
	}

	free := o.withSpecAdmitted()
	free.Holds, free.Fleet, free.TopologyVersion, free.Running = nil, Fleet{}, "", Revision{}
	free.VersionFacts, free.Admitted.Unbuildable = Observation{}.VersionFacts, ""
	// Each Machine costs a handful of steps. The bound only guards against a fault in the planner.
	for range 20 * (len(o.Machines) + o.Replicas) {
		step := Next(free)
		switch step.Action {
		case UpdateAddons:
			return f
		case Wait:
			free = free.healed()
			continue
		case DeleteMachine:
			if slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Name == step.Machine }) {
				f.Deletes = append(f.Deletes, step.Machine)
			}
		case CreateMachine:
			f.Creates++
		}
		free = free.After(step)
	}
	return f
}

// maxBookkeeping is more than the steps that can come between an edit and its first real one.
const maxBookkeeping = 5

// healed is the Observation once every wait has ended well.
func (o Observation) healed() Observation {
	o.Initialized, o.Reachable, o.MissingCertificates, o.KubeadmConfig = true, true, nil, ConfigSynced
	o.Machines = slices.DeleteFunc(slices.Clone(o.Machines), isDeleting)
	o.Etcd = Etcd{Known: true, Leader: 1}
	for i := range o.Machines {
		m := &o.Machines[i]
		m.Node, m.Components, m.NodeReady, m.Hooked = m.Name, Healthy, Healthy, true
		m.UnmetGates, m.FailedHealthCheck, m.NeedsRemediation, m.HealthySince = nil, false, false, time.Time{}
		if !o.ExternalEtcd {
			o.Etcd.Members = append(o.Etcd.Members, Member{ID: MemberID(i + 1), Name: m.Node, Alive: true})
		}
	}
	return o
}

// After returns the Observation once a step has succeeded, with a new Machine joined and a deleted one drained.
func (o Observation) After(step Step) Observation {
	o.Machines, o.Etcd.Members = slices.Clone(o.Machines), slices.Clone(o.Etcd.Members)
	target := slices.IndexFunc(o.Machines, func(m Machine) bool { return m.Name == step.Machine })
	switch step.Action {
	case UpdateRecord:
		o = o.afterRecord(step.Record)
	case CreateInitMachine, CreateMachine:
		o = o.afterCreate(step.FailureDomain)
	case DeleteMachine:
		o.Machines[target].Deleting, o.Machines[target].Drained = true, true
	case MoveLeader:
		o.Etcd.Leader = step.Member
	case RemoveMember:
		o.Etcd.Members = slices.DeleteFunc(o.Etcd.Members, func(m Member) bool { return m.ID == step.Member })
	case ReleaseHook:
		o.Machines = slices.Delete(o.Machines, target, target+1)
	case SyncKubeadmConfig:
		o.KubeadmConfig = ConfigSynced
	case DeleteAllMachines:
		o.Machines = nil
	}
	return o
}

func (o Observation) afterRecord(record Record) Observation {
	switch record.Admitted {
	case o.Admitted.Name:
	case o.Spec.Name:
		o = o.withSpecAdmitted()
		if o.KubeadmConfig == ConfigSynced {
			o.KubeadmConfig = ConfigDrifted
		}
	default:
		o.Admitted = o.Running
		for i, m := range o.Machines {
			o.Machines[i].MatchesAdmitted = m.Version.Equals(o.Running.Version)
		}
	}
	o.Record = record
	return o
}

func (o Observation) afterCreate(failureDomain string) Observation {
	name := ""
	for n := 1; name == "" || slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Name == name }); n++ {
		name = fmt.Sprintf("new%d", n)
	}
	o.Machines = append(o.Machines, Machine{
		Name: name, Node: name, Created: o.Now, Version: o.Admitted.Version, FailureDomain: failureDomain,
		MatchesAdmitted: true, MatchesSpec: o.Admitted.Name == o.Spec.Name, Hooked: true,
		Components: Healthy, NodeReady: Healthy, HealthySince: o.Now, UnhealthySince: o.Now, Replaces: o.Record.Remediation,
	})
	if !o.ExternalEtcd {
		var last MemberID
		for _, m := range o.Etcd.Members {
			last = max(last, m.ID)
		}
		o.Etcd.Members = append(o.Etcd.Members, Member{ID: last + 1, Name: name, Alive: true})
		if !o.Initialized {
			o.Etcd.Known, o.Etcd.Leader = true, last+1
		}
	}
	if !o.Initialized {
		o.Initialized, o.Reachable, o.KubeadmConfig = true, true, ConfigSynced
	}
	return o
}
