package plan

import (
	"slices"
	"time"

	"github.com/blang/semver/v4"
)

// topologyQuiet is how long a change from a ClusterClass must have stood. One commit can change a class and its templates,
// which reach the control plane as two writes, and the first must not be rolled out alone.
const topologyQuiet = 5 * time.Second

// topologyPatience is how long a change waits for a topology that fails to apply, where nobody has asked for gates.
// It may be the fix of a bad rollout, and the failure may be that of some other object.
const topologyPatience = time.Minute

// Topology is what a Cluster's topology asks for, and how far Cluster API has come with it. The zero value is no topology.
type Topology struct {
	Version semver.Version
	// Generation is the Cluster's.
	Generation int64
	// Unsettled says why Cluster API may have handed down only part of a change.
	Unsettled string
	// Upgrading is true until the control plane and the workers all have the Version.
	Upgrading bool
}

func (t Topology) exists() bool { return t.Version.Major != 0 }

// Withdrawal is a version that Keelson took out of the spec, for the topology's. It is on record until the two agree.
type Withdrawal struct {
	Version string `json:"version"`
	For     string `json:"for"`
	// Generation makes it void after another edit, by which the owner may have asked for that version again.
	Generation int64 `json:"generation"`
}

// WithdrawVersion puts spec.version back to the one that runs, in one write with the Record that says so.
// Cluster API hands down no other version while it takes the control plane to be upgrading.
type WithdrawVersion struct {
	To     string
	Record Record
}

func (o *Observation) withdrawal() Withdrawal {
	return Withdrawal{Version: o.Spec.Version.String(), For: o.Topology.Version.String(), Generation: o.Topology.Generation}
}

// runningVersion returns the newest version that a Machine has joined at.
func (o *Observation) runningVersion() (running semver.Version) {
	for _, m := range o.Machines {
		if m.Node != "" && m.Version.GT(running) {
			running = m.Version
		}
	}
	return running
}

// HeldOver returns the one version that some Machines run, if a topology has asked for a later one. That may then be changed.
func HeldOver(machines []Machine, asked semver.Version) (running semver.Version, isHeld bool) {
	running = (&Observation{Machines: machines}).runningVersion()
	hasAnother := slices.ContainsFunc(machines, func(m Machine) bool { return !sameVersion(m.Version, running) })
	return running, running.Major != 0 && !hasAnother && asked.GTE(running) && !sameVersion(asked, running)
}

// specVersionAbandoned reports whether the topology has gone back from the spec's version, or on to another that takes its place.
func (o *Observation) specVersionAbandoned() bool {
	spec, wanted, running := o.Spec.Version, o.Topology.Version, o.runningVersion()
	switch {
	case !o.Topology.exists() || sameVersion(spec, wanted) || running.Major == 0:
		return false
	case spec.GT(wanted):
		return true
	case sameVersion(spec, running):
		return false
	}
	// A step of an upgrade is a minor in between. An extension may plan others, and shows that by handing the same one down again.
	return (spec.Minor == wanted.Minor || spec.Minor <= running.Minor) && o.Record.Withdrawn != o.withdrawal()
}

// awaitWithdrawal returns the wait that keeps any Machine from being built at an abandoned version, or nil.
func (o *Observation) awaitWithdrawal() *Wait {
	switch {
	case !o.specVersionAbandoned():
		return nil
	case sameVersion(o.runningVersion(), o.Spec.Version):
		const format = "A Machine already runs v%s, which cannot be lowered to the topology's v%s: set spec.topology.version to v%[1]s again"
		return wait(WaitingForTopology, format, o.Spec.Version, o.Topology.Version)
	}
	return poll(WaitingForTopology, "Taking back version v%s, which the Cluster's topology no longer asks for", o.Spec.Version)
}

// withdraw works beside the step, so that a refusal of that write holds up no repair.
func (o *Observation) withdraw(p *pass) {
	if sameVersion(o.Spec.Version, o.Topology.Version) || !o.Topology.exists() {
		p.Record.Withdrawn = Withdrawal{}
	}
	running := o.runningVersion()
	if !o.specVersionAbandoned() || sameVersion(running, o.Spec.Version) || p.Record != o.Record || p.Admits {
		return
	}
	p.Withdraw = &WithdrawVersion{To: "v" + running.String(), Record: p.Record}
	p.Withdraw.Record.Withdrawn = o.withdrawal()
}

// awaitTopologyAtRest returns the wait for the whole of a commit to have been handed down, or nil.
func (o *Observation) awaitTopologyAtRest(kind workKind) *Wait {
	const partial = "Revision %s may be only part of a change, and waits: %s"
	// An emergency does not wait for some other part of the topology to be mended.
	unsettled := o.Topology.Unsettled != "" && kind&(rescue|expedited) == 0
	patienceEnds := o.arrival().Time.Add(topologyPatience)
	switch quietFrom := o.arrival().Time.Add(topologyQuiet); {
	case !o.Topology.exists() || kind&renaming != 0 || len(o.Machines) == 0:
		return nil
	case o.specVersionAbandoned():
		return o.awaitWithdrawal()
	case kind&ofWorkers == 0 && !sameVersion(o.Spec.Version, o.Topology.Version) && !o.raisesVersion():
		// After a withdrawal the spec still has what the class's patches made for the other version.
		return wait(WaitingForTopology, "Waiting for version v%s to arrive from the Cluster's topology", o.Topology.Version)
	case unsettled && !o.ungated() && !o.neverWorked():
		return wait(WaitingForTopology, partial, o.Spec.Name, o.Topology.Unsettled)
	case unsettled && o.Now.Before(patienceEnds):
		return wait(WaitingForTopology, partial, o.Spec.Name, o.Topology.Unsettled).until(patienceEnds)
	case o.Now.Before(quietFrom):
		return wait(WaitingForTopology, "Waiting a moment for the rest of the change that revision %s is part of", o.Spec.Name).until(quietFrom)
	}
	return nil
}

func (o *Observation) raisesVersion() bool {
	return slices.ContainsFunc(o.Machines, func(m Machine) bool { return !sameVersion(m.Version, o.Spec.Version) })
}

// finishingUpgrade returns the kind of work to add for a revision, if the cluster is between two versions until that has rolled out.
// Cluster API repairs no worker in that state, since kubeadm joins none to a control plane of another minor.
func (o *Observation) finishingUpgrade(r Revision) workKind {
	running := o.runningVersion()
	isOlder := func(m Machine) bool { return m.Version.LT(running) }
	begun := r.Name == o.Admitted.Name && sameVersion(running, r.Version) && slices.ContainsFunc(o.Machines, isOlder)
	// An upgrade across several minors leaves the workers behind until its last step.
	leftBehind := func(d Deployment) bool { return d.FromTopology && d.Replicas > 0 && d.Runs.Minor < running.Minor }
	if begun || (o.Topology.exists() && r.Version.Minor > running.Minor && slices.ContainsFunc(o.Deployments.All, leftBehind)) {
		return finishing
	}
	return 0
}
