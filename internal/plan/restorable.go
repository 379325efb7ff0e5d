package plan

import "github.com/keelson/keelson/api/v1alpha1"

// Restorability gives the reason and the message of the EtcdRestorable condition, for a cluster whose policy has snapshots.
// The reason is empty until the bucket has been looked at.
func (o *Observation) Restorability() (reason, message string) {
	switch s := o.Survey; {
	case o.ExternalEtcd:
		return v1alpha1.SnapshotExternalEtcdReason, "etcd is external, and so its owner's to restore"
	case o.RestoreRefused != "":
		return v1alpha1.SpecNotRestorableReason, "A snapshot of this spec cannot be restored: " + o.RestoreRefused
	case !o.HasNodeHelper:
		return v1alpha1.NoNodeHelperReason, "The manager has no --node-helper-image, which a restore runs: set that flag"
	case !s.Done:
		return "", ""
	case s.Problem != "":
		return v1alpha1.SnapshotPolicyInvalidReason, "The snapshots cannot be read: " + s.Problem
	case s.Refusal != "":
		return s.RefusalReason, "A restore would be refused: " + s.Refusal
	case s.Newest == "":
		return v1alpha1.NoSnapshotReason, "The bucket has no snapshot of this cluster: take one with kubectl keelson snapshot"
	}
	return v1alpha1.RestorableReason, "Snapshot " + o.Survey.Newest + " opens, and nothing is known to stand in the way of its restore"
}
