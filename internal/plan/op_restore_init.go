package plan

import (
	"slices"

	"github.com/keelson/keelson/api/v1alpha1"
)

// forbidInit keeps kubeadm init from making an empty cluster where an owner is about to restore the old one.
func (o restore) forbidInit() *Wait {
	switch {
	case len(o.Machines) > 0 || o.Initialized():
		return nil
	case len(o.Recovery.Requests) > 0:
		return poll(WaitingForRestore, "This Cluster has an EtcdRestore, so kubeadm init does not run: "+
			"to make a new, empty cluster, delete every EtcdRestore that names it")
	// Only once the CAs exist is it known which snapshots are this cluster's.
	case !o.Certificates.Wanted && slices.ContainsFunc(o.Snapshots, func(s Snapshot) bool { return s.Phase == v1alpha1.SnapshotReady }):
		return poll(WaitingForRestore, "A cluster with these certificate authorities has snapshots, so kubeadm init does not run: "+
			"restore one, or give a new cluster other authorities")
	}
	return nil
}
