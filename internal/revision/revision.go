// Package revision names, compares and stores the part of a control plane's spec that waits at the gates.
package revision

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Revision is what a Machine is built from. Its JSON form is stored in Secrets and snapshots, and must stay readable.
type Revision struct {
	Name              string                                     `json:"name"`
	Version           string                                     `json:"version"`
	KubeadmConfigSpec bootstrapv1.KubeadmConfigSpec              `json:"kubeadmConfigSpec"`
	InfrastructureRef clusterv1.ContractVersionedObjectReference `json:"infrastructureRef"`
	// Template is a copy of the infrastructure template, or nil. TemplateSource is the object that it was copied from.
	Template       *unstructured.Unstructured `json:"template,omitempty"`
	TemplateSource TemplateSource             `json:"templateSource,omitzero"`
	Known          KnownSettings              `json:"knownSettings,omitzero"`

	// MachineDigest is the hash of all that replaces a Machine, and Name begins as it does. It is empty for a revision
	// that was worked out from a Machine, and has kept that Machine's name for it.
	MachineDigest string `json:"-"`
}

// Of returns the revision that a control plane's spec asks for, under its short name.
func Of(kcp *controlplanev1.KubeadmControlPlane) Revision {
	r := Revision{
		Version:           kcp.Spec.Version,
		KubeadmConfigSpec: *kcp.Spec.KubeadmConfigSpec.DeepCopy(),
		InfrastructureRef: kcp.Spec.MachineTemplate.Spec.InfrastructureRef,
		Known:             allSettings,
	}
	return r.named()
}

// AtVersion returns the revision that differs from this one only in its version, under its short name.
func (r Revision) AtVersion(version string) Revision {
	r.Version = version
	return r.named()
}

// Digest is the hash of everything in the revision. It is empty while the template's content is not known.
func (r Revision) Digest() string {
	if r.Template == nil || r.MachineDigest == "" {
		return ""
	}
	return hash(tree{"machine": r.MachineDigest, "settings": r.settings(), "template": r.Template.Object["spec"]})
}

func hash(content tree) string {
	// Maps marshal with sorted keys, and a tree that came from JSON always marshals.
	encoded, _ := json.Marshal(content)
	return checksum(encoded)
}

// Into returns a copy of a control plane with this revision in its spec.
func (r Revision) Into(kcp *controlplanev1.KubeadmControlPlane) *controlplanev1.KubeadmControlPlane {
	out := kcp.DeepCopy()
	out.Spec.Version = r.Version
	out.Spec.KubeadmConfigSpec = *r.KubeadmConfigSpec.DeepCopy()
	out.Spec.MachineTemplate.Spec.InfrastructureRef = r.InfrastructureRef
	return out
}
