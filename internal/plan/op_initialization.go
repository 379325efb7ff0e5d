package plan

import (
	"cmp"
	"slices"
	"time"
)

// InitReport is what a control plane's status says about kubeadm init.
type InitReport int

// The values of InitReport.
const (
	// InitUnknown is a status that was never written or was lost, or one that waits for restored Machines.
	InitUnknown InitReport = iota
	InitPending
	InitDone
)

// Past is the evidence of what happened to a control plane before this Observation.
type Past struct {
	// UID and Created are those of the control plane's object.
	UID     string
	Created time.Time
	// Reported is what its stored status says.
	Reported InitReport
	// ClusterInitialized is what the Cluster's status says.
	ClusterInitialized bool
	// Leftovers names the objects that only an earlier life of this cluster can have left. They need be looked for
	// only while LooksForLeftovers is true.
	Leftovers []string
	// LastArrival is the latest creationTimestamp of the control plane and its Machines.
	LastArrival time.Time
}

// Initialized reports whether there is any evidence that kubeadm init has ever finished. A second init would make
// an empty cluster with the same certificates and endpoint, so the weakest trace is enough.
func (o *Observation) Initialized() bool {
	return o.remembersInit() || o.showsInitNow()
}

func (o *Observation) remembersInit() bool {
	return o.Past.Reported == InitDone || o.Past.ClusterInitialized || o.Record.Origin.Initialized || o.recreated() ||
		slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.ShowsInit })
}

// showsInitNow reports whether the cluster's own answer counts as the end of kubeadm init. If init finishes while
// its Machine is being replaced, the answer does not count: that etcd is about to go, and the next Machine must run init.
func (o *Observation) showsInitNow() bool {
	if !o.Reachable || o.KubeadmConfig == ConfigMissing {
		return false
	}
	doomed := len(o.Machines) == 1 && (o.Machines[0].Deleting || o.Machines[0].NeedsRemediation)
	return !doomed || o.remembersInit()
}

// initReport says "done" only on the cluster's own answer, since Cluster API starts the workers on that word.
func (o *Observation) initReport() InitReport {
	switch {
	case o.Past.Reported == InitDone:
		return InitDone
	case o.recreated() && o.Record.Origin.UID == "":
		// Until an Origin is stored, the missing status is the only sign that the object is a restored one.
		return InitUnknown
	case o.showsInitNow():
		return InitDone
	}
	return InitPending
}

// createCertificates makes the CAs that the owner has not supplied, but only while no Machine can have seen one.
func (o *Observation) createCertificates() *Step {
	c := o.Certificates
	if !c.Wanted || !c.Generable || c.Problem != "" || o.Initialized() || len(o.Machines)+o.Orphans > 0 {
		return nil
	}
	return act(CreateCertificates, Initializing, "Creating the cluster's certificate authorities")
}

// initialize brings up the first Machine. Until that Machine answers nothing can be known about it, so only a health check replaces it.
func (o *Observation) initialize() *Step {
	if len(o.Machines) == 0 {
		if blocked := o.cannotBuild(); blocked != nil {
			return blocked
		}
		step := act(CreateInitMachine, Initializing, "Creating the first Machine, at revision "+o.Admitted.Name)
		step.FailureDomain = o.emptiestDomain()
		return step
	}
	if m, ok := find(o.Machines, isDeleting); ok {
		if m.Hooked && m.Drained {
			return release(m, "the cluster was never initialized")
		}
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	return cmp.Or(o.remediate(), poll(WaitingForInit, "Waiting for kubeadm init to finish on Machine %s", o.Machines[0].Name))
}
