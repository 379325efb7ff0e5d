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
	"github.com/keelson/keelson/internal/record"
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
		stored := record.Read(kcp)
		s.Revision, s.PendingRevision = stored.Admitted, stored.Pending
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
	reported := record.StatusOf(kcp)
	s.State, s.Gates = reported.State, describeGates(kcp, reported.Gates)
	if outage := reported.Outage; outage.Reason != "" {
		s.Outage = &report.Outage{Reason: outage.Reason, Message: outage.Message, Since: outage.Since, Lasted: time.Since(outage.Since)}
	}
	s.Stalled = whileTrue(v1alpha1.RolloutStalledCondition)
	s.Progress = cmp.Or(whileTrue(clusterv1.DeletingCondition), whileTrue(clusterv1.RemediatingCondition),
		whileTrue(clusterv1.RollingOutCondition), whileTrue(clusterv1.ScalingUpCondition), whileTrue(clusterv1.ScalingDownCondition))
	if s.State == record.Degraded && s.Progress == "" {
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
