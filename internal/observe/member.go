package observe

import (
	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// Member reads back from a control plane's status and record what its own Decision was.
func Member(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, namespaceLabels map[string]string) fleet.Member {
	record, held := ReadRecord(kcp), conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition)
	member := fleet.Member{
		Key: client.ObjectKeyFromObject(kcp), AwaitsStage: record.Arrived != plan.Since{},
		Subject: policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespaceLabels},
		Stage:   fleet.Showing{Counts: cluster.DeletionTimestamp.IsZero(), Trouble: trouble(kcp, cluster, record)},
	}
	if len(kcp.Status.Versions) > 0 {
		member.Stage.Version, _ = semver.ParseTolerant(kcp.Status.Versions[0].Version) // One that does not parse is older than any.
	}
	if record.Settled.Revision == record.Admitted {
		member.Stage.SettledSince = record.Settled.Time
	}
	if !kcp.DeletionTimestamp.IsZero() {
		return member
	}
	member.Slot = fleet.Slot{Started: record.Replacement.Started, Claims: record.Claim}
	if member.Slot != (fleet.Slot{}) {
		// A status cannot be created with its object, as a record can.
		member.Slot.Unseen = reportedInit(kcp) != plan.InitDone
		stalled := conditions.IsTrue(kcp, v1alpha1.RolloutStalledCondition)
		member.Slot.Unwatched = !member.Slot.Unseen && !stalled && annotations.IsPaused(cluster, kcp)
	}
	// A claim is stored before the condition that would show its owner in the queue.
	if (plan.GateOf(held).Queues || record.Claim) && !annotations.IsPaused(cluster, kcp) {
		// A freeze or a window that holds an earlier rollout comes first in the condition, but does not hold an expedited revision.
		expedited := record.Pending != "" && record.Pending == kcp.Annotations[v1alpha1.ExpeditedRevisionAnnotation]
		member.Slot.WaitingSince, member.Slot.ForBudget = record.WaitingSince, held == v1alpha1.FleetBudgetReason || expedited
	}
	return member
}

func trouble(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, record plan.Record) fleet.Trouble {
	switch {
	case conditions.IsTrue(kcp, v1alpha1.RolloutStalledCondition):
		return fleet.Stalled
	case annotations.IsPaused(cluster, kcp):
		return fleet.Paused
	case !conditions.IsTrue(kcp, controlplanev1.KubeadmControlPlaneAvailableCondition), conditions.IsTrue(kcp, v1alpha1.OutageCondition):
		// Available stays as last known for a while, which is no ground for a promotion.
		return fleet.Unavailable
	case conditions.IsTrue(kcp, clusterv1.RollingOutCondition), record.Replacement != plan.Replacement{}:
		return fleet.Rolling
	case record.Pending != "" && conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition) == v1alpha1.FleetBudgetReason:
		return fleet.Queued
	case record.Pending != "":
		return fleet.Pending
	case kcp.Status.ObservedGeneration != kcp.Generation:
		return fleet.Unseen
	case conditions.GetReason(cluster, clusterv1.ClusterTopologyReconciledCondition) == clusterv1.ClusterTopologyReconciledFailedReason:
		// The change that failed to reach this control plane may be the very one that is to be promoted.
		return fleet.Refused
	}
	return fleet.NoTrouble
}
