// Package revision names, compares and stores the part of a control plane's spec that waits at the gates.
package revision

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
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

// TemplateSource names one state of a template's object. The zero value is that of a copy which an earlier release stored.
type TemplateSource struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
}

// WithTemplate returns the revision with a copy of the part of its template that cloning reads. The template may be nil.
func (r Revision) WithTemplate(template *unstructured.Unstructured) Revision {
	if template == nil {
		return r
	}
	r.Template = &unstructured.Unstructured{Object: map[string]any{"spec": template.DeepCopy().Object["spec"]}}
	r.Template.SetGroupVersionKind(template.GroupVersionKind())
	r.Template.SetName(template.GetName())
	r.TemplateSource = TemplateSource{UID: template.GetUID(), Generation: template.GetGeneration()}
	return r
}

// Following returns the revision with its copy brought up to date, unless someone has since given the template other content.
func (r Revision) Following(template *unstructured.Unstructured) Revision {
	if followed := r.WithTemplate(template); r.hasTemplateOf(followed) {
		return followed
	}
	return r
}

// hasTemplateOf reports whether nothing shows that a newer copy of the template has other content. An object that nobody has
// written to counts as the same even if it reads differently, as it does when its provider gains an API version or a default.
func (r Revision) hasTemplateOf(newer Revision) bool {
	if r.Template == nil || newer.Template == nil || SameTemplateContent(r, newer) {
		return true
	}
	if r.TemplateSource == (TemplateSource{}) {
		return r.Template.GroupVersionKind() != newer.Template.GroupVersionKind()
	}
	return r.TemplateSource == newer.TemplateSource
}

// SameTemplateContent reports whether two revisions' infrastructure templates are known to be equal in all but their names.
func SameTemplateContent(a, b Revision) bool {
	return a.Template != nil && b.Template != nil && a.Template.GroupVersionKind() == b.Template.GroupVersionKind() &&
		equality.Semantic.DeepEqual(a.Template.Object["spec"], b.Template.Object["spec"])
}

// ClonedFromTwin reports whether a Machine was cloned from a template with the content of the revision's, and another name.
// Under a ClusterClass the two are one template, since each name is generated: a class that is changed and changed back
// gets a new one. The owner of a plain control plane chooses the names, and renames a template to force a rollout.
func (h History) ClonedFromTwin(cluster *clusterv1.Cluster, m Machine, r Revision) bool {
	template, cloned := m.clonedFrom()
	if !cluster.Spec.Topology.IsDefined() || !cloned || template == r.InfrastructureRef {
		return false
	}
	built, _ := h.Find(m.Revision())
	return SameTemplateContent(built.Revision, r)
}

// AsIfClonedFrom returns the Machine with a copy of its InfraMachine that names the revision's template as its source.
func (m Machine) AsIfClonedFrom(r Revision) Machine {
	m.Infra = m.Infra.DeepCopy()
	m.Infra.Annotations[clusterv1.TemplateClonedFromNameAnnotation] = r.InfrastructureRef.Name
	return m
}
