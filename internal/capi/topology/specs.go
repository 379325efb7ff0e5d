package topology

import (
	"context"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/convert"
)

// ControlPlanesAt returns what a Cluster's class asks of its control plane at each of some versions. Unlike Steps it makes no
// dry run and leaves out what others have set on the control plane, so it is quick enough for admission.
func ControlPlanesAt(ctx context.Context, c client.Client, cluster *clusterv1.Cluster,
	versions []string) (controlPlanes []*controlplanev1.KubeadmControlPlane, _ error) {
	v, err := Evaluator{Client: c, Guard: &Guard{}}.begin(ctx, cluster)
	if err != nil {
		return nil, err
	}
	for _, version := range versions {
		v.cluster.Spec.Topology.Version = version
		desired, err := v.desire(ctx, nil)
		if err != nil {
			return nil, err
		}
		kcp, err := convert.ControlPlane(ctx, desired.ControlPlane)
		if err != nil {
			return nil, err
		}
		controlPlanes = append(controlPlanes, kcp)
	}
	return controlPlanes, nil
}
