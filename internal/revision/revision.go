// Package revision names, compares and stores the part of a control plane's spec that replaces Machines.
package revision

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const nameLength = 10

// Revision is what a Machine is built from. Its JSON form is stored in Secrets, and must stay readable.
type Revision struct {
	Name              string                                     `json:"name"`
	Version           string                                     `json:"version"`
	KubeadmConfigSpec bootstrapv1.KubeadmConfigSpec              `json:"kubeadmConfigSpec"`
	InfrastructureRef clusterv1.ContractVersionedObjectReference `json:"infrastructureRef"`
	// Template is a copy of the infrastructure template, or nil. It is no part of the name.
	Template *unstructured.Unstructured `json:"template,omitempty"`
}

// Of returns the revision that a control plane's spec asks for.
func Of(kcp *controlplanev1.KubeadmControlPlane) Revision {
	return newRevision(kcp.Spec.Version, &kcp.Spec.KubeadmConfigSpec, kcp.Spec.MachineTemplate.Spec.InfrastructureRef)
}

func newRevision(version string, spec *bootstrapv1.KubeadmConfigSpec, ref clusterv1.ContractVersionedObjectReference) Revision {
	r := Revision{Version: version, KubeadmConfigSpec: *spec.DeepCopy(), InfrastructureRef: ref}
	copyLiveFields(&r.KubeadmConfigSpec, &bootstrapv1.KubeadmConfigSpec{})
	// Maps marshal with sorted keys, and a tree that came from JSON always marshals.
	canonical, _ := json.Marshal(r.canonical())
	sum := sha256.Sum256(canonical)
	r.Name = hex.EncodeToString(sum[:])[:nameLength]
	return r
}

// AtVersion returns the revision that differs from this one only in its version.
func (r Revision) AtVersion(version string) Revision {
	return newRevision(version, &r.KubeadmConfigSpec, r.InfrastructureRef)
}

// copyLiveFields copies the fields that replace no Machine, and so always follow the live spec.
func copyLiveFields(to, from *bootstrapv1.KubeadmConfigSpec) {
	to.ClusterConfiguration.DNS = from.ClusterConfiguration.DNS
	to.ClusterConfiguration.ControlPlaneEndpoint = from.ClusterConfiguration.ControlPlaneEndpoint
	to.JoinConfiguration.Discovery = from.JoinConfiguration.Discovery
	to.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds = from.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds
	to.JoinConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds = from.JoinConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds
}

// Into returns a copy of a control plane with this revision in its spec.
func (r Revision) Into(kcp *controlplanev1.KubeadmControlPlane) *controlplanev1.KubeadmControlPlane {
	out := kcp.DeepCopy()
	spec := r.KubeadmConfigSpec.DeepCopy()
	copyLiveFields(spec, &out.Spec.KubeadmConfigSpec)
	out.Spec.Version, out.Spec.KubeadmConfigSpec, out.Spec.MachineTemplate.Spec.InfrastructureRef = r.Version, *spec, r.InfrastructureRef
	return out
}

// WithTemplate returns the revision with a copy of the part of its template that cloning reads. The template may be nil.
func (r Revision) WithTemplate(template *unstructured.Unstructured) Revision {
	if template == nil {
		return r
	}
	r.Template = &unstructured.Unstructured{Object: map[string]any{"spec": template.DeepCopy().Object["spec"]}}
	r.Template.SetGroupVersionKind(template.GroupVersionKind())
	r.Template.SetName(template.GetName())
	return r
}
