package versionfacts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/versions"
)

// ParseAllowedMinor reads the value of an allow-version annotation. A full version stands for its minor.
func ParseAllowedMinor(value string) (versions.Minor, error) {
	if version, err := semver.Parse(strings.TrimPrefix(strings.TrimSpace(value), "v")); err == nil {
		return versions.MinorOf(version), nil
	}
	minor, err := versions.ParseMinor(value)
	if err != nil {
		return versions.Minor{}, fmt.Errorf("the annotation %s allows nothing: %w", v1alpha1.AllowVersionAnnotation, err)
	}
	return minor, nil
}

// allowedMinors returns the minors that the objects' allow-version annotations name.
func allowedMinors(objects ...metav1.Object) []versions.Minor {
	var minors []versions.Minor
	for _, object := range objects {
		if minor, err := ParseAllowedMinor(object.GetAnnotations()[v1alpha1.AllowVersionAnnotation]); err == nil {
			minors = append(minors, minor)
		}
	}
	return minors
}

// AllowedGates returns the kubeadm feature gates that these sets of annotations exempt from checks.
func AllowedGates(annotations ...map[string]string) (gates []string) {
	for _, set := range annotations {
		for gate := range strings.SplitSeq(set[v1alpha1.AllowFeatureGatesAnnotation], ",") {
			gates = append(gates, strings.TrimSpace(gate))
		}
	}
	return slices.DeleteFunc(gates, func(gate string) bool { return gate == "" })
}
