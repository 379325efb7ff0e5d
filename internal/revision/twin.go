package revision

import (
	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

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
