package plugin

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/plugin/report"
	"github.com/keelson/keelson/internal/status"
)

// summarize reads nothing but the control plane itself.
func summarize(kcp *controlplanev1.KubeadmControlPlane, controller report.Controller) report.Summary {
	s := report.Summary{
		Namespace: kcp.Namespace, Name: kcp.Name, Version: kcp.Spec.Version,
		Replicas: replicas(kcp), Ready: ptr.Deref(kcp.Status.ReadyReplicas, 0), UpToDate: ptr.Deref(kcp.Status.UpToDateReplicas, 0),
	}
	if controller == report.Keelson {
		record := observe.ReadRecord(kcp)
		s.Revision, s.PendingRevision = record.Admitted, record.Pending
	} else {
		// Upstream leaves these as Keelson last wrote them.
		kcp = kcp.DeepCopy()
		meta.RemoveStatusCondition(&kcp.Status.Conditions, v1alpha1.RolloutHeldCondition)
		meta.RemoveStatusCondition(&kcp.Status.Conditions, v1alpha1.RolloutStalledCondition)
	}
	for _, running := range kcp.Status.Versions {
		s.Running = append(s.Running, running.Version)
	}
	whileTrue := func(conditionType string) string {
		if !conditions.IsTrue(kcp, conditionType) {
			return ""
		}
		return oneLine(conditions.GetMessage(kcp, conditionType))
	}
	if conditions.IsTrue(kcp, v1alpha1.RolloutHeldCondition) {
		s.Held = &report.Hold{Reason: conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition), Message: whileTrue(v1alpha1.RolloutHeldCondition)}
	}
	s.Stalled = whileTrue(v1alpha1.RolloutStalledCondition)
	s.Progress = cmp.Or(whileTrue(clusterv1.DeletingCondition), whileTrue(clusterv1.RemediatingCondition),
		whileTrue(clusterv1.RollingOutCondition), whileTrue(clusterv1.ScalingUpCondition), whileTrue(clusterv1.ScalingDownCondition))
	s.State = stateOf(kcp, s)
	return s
}

func stateOf(kcp *controlplanev1.KubeadmControlPlane, s report.Summary) report.State {
	switch phase := status.PhaseOf(kcp); {
	case conditions.IsTrue(kcp, clusterv1.PausedCondition):
		return report.Paused
	case !kcp.DeletionTimestamp.IsZero():
		return report.Deleting
	case !ptr.Deref(kcp.Status.Initialization.ControlPlaneInitialized, false):
		return report.Creating
	case phase == plan.PhaseStalled:
		return report.Stalled
	case kcp.Status.ObservedGeneration != kcp.Generation:
		return report.Unseen
	case conditions.IsTrue(kcp, clusterv1.RemediatingCondition):
		return report.Repairing
	case phase == plan.PhaseRolling:
		return report.Rolling
	case ptr.Deref(kcp.Status.Replicas, 0) != s.Replicas:
		return report.Scaling
	case phase == plan.PhaseHeld:
		return report.Held
	case s.UpToDate != s.Replicas || s.Ready != s.Replicas || !conditions.IsTrue(kcp, clusterv1.AvailableCondition):
		return report.Degraded
	}
	return report.Current
}
