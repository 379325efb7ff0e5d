package versionfacts

import (
	"context"
	"fmt"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=clusterctl.cluster.x-k8s.io,resources=providers,verbs=list
// +kubebuilder:rbac:groups=operator.cluster.x-k8s.io,resources=coreproviders,verbs=list

// releaseSources lists where installers record the release of core Cluster API.
var releaseSources = []struct {
	kind schema.GroupVersionKind
	// name is empty where every object of the kind describes core.
	name  string
	field []string
}{
	{schema.FromAPIVersionAndKind("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider"), "cluster-api", []string{"version"}},
	{schema.FromAPIVersionAndKind("operator.cluster.x-k8s.io/v1alpha2", "CoreProvider"), "", []string{"status", "installedVersion"}},
}

// installedRelease returns the release of Cluster API in a cluster, or zero where no installer has recorded it.
func installedRelease(ctx context.Context, reader client.Reader) (semver.Version, error) {
	for _, source := range releaseSources {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(source.kind.GroupVersion().WithKind(source.kind.Kind + "List"))
		if err := reader.List(ctx, list); err != nil && !isAbsent(err) {
			return semver.Version{}, fmt.Errorf("listing %s: %w", source.kind.GroupKind(), err)
		}
		for _, item := range list.Items {
			text, _, _ := unstructured.NestedString(item.Object, source.field...) // A field that is missing parses as no version.
			if release, err := semver.ParseTolerant(text); err == nil && (source.name == "" || item.GetName() == source.name) {
				return release, nil
			}
		}
	}
	return semver.Version{}, nil
}
