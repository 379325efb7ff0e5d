package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	controlplanev1beta1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/redact"
)

// Summarize returns what a control plane and its Cluster say about it. The Cluster may be nil.
func Summarize(kcp *ControlPlane, cluster *clusterv1.Cluster, controller report.Controller) report.Summary {
	s := report.Summary{
		Namespace: kcp.Namespace, Name: kcp.Name, Version: kcp.Spec.Version,
		Replicas: Replicas(kcp), Ready: ptr.Deref(kcp.Status.ReadyReplicas, 0), UpToDate: ptr.Deref(kcp.Status.UpToDateReplicas, 0),
	}
	isCluster := func(owner metav1.OwnerReference) bool { return owner.Kind == ClusterKind.Kind }
	if i := slices.IndexFunc(kcp.OwnerReferences, isCluster); i >= 0 {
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
		meta.RemoveStatusCondition(&kcp.Status.Conditions, v1alpha1.CertificatesExpiringCondition)
	}
	for _, running := range kcp.Status.Versions {
		s.Running = append(s.Running, running.Version)
	}
	whileTrue := func(conditionType string) string {
		if !conditions.IsTrue(kcp, conditionType) {
			return ""
		}
		return OneLine(conditions.GetMessage(kcp, conditionType))
	}
	reported := record.StatusOf(kcp)
	if reported.Gates != nil {
		s.Held = &report.Gate{Reason: reported.HeldBy(), Message: whileTrue(v1alpha1.RolloutHeldCondition)}
	}
	s.State, s.Gates = reported.State, DescribeGates(kcp, reported.Gates)
	if outage := reported.Outage; outage.Reason != "" {
		s.Outage = &report.Outage{Reason: outage.Reason, Message: outage.Message, Since: outage.Since, Lasted: time.Since(outage.Since)}
	}
	s.Stalled = whileTrue(v1alpha1.RolloutStalledCondition)
	s.Progress = cmp.Or(whileTrue(clusterv1.DeletingCondition), whileTrue(clusterv1.RemediatingCondition),
		whileTrue(clusterv1.RollingOutCondition), whileTrue(clusterv1.ScalingUpCondition), whileTrue(clusterv1.ScalingDownCondition))
	if s.State == record.Degraded && s.Progress == "" {
		s.Progress = shortcoming(kcp)
	}
	s.Expiring = whileTrue(v1alpha1.CertificatesExpiringCondition)
	if cluster != nil {
		addCluster(&s, kcp, cluster, controller)
	}
	return s
}

// shortcoming returns the most specific account of what is wrong with a control plane in which nothing is being changed.
func shortcoming(kcp *ControlPlane) string {
	for _, name := range []string{clusterv1.MachinesReadyCondition, clusterv1.MachinesUpToDateCondition, clusterv1.AvailableCondition} {
		if !conditions.IsTrue(kcp, name) {
			return OneLine(conditions.GetMessage(kcp, name))
		}
	}
	return ""
}

// addCluster adds what only a control plane's Cluster shows.
func addCluster(s *report.Summary, kcp *ControlPlane, cluster *clusterv1.Cluster, controller report.Controller) {
	if refusal := observe.TopologyRefusal(cluster); refusal != "" {
		s.Refused = OneLine(redact.Message(refusal, ToUnstructured(kcp).Object, ToUnstructured(cluster).Object))
		// Any other state says that something is under way, or worse.
		if s.State == record.Current || s.State == record.Held {
			s.State = record.Refused
		}
	}
	if controller != report.Keelson {
		return
	}
	for _, hold := range observe.Holds(kcp, cluster) {
		var on metav1.Object = kcp
		field := gitops.Annotation(v1alpha1.HoldAnnotation)
		if hold.Source == plan.InTopology {
			field = gitops.Annotation(v1alpha1.HoldAnnotation, "spec", "topology", "controlPlane")
		}
		if hold.Source == plan.OnCluster || hold.Source == plan.InTopology {
			on = cluster
		}
		described := report.Hold{Reason: hold.Reason, Place: hold.Place(), Since: gitops.SetBefore(on, field)}
		if !described.Since.IsZero() {
			described.Lasted = time.Since(described.Since)
		}
		s.Holds = append(s.Holds, described)
	}
}

// ManagerIsDown has the API server convert a control plane to its older version, which takes the manager.
// Any user who may read one can ask that.
func (m *Management) ManagerIsDown(ctx context.Context, selected []*ControlPlane) bool {
	if len(selected) == 0 {
		return false
	}
	asking, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	err := m.Client.Get(asking, client.ObjectKeyFromObject(selected[0]), &controlplanev1beta1.KubeadmControlPlane{})
	return err != nil && ctx.Err() == nil && (asking.Err() != nil || strings.Contains(err.Error(), "conversion webhook"))
}
