package observe

import (
	"cmp"
	"context"
	"slices"

	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// SkippedByKeelson is the value of Cluster API's annotation for skipping its check of a version, where Keelson's webhook set that.
const SkippedByKeelson = "keelson"

func topologyOf(cluster *clusterv1.Cluster) (t plan.Topology) {
	if !cluster.Spec.Topology.IsDefined() || !feature.Gates.Enabled(feature.ClusterTopology) {
		return t
	}
	t.Generation = cluster.Generation
	t.Version, _ = semver.ParseTolerant(cluster.Spec.Topology.Version) // Cluster API refuses one that does not parse.
	switch c := conditions.Get(cluster, clusterv1.ClusterTopologyReconciledCondition); {
	case c == nil:
	case c.Reason == clusterv1.ClusterTopologyReconciledFailedReason:
		t.Unsettled = "Cluster API fails to apply the topology, and the Cluster's condition TopologyReconciled says why"
	case c.ObservedGeneration != cluster.Generation || c.Reason == clusterv1.ClusterTopologyReconciledClusterClassNotReconciledReason:
		t.Unsettled = "Cluster API has yet to apply the last edit of the Cluster or its ClusterClass"
	}
	t.Upgrading = conditions.GetReason(cluster, clusterv1.ClusterTopologyReconciledCondition) ==
		clusterv1.ClusterTopologyReconciledClusterUpgradingReason
	return t
}

// TopologyChanged reports whether an update of a Cluster's status is news to the planner.
func TopologyChanged(before, after *clusterv1.Cluster) bool {
	was, is := topologyOf(before), topologyOf(after)
	return was.Unsettled != is.Unsettled || was.Upgrading != is.Upgrading
}

// readAtSource takes holds and approvals from where their owner wrote them. Cluster API copies those of a topology and a class
// to the control plane, but copies nothing while that has a further version coming.
func (o *Observer) readAtSource(ctx context.Context, state *State) {
	s, kcp, cluster := &state.Observation, state.KCP, state.Cluster
	if !s.FromClusterClass || cluster.Spec.Topology.Version == kcp.Spec.Version {
		return
	}
	s.Approved = approvalAtSource(kcp, cluster, v1alpha1.ApprovedRevisionAnnotation)
	s.Expedited = approvalAtSource(kcp, cluster, v1alpha1.ExpeditedRevisionAnnotation)

	// Whoever may not read the class goes by the copy.
	class, template := &clusterv1.ClusterClass{}, &controlplanev1.KubeadmControlPlaneTemplate{}
	err := o.Live.Get(ctx, cluster.GetClassKey(), class)
	if err == nil {
		err = o.Live.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: class.Spec.ControlPlane.TemplateRef.Name}, template)
	}
	if err != nil {
		log.FromContext(ctx).V(2).Info("Cannot read the ClusterClass for its holds", "err", err)
		return
	}
	s.Holds = slices.DeleteFunc(s.Holds, func(hold plan.Hold) bool { return hold.Source == plan.InClass })
	inClass, inTemplate := class.Spec.ControlPlane.Metadata.Annotations, template.Spec.Template.ObjectMeta.Annotations
	for _, annotations := range []map[string]string{inClass, inTemplate} {
		if reason, held := annotations[v1alpha1.HoldAnnotation]; held {
			s.Holds = append(s.Holds, plan.Hold{Reason: reason, Source: plan.InClass, Object: class.Name})
			return
		}
	}
}

// approvalAtSource returns the later of the approvals on the control plane and in the topology.
func approvalAtSource(kcp *controlPlane, cluster *clusterv1.Cluster, key string) plan.Approval {
	own := givenApproval(kcp.Annotations, kcp.Annotations, key)
	inTopology := givenApproval(cluster.Spec.Topology.ControlPlane.Metadata.Annotations, cluster.Annotations, key)
	// Cluster API also copies an annotation to the machine template, which no person does.
	isCopy := kcp.Spec.MachineTemplate.ObjectMeta.Annotations[key] == kcp.Annotations[key]
	differ := kcp.Annotations[key] != cluster.Spec.Topology.ControlPlane.Metadata.Annotations[key]
	if differ && (isCopy || own.Revision == "" || inTopology.Given.After(own.Given)) {
		return inTopology
	}
	return own
}

// TopologyRefusal says why Cluster API fails to apply a Cluster's topology. It is empty if it does not. It may quote the objects.
func TopologyRefusal(cluster *clusterv1.Cluster) string {
	c := conditions.Get(cluster, clusterv1.ClusterTopologyReconciledCondition)
	if c == nil || c.Reason != clusterv1.ClusterTopologyReconciledFailedReason {
		return ""
	}
	return cmp.Or(c.Message, c.Reason)
}
