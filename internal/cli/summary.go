package cli

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/status"
)

// summarize reads nothing but the control plane itself.
func summarize(kcp *controlplanev1.KubeadmControlPlane, controller report.Controller) report.Summary {
	s := report.Summary{
		Namespace: kcp.Namespace, Name: kcp.Name, Version: kcp.Spec.Version,
		Replicas: replicas(kcp), Ready: ptr.Deref(kcp.Status.ReadyReplicas, 0), UpToDate: ptr.Deref(kcp.Status.UpToDateReplicas, 0),
	}
	if i := slices.IndexFunc(kcp.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == clusterKind.Kind }); i >= 0 {
		s.Cluster = kcp.OwnerReferences[i].Name
	}
	if controller == report.Keelson {
		record := observe.ReadRecord(kcp)
		s.Revision, s.PendingRevision = record.Admitted, record.Pending
	} else {
		// Upstream leaves these as Keelson last wrote them.
		kcp = kcp.DeepCopy()
		meta.RemoveStatusCondition(&kcp.Status.Conditions, v1alpha1.RolloutHeldCondition)
		meta.RemoveStatusCondition(&kcp.Status.Conditions, v1alpha1.RolloutStalledCondition)
		meta.RemoveStatusCondition(&kcp.Status.Conditions, v1alpha1.OutageCondition)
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
	s.Gates = describeGates(kcp, status.GatesOf(kcp))
	if outage := observe.ReportedOutage(kcp); outage.Reason != "" {
		s.Outage = &report.Outage{Reason: outage.Reason, Message: outage.Message, Since: outage.Since, Lasted: time.Since(outage.Since)}
	}
	s.Stalled = whileTrue(v1alpha1.RolloutStalledCondition)
	s.Progress = cmp.Or(whileTrue(clusterv1.DeletingCondition), whileTrue(clusterv1.RemediatingCondition),
		whileTrue(clusterv1.RollingOutCondition), whileTrue(clusterv1.ScalingUpCondition), whileTrue(clusterv1.ScalingDownCondition))
	if s.State = stateOf(kcp, s); s.State == report.Degraded && s.Progress == "" {
		s.Progress = shortcoming(kcp)
	}
	return s
}

// shortcoming returns the most specific account of what is wrong with a control plane in which nothing is being changed.
func shortcoming(kcp *controlplanev1.KubeadmControlPlane) string {
	for _, conditionType := range []string{clusterv1.MachinesReadyCondition, clusterv1.MachinesUpToDateCondition, clusterv1.AvailableCondition} {
		if !conditions.IsTrue(kcp, conditionType) {
			return oneLine(conditions.GetMessage(kcp, conditionType))
		}
	}
	return ""
}

var outageStates = map[string]report.State{v1alpha1.QuorumLostReason: report.NoQuorum, v1alpha1.EtcdUnreachableReason: report.EtcdUnreachable}

func stateOf(kcp *controlplanev1.KubeadmControlPlane, s report.Summary) report.State {
	switch phase := status.PhaseOf(kcp); {
	case conditions.IsTrue(kcp, clusterv1.PausedCondition):
		return report.Paused
	case !kcp.DeletionTimestamp.IsZero():
		return report.Deleting
	case !ptr.Deref(kcp.Status.Initialization.ControlPlaneInitialized, false):
		return report.Creating
	case s.Outage != nil:
		return cmp.Or(outageStates[s.Outage.Reason], report.Unreachable)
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
