// Package twins has two contents of a file whose revisions share their short name. Hashing some two million finds such a pair.
package twins

import (
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// The two contents, and the name of the machine template with which they share a name.
const (
	Reviewed = "reviewed 1042725"
	Unseen   = "unseen 711070"
	Template = "twins"
)

// WithFile returns an edit that gives a control plane one file, and the rest of the revision in which the pair was found.
func WithFile(content string) func(*controlplanev1.KubeadmControlPlane) {
	return func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.Version = "v1.34.3"
		kcp.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: "/etc/motd", Content: content}}
		kcp.Spec.MachineTemplate.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{
			APIGroup: clusterv1.GroupVersionInfrastructure.Group, Kind: "DevMachineTemplate", Name: Template,
		}
	}
}
