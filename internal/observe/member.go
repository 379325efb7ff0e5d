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
	"github.com/keelson/keelson/internal/record/approval"
)

// Member reads back from a control plane's status and record what its own Decision was.
func Member(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, namespaceLabels map[string]string) fleet.Member {
	stored, reported := record.Read(kcp), record.StatusOf(kcp)
	paused, held := annotations.IsPaused(cluster, kcp), reported.HeldBy()
	member := fleet.Member{
		Key: client.ObjectKeyFromObject(kcp), AwaitsStage: stored.Arrived != plan.Since{} || stored.WorkersArrived != plan.Since{},
		Subject: policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespaceLabels},
		Stage:   fleet.Showing{Counts: cluster.DeletionTimestamp.IsZero(), Trouble: trouble(kcp, cluster, stored, reported)},
	}
	if len(kcp.Status.Versions) > 0 {
		member.Stage.Version, _ = semver.ParseTolerant(kcp.Status.Versions[0].Version) // One that does not parse is older than any.
	}
	member.Stage.SettledOn = stored.SettledOn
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
		member.Slot.Failed = stored.Failure != plan.Failure{} && reported.Phase == plan.PhaseStalled
	}
	// A claim is stored before the condition that would show its owner in the queue.
	if (plan.GateOf(held).Queues || stored.Claim) && !paused {
		// A freeze or a window that holds an earlier rollout comes first in the condition, but does not hold an expedited revision.
		given := approval.Parse(kcp.Annotations[v1alpha1.ExpeditedRevisionAnnotation], true)
		expedited := stored.Pending != "" && (stored.Pending == given.Revision || (given.VersionOnly && !stored.Expedited.Spent))
		member.Slot.WaitingSince, member.Slot.ForBudget = stored.WaitingSince, held == v1alpha1.FleetBudgetReason || expedited
	}
	return member
}

func trouble(kcp *controlPlane, cluster *clusterv1.Cluster, stored plan.Record, reported record.Status) fleet.Trouble {
	rolling, workers := reported.Phase == plan.PhaseRolling || stored.Replacement != plan.Replacement{}, workersReport(cluster)
	switch {
	case reported.Phase == plan.PhaseStalled:
		return fleet.Stalled
	case annotations.IsPaused(cluster, kcp) && !rolling:
		return fleet.Paused
	case !reported.Available && rolling:
		return fleet.DownInRollout
	case !reported.Available:
		return fleet.Unavailable
	case rolling:
		return fleet.Rolling
	case stored.Pending != "" && reported.HeldBy() == v1alpha1.FleetBudgetReason:
		return fleet.Queued
	case stored.Pending != "", reported.Phase == plan.PhaseHeld && stored.Settled == plan.Since{}:
		return fleet.Pending
	case kcp.Status.ObservedGeneration != kcp.Generation:
		return fleet.Unseen
	case TopologyRefusal(cluster) != "":
		// The change that failed to reach this control plane may be the very one that is to be promoted.
		return fleet.Refused
	case workers.Outdated:
		return fleet.WorkersOutdated
	case !workers.UnavailableSince.IsZero():
		return fleet.WorkersUnavailable
	}
	return fleet.NoTrouble
}

// workersReport takes only a plain no for one. Not every kind of MachinePool reports, and its conditions then stay unknown.
func workersReport(cluster *clusterv1.Cluster) (report plan.WorkersReport) {
	report.Outdated = conditions.IsFalse(cluster, clusterv1.ClusterWorkerMachinesUpToDateCondition)
	if conditions.IsFalse(cluster, clusterv1.ClusterWorkersAvailableCondition) {
		report.UnavailableSince = conditions.GetLastTransitionTime(cluster, clusterv1.ClusterWorkersAvailableCondition).UTC()
	}
	return report
}

// WorkersChanged reports whether an update of a Cluster's status starts or stops the clock of a stage.
func WorkersChanged(before, after *clusterv1.Cluster) bool {
	return workersReport(before) != workersReport(after)
}
