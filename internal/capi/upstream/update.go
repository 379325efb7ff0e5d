package upstream

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/desiredstate"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// MachineObjects are a Machine and the two objects that it refers to.
type MachineObjects struct {
	Machine *clusterv1.Machine
	Config  *bootstrapv1.KubeadmConfig
	Infra   *unstructured.Unstructured
}

// UpdatedKubeadmConfig returns what to apply to a Machine's KubeadmConfig once its node follows a control plane.
// That is the form for a join.
func UpdatedKubeadmConfig(
	kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, existing *bootstrapv1.KubeadmConfig,
) (*bootstrapv1.KubeadmConfig, error) {
	return desiredstate.ComputeDesiredKubeadmConfig(withoutMachineFacts(kcp), cluster, true, existing.Name, existing)
}

// UpdatedObjects returns what to apply to a Machine's three objects to have them follow a control plane and its template.
func UpdatedObjects(
	kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, template *unstructured.Unstructured,
	machine *clusterv1.Machine, config *bootstrapv1.KubeadmConfig, infra client.Object,
) (updated MachineObjects, err error) {
	if updated.Machine, err = UpdatedMachine(kcp, cluster, machine); err != nil {
		return updated, err
	}
	updated.Machine.Spec.Version = kcp.Spec.Version
	if updated.Config, err = UpdatedKubeadmConfig(kcp, cluster, config); err != nil {
		return updated, err
	}
	if updated.Infra, err = NewInfraMachine(kcp, cluster, template, infra.GetName()); err != nil {
		return updated, err
	}
	// The Machine owns it by now.
	updated.Infra.SetOwnerReferences(nil)
	updated.Infra.SetUID(infra.GetUID())
	return updated, nil
}

// ComparableConfigs returns copies of two KubeadmConfigs in the form for a join, without the token and whatever else replaces no Machine.
func ComparableConfigs(desired, current *bootstrapv1.KubeadmConfig) (_, _ *bootstrapv1.KubeadmConfig) {
	return pkg.PrepareKubeadmConfigsForDiff(desired, current, true)
}
