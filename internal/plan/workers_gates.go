package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/policy"
)

// Under a policy with workers, a MachineDeployment is paused whenever its template is not the one that Keelson has released.
// A webhook does the pausing, in the very write that changes the template, so no rollout can start in between. The planner
// only says which template is released. It asks the control plane's own gates, as if the workers' change were a revision.

const (
	// WorkerChangePrefix begins the name of a change of the workers, as no revision's does.
	WorkerChangePrefix = "workers-"
	// commitSpread is how long after an approval the other objects of its commit may still arrive.
	commitSpread = 30 * time.Second
	// workersPoll is the time between two looks at workers that roll, whose every change would otherwise wake the loop.
	workersPoll = 5 * time.Second
)

// Deployments are the Cluster's MachineDeployments, by name.
type Deployments struct {
	All []Deployment
	// Problem says why they could not be read.
	Problem string
}

// Deployment is one MachineDeployment.
type Deployment struct {
	Name string
	// Template is a digest of all that replaces its Machines.
	Template string
	// Release is the zero value unless it waits at the gates.
	Release Release
	// LeftToOwner is true if its owner has paused it. ReplacedByHand is true if a new template starts no rollout.
	// Such a one is never held, since Cluster API would then make no worker for it at all.
	LeftToOwner, ReplacedByHand bool
	// RestartsAt is its rollout.after, while that is still to come. It meets the gates only then.
	RestartsAt time.Time

	// Version is that of its template, and Runs the oldest of its MachineSets that have replicas.
	Version, Runs semver.Version
	// Kubeadm is true if kubeadm bootstraps its Machines, and SkipsChecks if its owner skips any of Cluster API's preflight checks.
	Kubeadm, SkipsChecks bool
	Replicas             int
	// Outdated counts the replicas of the MachineSets with another template, and Unavailable those that Replicas lacks.
	Outdated, Unavailable int

	// FromTopology is true if a topology writes it. TopologyReplicas is nil unless that also sets its size.
	FromTopology     bool
	TopologyReplicas *int

	// Unhealthy are the Machines that a health check wants replaced, the newest first. Remediating counts those that are going.
	Unhealthy                []UnhealthyWorker
	Remediating, MaxInFlight int
}

// Release is the template that a MachineDeployment may roll to. Stopped pauses that rollout for as long as a gate is shut.
type Release struct {
	Template string
	Stopped  bool
}

func (d Deployment) isGated() bool { return d.Release.Template != "" }

// standsStill reports whether Keelson keeps it paused.
func (d Deployment) standsStill() bool {
	return d.isGated() && (d.Release.Template != d.Template || d.Release.Stopped)
}

func (d Deployment) waits() bool {
	return d.isGated() && d.Release.Template != d.Template && d.Outdated > 0 && !d.LeftToOwner && !d.ReplacedByHand
}

func (d Deployment) rolls() bool {
	return d.Release.Template == d.Template && d.Outdated > 0 && !d.LeftToOwner && !d.ReplacedByHand
}

func (d Deployment) upgrades() bool { return d.Version.GT(d.Runs) }

// WorkerWork is what to write on MachineDeployments and their Machines. Like a Step, it must not rest on stale reads.
type WorkerWork struct {
	// Releases has the new Release of each MachineDeployment that gets one. The zero value takes it from the gates.
	Releases map[string]Release
	// Scale has new sizes, and Remediate the Machines to delete.
	Scale     map[string]int
	Remediate []string
}

// Changes reports whether there is anything to write.
func (w WorkerWork) Changes() bool { return len(w.Releases)+len(w.Scale)+len(w.Remediate) > 0 }

func (w *WorkerWork) release(d Deployment, release Release) {
	if d.Release == release {
		return
	}
	if w.Releases == nil {
		w.Releases = map[string]Release{}
	}
	w.Releases[d.Name] = release
}

func gatesWorkers(p policy.Policy) bool { return p.Workers }

// GatesWorkers reports whether the Cluster's MachineDeployments wait at the gates. That does not change while policies are unknown.
func (o *Observation) GatesWorkers() bool {
	unknown := o.Fleet.Unreadable != "" || len(o.AwaitedPolicies()) > 0
	return slices.ContainsFunc(o.Fleet.Policies, gatesWorkers) || (unknown && slices.ContainsFunc(o.Deployments.All, Deployment.isGated))
}

// WorkerChange names the templates of all the MachineDeployments together. An approval can give that name, as it can a revision's.
func (o *Observation) WorkerChange() string {
	hash := sha256.New()
	for _, d := range o.Deployments.All {
		hash.Write(fmt.Appendln(nil, d.Name, d.Template))
	}
	return fmt.Sprintf("%s%.8x", WorkerChangePrefix, hash.Sum(nil))
}

// WorkersWait reports whether a MachineDeployment has a change that has yet to be let through, or to be let go on.
func (o *Observation) WorkersWait() bool {
	return slices.ContainsFunc(o.Deployments.All, func(d Deployment) bool { return d.waits() || (d.rolls() && d.Release.Stopped) })
}

// WorkersChange reports whether a MachineDeployment at the gates has Machines to replace.
func (o *Observation) WorkersChange() bool {
	return slices.ContainsFunc(o.Deployments.All, func(d Deployment) bool { return d.waits() || d.rolls() })
}

func (o *Observation) workersHoldSlot() bool {
	return strings.HasPrefix(o.Record.Replacement.Revision, WorkerChangePrefix)
}

func (o *Observation) workersHaveBegun() bool {
	return o.workersHoldSlot() || slices.ContainsFunc(o.Deployments.All, func(d Deployment) bool { return d.Release.Stopped })
}

func (o *Observation) workersLeft() (left int) {
	for _, d := range filter(o.Deployments.All, Deployment.rolls) {
		left += d.Outdated
	}
	return left
}

func (o *Observation) rollingNames() string {
	return listOf(filter(o.Deployments.All, func(d Deployment) bool { return d.rolls() || o.failsInRollout(d) }))
}

func listOf(deployments []Deployment) string {
	var names []string
	for _, d := range deployments {
		names = append(names, d.Name)
	}
	return abridge(names)
}

// asWorkers returns the Observation in which the change of some MachineDeployments is the pending revision.
func (o *Observation) asWorkers(changed []Deployment) *Observation {
	w := *o
	w.Spec = Revision{Name: o.WorkerChange(), Version: o.Admitted.Version}
	if o.Spec.Name != o.Admitted.Name {
		// An edit of the control plane that waits is no part of this change.
		w.Machines = slices.Clone(o.Machines)
		for i, m := range w.Machines {
			w.Machines[i].MatchesSpec = m.MatchesAdmitted
		}
	}
	w.Fleet.Policies = filter(o.Fleet.Policies, gatesWorkers)
	w.Fleet.Stages = filter(o.Fleet.Stages, func(stage Stage) bool { return stage.Later.Workers })
	w.Record.Arrived, w.Changes = o.Record.WorkersArrived, nil
	if w.ChangesOnlyVersion = howMany(changed, Deployment.upgrades) == len(changed); !w.ChangesOnlyVersion {
		w.Changes = []string{"workers"}
	}
	if o.approved().Workers == w.Spec.Name {
		w.Approved, w.Record.Approved = Approval{Revision: w.Spec.Name}, Approval{Revision: w.Spec.Name}
	}
	if o.expedited().Workers == w.Spec.Name {
		w.Expedited, w.Record.Expedited = Approval{Revision: w.Spec.Name}, Approval{Revision: w.Spec.Name}
	}
	return &w
}

// tieToWorkers has an approval of a revision cover the workers as they are at that time, and spends it once they have rolled.
func (o *Observation) tieToWorkers(a, recorded Approval) Approval {
	if !o.GatesWorkers() || a.Revision == "" || o.Deployments.Problem != "" {
		return a
	}
	// Once its workers have had their turn, what comes is another commit. Under a restricted policy it may be anyone's.
	commitIsOver := a.Spent && o.workersHaveBegun()
	commitArrives := o.Now.Before(a.Given.Add(commitSpread)) && !commitIsOver && !o.restrictsWorkers()
	justGiven := a != recorded || a.Digest == "" || commitArrives
	switch change := o.WorkerChange(); {
	case justGiven && a.names(o.Spec) && (!a.Spent || a.Workers != ""):
		a.Workers = change
	case o.WorkersChange() && a.Revision == change && !a.Spent:
		a.Workers = change
	case commitIsOver && a.Workers != change:
		a.Workers = ""
	case o.WorkersChange():
	case a.Revision == change || a.Revision == a.Workers:
		a.Spent, a.Workers = true, ""
	case a.Spent:
		a.Workers = ""
	}
	return a
}

func (o *Observation) restrictsWorkers() bool {
	return slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.Restricted })
}
