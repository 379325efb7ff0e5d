package preview

import (
	"context"
	"fmt"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
)

// HandDownHold gives a control plane the hold that the topology controller will give it after an edit of its Cluster.
// The control plane must have its managedFields, which tell a copied hold from one that was set on it.
func HandDownHold(ctx context.Context, reader client.Reader, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) error {
	const key = v1alpha1.HoldAnnotation
	if !cluster.Spec.Topology.IsDefined() {
		return nil
	}
	machineMetadata := &kcp.Spec.MachineTemplate.ObjectMeta
	delete(machineMetadata.Annotations, key)
	if byTopology, byOthers := gitops.HandedDown(kcp, gitops.Annotation(key)); byTopology && !byOthers {
		delete(kcp.Annotations, key)
	}
	annotations, err := classAnnotations(ctx, reader, cluster)
	if reason, held := util.MergeMap(cluster.Spec.Topology.ControlPlane.Metadata.Annotations, annotations)[key]; held {
		hold := map[string]string{key: reason}
		kcp.Annotations, machineMetadata.Annotations = util.MergeMap(hold, kcp.Annotations), util.MergeMap(hold, machineMetadata.Annotations)
	}
	return err
}

// classAnnotations returns those that a Cluster's class, or that class's template, gives the control plane.
func classAnnotations(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (map[string]string, error) {
	class, template := &clusterv1.ClusterClass{}, &controlplanev1.KubeadmControlPlaneTemplate{}
	err := reader.Get(ctx, cluster.GetClassKey(), class)
	if err == nil {
		err = reader.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: class.Spec.ControlPlane.TemplateRef.Name}, template)
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the ClusterClass and its template: %w", err)
	}
	return util.MergeMap(class.Spec.ControlPlane.Metadata.Annotations, template.Spec.Template.ObjectMeta.Annotations), nil
}
