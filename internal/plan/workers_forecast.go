package plan

import (
	"slices"
	"time"
)

// PoolsNotHeld is said wherever a MachinePool is concerned.
const PoolsNotHeld = "no hold or policy can keep a MachinePool waiting, since its provider replaces its Machines"

// WorkerStart is what the replacement of a MachineDeployment's outdated Machines waits for.
type WorkerStart int

// The values of WorkerStart.
const (
	StartsAtOnce WorkerStart = iota
	// StartsAfterControlPlane is for a version that a topology hands to the control plane first.
	StartsAfterControlPlane
	StartsAtGates
	StartsWhenUnpaused
	StartsByHand
)

// WorkerVerdict is what would become of one MachineDeployment's Machines.
type WorkerVerdict struct {
	Deployment
	// Deletes and Creates count Machines, for a change of size too.
	Deletes, Creates int
	Start            WorkerStart
	// Held is true if Keelson keeps its outdated Machines in place, as things stand.
	Held bool
	// Gates are those that its rollout waits at, the control plane's first.
	Gates []ShutGate
}

// WorkerVerdicts judges every MachineDeployment, in order. It leaves the Gates to PredictWorkers.
func (o *Observation) WorkerVerdicts() (verdicts []WorkerVerdict) {
	for _, d := range o.Deployments.All {
		current := -d.Outdated
		for _, set := range o.MachineSets.Sets {
			if set.Deployment == d.Name {
				current += set.Replicas
			}
		}
		verdicts = append(verdicts, WorkerVerdict{
			Deployment: d, Deletes: d.Outdated + max(0, current-d.Replicas), Creates: max(0, d.Replicas-current),
			Start: o.startOf(d), Held: d.standsStill() && d.Outdated > 0 && !d.LeftToOwner,
		})
	}
	return verdicts
}

func (o *Observation) startOf(d Deployment) WorkerStart {
	switch {
	case d.LeftToOwner:
		return StartsWhenUnpaused
	case d.ReplacedByHand && !d.standsStill():
		return StartsByHand
	case d.isGated() && o.GatesWorkers():
		return StartsAtGates
	case d.FromTopology && d.upgrades() && d.Version.GT(o.runningVersion()):
		return StartsAfterControlPlane
	}
	return StartsAtOnce
}

// PredictWorkers says what would become of each MachineDeployment, if nothing failed and nothing else changed.
func PredictWorkers(o Observation, assume Assumptions) []WorkerVerdict {
	alone := o
	alone.Deployments = Deployments{}
	if assume.FleetReadable {
		o.Fleet.Unreadable = ""
	}
	verdicts := o.WorkerVerdicts()
	if !slices.ContainsFunc(verdicts, func(v WorkerVerdict) bool { return v.Outdated > 0 }) {
		return verdicts
	}
	first, own := Predict(alone, assume).Gates, Predict(o.withControlPlaneDone(), assume).Gates
	for i, v := range verdicts {
		switch {
		case v.Outdated == 0:
		case v.Start == StartsAfterControlPlane:
			verdicts[i].Gates = first
		case v.Start == StartsAtGates && v.Release.Template == v.Template:
			// A rollout that has been let through does not wait for a later change of the control plane.
			verdicts[i].Gates = filter(own, func(gate ShutGate) bool { return GateOf(gate.Reason).passes&replacement == 0 })
		case v.Start == StartsAtGates:
			verdicts[i].Gates = slices.Concat(first, filter(own, func(gate ShutGate) bool {
				return !slices.ContainsFunc(first, func(listed ShutGate) bool { return listed.Reason == gate.Reason })
			}))
		}
	}
	return verdicts
}

// withControlPlaneDone returns the Observation once every Machine of the control plane is current, when it is the workers' turn.
func (o *Observation) withControlPlaneDone() Observation {
	done := o.withSpecAdmitted().healed()
	done.Record.Admitted, done.Record.Digest = o.Spec.Name, o.Spec.Digest
	done.Replicas, done.RolloutAfter, done.TopologyVersion = len(done.Machines), time.Time{}, ""
	for i := range done.Machines {
		m := &done.Machines[i]
		m.MatchesSpec, m.MatchesAdmitted, m.Version, m.CertificatesExpire = true, true, o.Spec.Version, time.Time{}
	}
	return done
}

// VersionPutBack returns the running version if spec.version is about to be put back to it, because the topology has
// withdrawn or superseded the one that is held. It is otherwise empty.
func (o *Observation) VersionPutBack() string {
	if running := o.runningVersion(); o.specVersionAbandoned() && !sameVersion(running, o.Spec.Version) {
		return "v" + running.String()
	}
	return ""
}
