package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/rules/versions"
)

// Forecast is what the planner would do about a spec if nothing failed and nothing else changed.
type Forecast struct {
	// Deletes names the existing Machines that would go, in order, once nothing holds them. Creates counts the new ones.
	Deletes []string
	Creates int
	// Held is what keeps the first of them from going now. It is the first of Gates, which lists every gate that is shut.
	Held  *Hold
	Gates []Hold
	// Machines judges the existing Machines, as of NotBefore if that is set.
	Machines []Verdict
	// NotBefore is set when the only cause is a rollout.after that has yet to come.
	NotBefore time.Time
	// Waiting says what the control plane has to wait for in any case, such as a Machine's health.
	Waiting string
}

// Predict runs the planner to the end in a world where every step succeeds. Health that was not observed is taken as good.
func Predict(o Observation) Forecast {
	var f Forecast
	// Putting a Secret back, or taking back a skip, takes a moment and changes nothing about a rollout.
	o.Spec.LostSecrets, o.Admitted.LostSecrets, o.MachineSets = nil, nil, MachineSets{}
	if o.Deleting || o.Unmanageable != "" || len(o.Machines) == 0 {
		f.Waiting, f.Machines = Next(o).Message, o.Verdicts()
		if o.Unmanageable == "" && !o.Deleting {
			f.Waiting = o.awaitOrWork().Message
		}
		return f
	}
	if o.withSpecAdmitted().countDue() == 0 && o.RolloutAfter.After(o.Now) {
		f.NotBefore, o.Now = o.RolloutAfter, o.RolloutAfter
	}
	f.Machines = o.Verdicts()
	// A restore or a move delays a rollout, but changes nothing about it.
	o.keepPolicies(&o.Record)
	o.Record.Origin = o.origin()
	outage := o.reportedOutage()
	if !o.Reachable {
		o = o.healed()
	}

	now := o.withUnusedName()
	d := Next(now)
	for range maxBookkeeping {
		if d.Action != UpdateRecord && d.Action != SyncKubeadmConfig {
			break
		}
		now = now.After(d)
		d = Next(now)
	}
	if f.Held, f.Gates = d.Held, d.Gates; d.Action == Wait && (d.Held == nil || string(d.Reason) != d.Held.Reason) {
		f.Waiting = d.Message
	}
	f.Waiting = cmp.Or(outage, f.Waiting)

	free := o.withSpecAdmitted().withUnusedName()
	free.Holds, free.Fleet, free.TopologyVersion, free.Fallback, free.Incomparable = nil, Fleet{}, "", Revision{}, ""
	free.VersionFacts, free.VersionFactsProblem, free.Admitted.Unbuildable, free.Record.NextMachine = versions.Facts{}, "", "", NextMachine{}
	free.Record.AwaitedPolicies = ""
	// Each Machine costs a handful of steps. The bound only guards against a fault in the planner.
	for range 20 * (len(o.Machines) + o.Replicas) {
		d := Next(free)
		switch {
		case d.Action == UpdateAddons:
			return f
		case d.Action == Wait:
			free = free.healed()
			continue
		case d.Action == DeleteMachine && slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Name == d.Machine }):
			f.Deletes = append(f.Deletes, d.Machine)
		case d.Action == CreateMachine:
			f.Creates++
		}
		free = free.After(d)
	}
	return f
}

// awaitOrWork is the first step of a control plane that has no Machine, past any bookkeeping.
func (o *Observation) awaitOrWork() *Step {
	if step := o.prerequisite(); step != nil {
		return step
	}
	return o.work(true)
}

// maxBookkeeping is more than the steps that can come between an edit and its first real one.
const maxBookkeeping = 8

// healed returns the Observation once every wait has ended well.
func (o *Observation) healed() Observation {
	h := *o
	h.Past.Reported, h.Reachable, h.Certificates, h.KubeadmConfig = InitDone, true, Certificates{}, ConfigSynced
	h.Machines = slices.DeleteFunc(slices.Clone(o.Machines), isDeleting)
	h.Etcd, h.Recovery, h.Record.Restore = Etcd{Known: true, Leader: 1}, Recovery{}, Restore{}
	for i := range h.Machines {
		m := &h.Machines[i]
		m.Node, m.Components, m.NodeReady, m.Hooked, m.UpdatingInPlace = m.Name, Healthy, Healthy, true, false
		m.UnmetGates, m.FailedHealthCheck, m.NeedsRemediation, m.HealthySince = nil, false, false, time.Time{}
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
		if !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Name == named.UnusedName }) {
			return named
		}
	}
}

// After returns the Observation once a Decision's step has succeeded, with a new Machine joined and a deleted one drained.
func (o *Observation) After(d Decision) Observation {
	next := *o
	next.Machines, next.Etcd.Members = slices.Clone(o.Machines), slices.Clone(o.Etcd.Members)
	isTarget := func(m Machine) bool { return m.Name == d.Machine }
	switch d.Action {
	case Wait, UpdateAddons, RemoveFinalizer:
	case UpdateRecord, DiscardMachine:
		next.store(d.Record)
	case CreateCertificates:
		next.Certificates = Certificates{}
	case CreateInitMachine, CreateMachine:
		next.add(d.Machine, d.FailureDomain)
	case DeleteMachine:
		m := &next.Machines[slices.IndexFunc(next.Machines, isTarget)]
		m.Deleting, m.Drained = true, true
	case StopAPIServer, DeleteStopPod:
		m := &next.Machines[slices.IndexFunc(next.Machines, isTarget)]
		if m.StopPod.Exists = d.Action == StopAPIServer; m.StopPod.Exists {
			m.APIServer = Unhealthy
		}
	case MoveLeader:
		next.Etcd.Leader = d.Member
	case RemoveMember, ReleaseHook:
		next.Etcd.Members = slices.DeleteFunc(next.Etcd.Members, func(m Member) bool { return m.ID == d.Member })
		next.Machines = slices.DeleteFunc(next.Machines, isTarget)
	case SyncKubeadmConfig:
		next.KubeadmConfig = ConfigSynced
	case FenceMachines:
		next.Machines = slices.DeleteFunc(next.Machines, func(m Machine) bool { return slices.Contains(d.Fenced, m.Name) })
		next.Reachable, next.Etcd = false, Etcd{}
	case CreateRestoredMachine:
		next.addRestored(d.Machine, d.FailureDomain)
	case DeleteStaleNodes:
		next.Recovery.StaleNodes = nil
	case Compact:
		next.Etcd.Compactable = false
	case Defragment:
		member := &next.Etcd.Members[slices.IndexFunc(next.Etcd.Members, func(m Member) bool { return m.ID == d.Member })]
		member.Size = member.InUse
	case DisarmNoSpace:
		next.Etcd.Alarms = nil
	case DeleteAllMachines:
		next.Machines = nil
	default:
		panic("no forecast for the action " + d.Action)
	}
	return next.withUnusedName()
}

func (o *Observation) store(record Record) {
	switch record.Admitted {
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
	o.Record = record
}

func (o *Observation) addRestored(name, failureDomain string) {
	if request, _ := o.CurrentRestore(); request.Revision == o.Spec.Name {
		o.Admitted = o.Spec
	} else {
		o.Admitted.Name = request.Revision
	}
	o.add(name, failureDomain)
	o.Machines[0].Restored, o.Reachable, o.Recovery.ServesSnapshot, o.Past.ClusterInitialized = true, true, true, true
	o.Etcd.Known, o.Etcd.Leader, o.KubeadmConfig = true, o.Etcd.Members[0].ID, ConfigSynced
}

func (o *Observation) add(name, failureDomain string) {
	initialized := o.Initialized()
	o.Machines = append(o.Machines, Machine{
		Name: name, Node: name, Created: o.Now, Provisioned: o.Now, Version: o.Admitted.Version, FailureDomain: failureDomain,
		Revision: o.Admitted.Name, MatchesAdmitted: true, MatchesSpec: o.Admitted.Name == o.Spec.Name, Hooked: true,
		Components: Healthy, NodeReady: Healthy, HealthySince: o.Now, UnhealthySince: o.Now, Replaces: o.Record.Remediation,
	})
	if !o.ExternalEtcd {
		var last MemberID
		for _, m := range o.Etcd.Members {
			last = max(last, m.ID)
		}
		o.Etcd.Members = append(o.Etcd.Members, Member{ID: last + 1, Name: name, Alive: true})
		if !initialized {
			o.Etcd.Known, o.Etcd.Leader = true, last+1
		}
	}
	if !initialized {
		o.Past.Reported, o.Reachable, o.KubeadmConfig = InitDone, true, ConfigSynced
	}
}
