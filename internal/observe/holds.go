package observe

import (
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/plan"
)

// Holds returns every hold on a control plane. One in the Cluster's topology counts at once, without waiting
// for Cluster API to copy it to the control plane.
func Holds(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) []plan.Hold {
	var holds []plan.Hold
	add := func(annotations map[string]string, source plan.HoldSource, object string) bool {
		reason, held := annotations[v1alpha1.HoldAnnotation]
		if held {
			holds = append(holds, plan.Hold{Reason: reason, Source: source, Object: object})
		}
		return held
	}
	// Cluster API copies a topology's or a class's annotations to the machine template too, which no person does.
	_, handedDown := kcp.Spec.MachineTemplate.ObjectMeta.Annotations[v1alpha1.HoldAnnotation]
	// One from the class's template shows only in managedFields, which the plugin has and the manager's cache has not.
	byTopology, _ := gitops.HandedDown(kcp, gitops.Annotation(v1alpha1.HoldAnnotation))
	switch {
	case add(cluster.Spec.Topology.ControlPlane.Metadata.Annotations, plan.InTopology, cluster.Name):
	case (handedDown || byTopology) && cluster.Spec.Topology.IsDefined():
		add(kcp.Annotations, plan.InClass, cluster.Spec.Topology.ClassRef.Name)
	default:
		add(kcp.Annotations, plan.OnControlPlane, "")
	}
	add(cluster.Annotations, plan.OnCluster, cluster.Name)
	return holds
}
