package plan

import "slices"

// UnhealthyWorker is a worker's Machine that a health check wants replaced.
type UnhealthyWorker struct {
	Name, MachineSet string
	// Outdated is true if that MachineSet has another template than its MachineDeployment. Cluster API then leaves it to the rollout.
	Outdated bool
	// Lacks names a template of that MachineSet that is gone, as after Git has pruned it, or that cannot be read.
	Lacks string
}

// tendWorkers does for workers what Cluster API leaves undone while they wait.
func (o *Observation) tendWorkers(p *pass) {
	p.Until = o.earliest(p.Until, o.nextLookAtWorkers(p))
	for _, d := range o.Deployments.All {
		// Cluster API passes no edit of the topology on to a MachineDeployment that has a version coming.
		skipped := d.FromTopology && !sameVersion(d.Version, o.Topology.Version) && o.Topology.exists() && p.Held != nil
		if skipped && d.TopologyReplicas != nil && *d.TopologyReplicas != d.Replicas {
			if p.Workers.Scale == nil {
				p.Workers.Scale = map[string]int{}
			}
			p.Workers.Scale[d.Name] = *d.TopologyReplicas
		}
		p.Workers.Remediate = append(p.Workers.Remediate, o.workersToRemediate(d)...)
	}
}

// workersToRemediate picks the Machines whose rollout, to which Cluster API leaves them, stands still.
// None goes unless its MachineSet can replace it.
func (o *Observation) workersToRemediate(d Deployment) (names []string) {
	raisedWithControlPlane := o.VersionWaits() && d.Version.GT(o.Admitted.Version)
	if (!d.standsStill() && !raisedWithControlPlane) || d.LeftToOwner || d.ReplacedByHand || !o.available() {
		return nil
	}
	// Cluster API is about to delete those of the current template, and does not count Keelson's.
	inFlight := d.Remediating + howMany(d.Unhealthy, func(worker UnhealthyWorker) bool { return !worker.Outdated })
	for _, worker := range d.Unhealthy {
		set, known := find(o.MachineSets.Sets, func(set MachineSet) bool { return set.Name == worker.MachineSet })
		if known && worker.Outdated && worker.Lacks == "" && o.canGetWorker(set) && inFlight+len(names) < d.MaxInFlight {
			names = append(names, worker.Name)
		}
	}
	return names
}

// canGetWorker reports whether a MachineSet passes Cluster API's preflight checks, or skips them on Keelson's word.
func (o *Observation) canGetWorker(set MachineSet) bool {
	stable := !slices.ContainsFunc(o.Machines, func(m Machine) bool { return !sameVersion(m.Version, o.Spec.Version) })
	return set.Skip == SkipLent || (stable && (set.Version.Major == 0 || o.fitsRunningVersion(set)))
}

// UnreplaceableWorker says which unhealthy worker stays for want of a template. It is empty if none does.
func (o *Observation) UnreplaceableWorker() string {
	for _, d := range o.Deployments.All {
		if worker, found := find(d.Unhealthy, func(worker UnhealthyWorker) bool { return worker.Lacks != "" }); found {
			return "The unhealthy worker " + worker.Name + " stays, since no other could be made: put back " + worker.Lacks
		}
	}
	return ""
}
