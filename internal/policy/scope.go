package policy

import (
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Subject is what a policy selects a Cluster by.
type Subject struct {
	ClusterLabels, NamespaceLabels map[string]string
}

// Equal reports whether two Subjects have the same labels.
func (s Subject) Equal(other Subject) bool {
	return maps.Equal(s.ClusterLabels, other.ClusterLabels) && maps.Equal(s.NamespaceLabels, other.NamespaceLabels)
}

// Scope is the Clusters that a policy of either kind applies to.
type Scope struct {
	Clusters labels.Selector
	// Namespaces is nil for every namespace.
	Namespaces labels.Selector
}

// Selects reports whether a Cluster is in the Scope.
func (s Scope) Selects(subject Subject) bool {
	inNamespace := s.Namespaces == nil || s.Namespaces.Matches(labels.Set(subject.NamespaceLabels))
	return inNamespace && s.Clusters.Matches(labels.Set(subject.ClusterLabels))
}

// Equal reports whether two Scopes have the same selectors.
func (s Scope) Equal(other Scope) bool {
	return s.Clusters.String() == other.Clusters.String() && fmt.Sprint(s.Namespaces) == fmt.Sprint(other.Namespaces)
}

// scope takes a selector that cannot be read for one that selects all, so that a damaged policy applies to too much
// rather than too little.
func (in *parser) scope(clusters metav1.LabelSelector, namespaces *metav1.LabelSelector) (scope Scope) {
	parse := func(selector *metav1.LabelSelector, name, selected string) labels.Selector {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			in.refuse(field.NewPath("spec", name), field.OmitValueType{}, fmt.Sprintf("%v; correct it, or use {} for every %s", err, selected))
			return labels.Everything()
		}
		return parsed
	}
	scope.Clusters = parse(&clusters, "clusterSelector", "Cluster")
	if namespaces != nil {
		scope.Namespaces = parse(namespaces, "namespaceSelector", "namespace")
	}
	return scope
}
