package webhooks

import (
	"slices"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// checkNetwork warns of a change to what a running cluster has in its certificates and on every node. It does not refuse,
// because the change may be one step of a migration that its owner makes by hand.
func (f *findings) checkNetwork(before, after *clusterv1.Cluster) {
	if !ptr.Deref(before.Status.Initialization.ControlPlaneInitialized, false) {
		return
	}
	if was := before.Spec.ControlPlaneEndpoint; was.IsValid() && was != after.Spec.ControlPlaneEndpoint {
		f.warn(specPath.Child("controlPlaneEndpoint"),
			"the running cluster keeps its old endpoint in its certificates, in kubeadm-config and on every node, so new Machines may fail to join: keep the old one, or migrate those too")
	}
	was, is := before.Spec.ClusterNetwork, after.Spec.ClusterNetwork
	if !slices.Equal(was.Services.CIDRBlocks, is.Services.CIDRBlocks) {
		f.warn(specPath.Child("clusterNetwork", "services"),
			"this does not reach a running cluster, whose API servers keep the range that they were created with: keep the old one, or add a ServiceCIDR there")
	}
}
