package plan

import "github.com/keelson/keelson/api/v1alpha1"

// Survey is what was last found in the bucket about a cluster. A controller of its own looks, so that no pass waits for a store.
type Survey struct {
	// Done is false until that controller has looked at the store that the policy names now. Problem says why it got no answer.
	Done    bool
	Problem string
	// Predecessor is looked for only while the cluster has never been initialized. The zero value is none.
	Predecessor Predecessor
	// Newest names the snapshot that a restore would pick. Refusal says why a restore of it would not pass, with its RefusalReason.
	Newest                 string
	Refusal, RefusalReason string
	// Closed is true once the bucket has been told that the Cluster was deleted on purpose, or that has failed.
	Closed bool
}

// Predecessor is an earlier cluster of the same namespace and name, whose owner may want it back.
type Predecessor struct{ ID, Snapshot string }

// forbidInit keeps new authorities and kubeadm init from making an empty cluster where an owner may want the old one.
func (o restore) forbidInit() *Wait {
	const noInit = "so no certificate authority is made and kubeadm init does not run"
	switch earlier := o.Survey.Predecessor; {
	case len(o.Machines) > 0 || o.Initialized():
	case len(o.Recovery.Requests) > 0:
		return poll(WaitingForRestore, "This Cluster has an EtcdRestore, so kubeadm init does not run: "+
			"to make a new, empty cluster, delete every EtcdRestore that names it")
	case o.ExternalEtcd:
	case o.EtcdPolicyUnreadable != "":
		return poll(WaitingForStore, "It is not known whether this cluster has snapshots, %s. %s", noInit, o.EtcdPolicyUnreadable)
	case o.EtcdPolicy.Snapshots == nil:
	case !o.Survey.Done:
		return poll(WaitingForStore, "Waiting for the store of EtcdPolicy %s to say whether this cluster has snapshots", o.EtcdPolicy.SnapshotsBy)
	case o.Survey.Problem != "":
		return poll(WaitingForStore, "It is not known whether this cluster has snapshots, %s: %s. "+
			"Mend that, or take the Cluster out of EtcdPolicy %s", noInit, o.Survey.Problem, o.EtcdPolicy.SnapshotsBy)
	case earlier.ID != "":
		return poll(WaitingForRestore, "The bucket has snapshots of a cluster of this namespace and name, %s. "+
			"To bring that cluster back, restore snapshot %s with kubectl keelson restore. For a new, empty one, annotate the Cluster with %s=%s",
			noInit, earlier.Snapshot, v1alpha1.StartEmptyAnnotation, earlier.ID)
	}
	return nil
}
