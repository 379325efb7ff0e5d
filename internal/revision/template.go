package revision

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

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
