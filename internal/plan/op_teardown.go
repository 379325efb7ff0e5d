package plan

import (
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// teardown deletes the control plane. etcd is left alone, since every member goes.
type teardown struct {
	base
	pass *pass
}

// DeleteAllMachines releases every Machine's hook, and deletes the Machine.
type DeleteAllMachines struct{}

func (DeleteAllMachines) assume(o *Observation) { o.Machines = nil }

// RemoveFinalizer lets the control plane's own object go.
type RemoveFinalizer struct{}

func (RemoveFinalizer) assume(*Observation) {}

func (o teardown) step() Step {
	// Cluster API deletes the workers before the control plane, so the Cluster's deletion is the earliest sign.
	if _, ask := o.lastSnapshot(); ask {
		o.pass.SnapshotFor = o.lastSnapshotPurpose()
	}
	if !o.Deleting {
		return nil
	}
	return o.guardCreation(o.deleteEverything(), &o.pass.Record)
}

func (o teardown) deleteEverything() Step {
	switch {
	case len(o.Machines) == 0 && len(o.Recovery.Staged) > 0:
		return wait(WaitingForDeletion, "Waiting for the staged Machine %s to be deleted", o.Recovery.Staged[0].Name)
	case len(o.Machines) == 0:
		return o.awaitClosing().orElse(do(RemoveFinalizer{}, Deleting, "Every control-plane Machine is gone"))
	case o.ClusterGone:
		return poll(WaitingForCluster, "The Cluster is gone, and Cluster API deletes no Machine without it: "+
			"restore the Cluster, or remove Machine %s and its host by hand", o.Machines[0].Name)
	case len(o.Workers) > 0:
		return poll(WaitingForWorkers, "Waiting for the workers to be deleted first: %s", abridge(o.Workers))
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Hooked || !m.Deleting }):
		return o.deleteMachines()
	}
	return wait(WaitingForDeletion, "Waiting for the control-plane Machines to be deleted")
}

const (
	// lastSnapshotPatience bounds the wait for the last snapshot, and transferPatience that for one which is being uploaded.
	lastSnapshotPatience, transferPatience = 10 * time.Minute, 30 * time.Minute
	// closingPatience bounds the wait for a survey that never comes. One that comes has a minute for the store.
	closingPatience = time.Hour
)

// DeletionSnapshotPrefix begins the TakenFor of a cluster's last snapshot.
const DeletionSnapshotPrefix = "deletion of control plane "

func (o teardown) lastSnapshotPurpose() string { return DeletionSnapshotPrefix + o.Past.UID }

func (o teardown) lastSnapshots() []Snapshot {
	return filter(o.Snapshots, func(s Snapshot) bool { return s.TakenFor == o.lastSnapshotPurpose() })
}

func (o teardown) hasLastSnapshotIn(phase v1alpha1.SnapshotPhase) bool {
	return slices.ContainsFunc(o.lastSnapshots(), func(s Snapshot) bool { return s.Phase == phase })
}

func (o teardown) keepsSnapshots() bool {
	return o.EtcdPolicy.Snapshots != nil && !o.ExternalEtcd && o.Initialized()
}

// lastSnapshot says what is missing of the last snapshot, and whether to ask for one. It is empty if none is to be waited for.
func (o teardown) lastSnapshot() (missing string, ask bool) {
	switch {
	case !o.Deleting && !o.ClusterDeleting, !o.keepsSnapshots(), o.hasLastSnapshotIn(v1alpha1.SnapshotReady):
	// Nothing bounds how long the workers take, so further tries are left to the time when the Machines are to go.
	case !o.Deleting && len(o.lastSnapshots()) > 0:
	case o.Deleting && !o.Now.Before(o.lastSnapshotDeadline()):
	// A namespace that is deleted takes the Secrets and the Machines along at once, and none can be taken without those.
	case len(o.Certificates.Missing) > 0, !slices.ContainsFunc(o.Machines, func(m Machine) bool { return !m.Deleting }):
	// A cluster gets one try, since it is also silent to a manager that has just started.
	case !o.Etcd.Known && o.hasLastSnapshotIn(v1alpha1.SnapshotFailed):
	default:
		return o.awaitSnapshot(o.lastSnapshotPurpose())
	}
	return "", false
}

func (o teardown) lastSnapshotDeadline() time.Time {
	if o.hasLastSnapshotIn(v1alpha1.SnapshotRunning) {
		return o.Deleted.Add(transferPatience)
	}
	return o.Deleted.Add(lastSnapshotPatience)
}

func (o teardown) deleteMachines() Step {
	if missing, _ := o.lastSnapshot(); missing != "" {
		deadline := o.lastSnapshotDeadline()
		return poll(WaitingForLastSnapshot, "Before the Machines go, EtcdPolicy %s waits until %s for %s",
			o.EtcdPolicy.SnapshotsBy, utc(deadline), missing).until(deadline)
	}
	if deadline := o.Deleted.Add(lastSnapshotPatience); o.EtcdPolicyUnreadable != "" && o.Now.Before(deadline) {
		return poll(WaitingForLastSnapshot, "Waiting until %s to learn whether a last snapshot is wanted. %s",
			utc(deadline), o.EtcdPolicyUnreadable).until(deadline)
	}
	return do(DeleteAllMachines{}, Deleting, "Deleting every control-plane Machine")
}

// awaitClosing keeps the Cluster until its bucket knows of the deletion, so that the next cluster of its name need not wait.
func (o teardown) awaitClosing() *Wait {
	deadline := o.Deleted.Add(closingPatience)
	if !o.ClusterDeleting || !o.keepsSnapshots() || o.Survey.Closed || !o.Now.Before(deadline) {
		return nil
	}
	return poll(WaitingForStore, "Noting in the bucket that the Cluster was deleted on purpose").until(deadline)
}
