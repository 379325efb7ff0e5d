package plan

import (
	"slices"
	"time"
)

// initialization brings up the first Machine. Nothing can be known about that until it answers, so only a health check replaces it.
type initialization struct{ base }

func (o initialization) step() Step {
	switch {
	case o.Initialized():
		return nil
	case len(o.Machines) == 0:
		create := CreateInitMachine{FailureDomain: o.emptiestDomain()}
		return o.cannotBuild().orElse(do(create, Initializing, "Creating the first Machine, at revision %s", o.Admitted.Name))
	}
	if m, ok := find(o.Machines, isDeleting); ok {
		if m.Hooked && m.Drained {
			return release(m, "the cluster was never initialized")
		}
		return wait(WaitingForDeletion, "Waiting for Machine %s to be deleted", m.Name)
	}
	if step := remediation(o).step(); step != nil {
		return step
	}
	return poll(WaitingForInit, "Waiting for kubeadm init to finish on Machine %s", o.Machines[0].Name)
}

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

// neverWorked reports whether a cluster is known to have nothing that a policy could protect. A lack of evidence is not enough,
// since a restore or a move loses some: the record must have been written on this very object, and the status must agree.
func (o *Observation) neverWorked() bool {
	watchedFromBirth := o.Record.Origin.UID != "" && o.Record.Origin.UID == o.Past.UID && o.Past.Reported == InitPending
	return watchedFromBirth && !o.Initialized() && !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Node != "" })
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
func (o *Observation) initReport(stored, next Record) InitReport {
	switch {
	case o.Past.Reported == InitDone:
		return InitDone
	case o.recreated() && o.Record.Origin.UID == "":
		// Until an Origin is stored, the missing status is the only sign that the object is a restored one.
		return InitUnknown
	case next.Origin.Initialized && !stored.Origin.Initialized:
		// The status can be lost, so it says that the cluster is initialized only once the stored record does.
		return InitPending
	case o.showsInitNow():
		return InitDone
	}
	return InitPending
}
