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
	"github.com/keelson/keelson/internal/record"
)

// Member reads back from a control plane's status and record what its own Decision was.
func Member(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, namespaceLabels map[string]string) fleet.Member {
	stored, reported := record.Read(kcp), record.StatusOf(kcp)
	paused, held := annotations.IsPaused(cluster, kcp), reported.HeldBy()
	member := fleet.Member{
		Key: client.ObjectKeyFromObject(kcp), AwaitsStage: stored.Arrived != plan.Since{},
		Subject: policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespaceLabels},
		Stage:   fleet.Showing{Counts: cluster.DeletionTimestamp.IsZero(), Trouble: trouble(kcp, cluster, stored, reported)},
	}
	if len(kcp.Status.Versions) > 0 {
		member.Stage.Version, _ = semver.ParseTolerant(kcp.Status.Versions[0].Version) // One that does not parse is older than any.
	}
	if stored.Settled.Revision == stored.Admitted {
		member.Stage.SettledSince = stored.Settled.Time
	}
	if !kcp.DeletionTimestamp.IsZero() {
		return member
	}
	member.Slot = fleet.Slot{Started: stored.Replacement.Started, Claims: stored.Claim}
	if member.Slot != (fleet.Slot{}) {
		// A status cannot be created with its object, as a record can.
		member.Slot.Unseen = reported.Initialized != plan.InitDone
		member.Slot.Unwatched = !member.Slot.Unseen && reported.Phase != plan.PhaseStalled && paused
	}
	// A claim is stored before the condition that would show its owner in the queue.
	if (plan.GateOf(held).Queues || stored.Claim) && !paused {
		// A freeze or a window that holds an earlier rollout comes first in the condition, but does not hold an expedited revision.
		expedited := stored.Pending != "" && stored.Pending == kcp.Annotations[v1alpha1.ExpeditedRevisionAnnotation]
		member.Slot.WaitingSince, member.Slot.ForBudget = stored.WaitingSince, held == v1alpha1.FleetBudgetReason || expedited
	}
	return member
}

func trouble(kcp *controlPlane, cluster *clusterv1.Cluster, stored plan.Record, reported record.Status) fleet.Trouble {
	switch {
	case reported.Phase == plan.PhaseStalled:
		return fleet.Stalled
	case annotations.IsPaused(cluster, kcp):
		return fleet.Paused
	case !reported.Available:
		return fleet.Unavailable
	case reported.Phase == plan.PhaseRolling, stored.Replacement != plan.Replacement{}:
		return fleet.Rolling
	case stored.Pending != "" && reported.HeldBy() == v1alpha1.FleetBudgetReason:
		return fleet.Queued
	case stored.Pending != "":
		return fleet.Pending
	case kcp.Status.ObservedGeneration != kcp.Generation:
		return fleet.Unseen
	case conditions.GetReason(cluster, clusterv1.ClusterTopologyReconciledCondition) == clusterv1.ClusterTopologyReconciledFailedReason:
		// The change that failed to reach this control plane may be the very one that is to be promoted.
		return fleet.Refused
	}
	return fleet.NoTrouble
}
