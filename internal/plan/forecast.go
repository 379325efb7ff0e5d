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
func Predict(s Snapshot) Forecast {
	var f Forecast
	if s.Deleting || s.Unready != "" || len(s.Machines) == 0 {
		f.Waiting = Next(s).Message
		return f
	}
	if !s.Reachable {
		s = s.healed()
	}
	if s.withSpecAdmitted().countDue() == 0 && s.RolloutAfter.After(s.Now) {
		f.NotBefore, s.Now = s.RolloutAfter, s.RolloutAfter
	}

	now := s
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

	free := s.withSpecAdmitted()
	free.Hold, free.Fleet, free.TopologyVersion, free.Running = nil, Fleet{}, "", Revision{}
	free.VersionFacts, free.Admitted.Unbuildable = Snapshot{}.VersionFacts, ""
	// Each Machine costs a handful of steps. The bound only guards against a fault in the planner.
	for range 20 * (len(s.Machines) + s.Replicas) {
		step := Next(free)
		switch step.Action {
		case UpdateAddons:
			return f
		case Wait:
			free = free.healed()
			continue
		case DeleteMachine:
			if slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Name == step.Machine }) {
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

// healed is the Snapshot once every wait has ended well.
func (s Snapshot) healed() Snapshot {
	s.Initialized, s.Reachable, s.MissingCertificates, s.KubeadmConfig = true, true, nil, ConfigSynced
	s.Machines = slices.DeleteFunc(slices.Clone(s.Machines), isDeleting)
	s.Etcd = Etcd{Known: true, Leader: 1}
	for i := range s.Machines {
		m := &s.Machines[i]
		m.Node, m.Components, m.NodeReady, m.Hooked = m.Name, Healthy, Healthy, true
		m.UnmetGates, m.FailedHealthCheck, m.NeedsRemediation, m.HealthySince = nil, false, false, time.Time{}
		if !s.ExternalEtcd {
			s.Etcd.Members = append(s.Etcd.Members, Member{ID: MemberID(i + 1), Name: m.Node, Alive: true})
		}
	}
	return s
}

// After returns the Snapshot once a step has succeeded, with a new Machine joined and a deleted one drained.
func (s Snapshot) After(step Step) Snapshot {
	s.Machines, s.Etcd.Members = slices.Clone(s.Machines), slices.Clone(s.Etcd.Members)
	target := slices.IndexFunc(s.Machines, func(m Machine) bool { return m.Name == step.Machine })
	switch step.Action {
	case UpdateRecord:
		s = s.afterRecord(step.Record)
	case CreateInitMachine, CreateMachine:
		s = s.afterCreate(step.FailureDomain)
	case DeleteMachine:
		s.Machines[target].Deleting, s.Machines[target].Drained = true, true
	case MoveLeader:
		s.Etcd.Leader = step.Member
	case RemoveMember:
		s.Etcd.Members = slices.DeleteFunc(s.Etcd.Members, func(m Member) bool { return m.ID == step.Member })
	case ReleaseHook:
		s.Machines = slices.Delete(s.Machines, target, target+1)
	case SyncKubeadmConfig:
		s.KubeadmConfig = ConfigSynced
	case DeleteAllMachines:
		s.Machines = nil
	}
	return s
}

func (s Snapshot) afterRecord(record Record) Snapshot {
	switch record.Admitted {
	case s.Admitted.Name:
	case s.Spec.Name:
		s = s.withSpecAdmitted()
		if s.KubeadmConfig == ConfigSynced {
			s.KubeadmConfig = ConfigDrifted
		}
	default:
		s.Admitted = s.Running
		for i, m := range s.Machines {
			s.Machines[i].MatchesAdmitted = m.Version.Equals(s.Running.Version)
		}
	}
	s.Record = record
	return s
}

func (s Snapshot) afterCreate(failureDomain string) Snapshot {
	name := ""
	for n := 1; name == "" || slices.ContainsFunc(s.Machines, func(m Machine) bool { return m.Name == name }); n++ {
		name = fmt.Sprintf("new%d", n)
	}
	s.Machines = append(s.Machines, Machine{
		Name: name, Node: name, Created: s.Now, Version: s.Admitted.Version, FailureDomain: failureDomain,
		MatchesAdmitted: true, MatchesSpec: s.Admitted.Name == s.Spec.Name, Hooked: true,
		Components: Healthy, NodeReady: Healthy, HealthySince: s.Now, UnhealthySince: s.Now, Replaces: s.Record.Remediation,
	})
	if !s.ExternalEtcd {
		var last MemberID
		for _, m := range s.Etcd.Members {
			last = max(last, m.ID)
		}
		s.Etcd.Members = append(s.Etcd.Members, Member{ID: last + 1, Name: name, Alive: true})
		if !s.Initialized {
			s.Etcd.Known, s.Etcd.Leader = true, last+1
		}
	}
	if !s.Initialized {
		s.Initialized, s.Reachable, s.KubeadmConfig = true, true, ConfigSynced
	}
	return s
}
