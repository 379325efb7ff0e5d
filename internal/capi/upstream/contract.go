// Package upstream is the only importer of Cluster API's controlplane/kubeadm packages, which make no stability promise.
package upstream

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/cluster-api/util/contract"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// contractLabels name a provider CRD's API versions for each contract that Keelson speaks, newest first.
var contractLabels = []string{"cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"}

// APIVersion returns the newest group/version of a provider's kind that its CRD declares for Cluster API's contract.
func APIVersion(ctx context.Context, reader client.Reader, kind schema.GroupKind) (string, error) {
	labels, err := CRDLabels(ctx, reader, kind)
	if err != nil {
		return "", fmt.Errorf("reading the CRD of %s: %w", kind, err)
	}
	for _, label := range contractLabels {
		if versions := labels[label]; versions != "" {
			return kind.Group + "/" + slices.MaxFunc(strings.Split(versions, "_"), kubeversion.CompareKubeAwareVersionStrings), nil
		}
	}
	name := contract.CalculateCRDName(kind.Group, kind.Kind)
	return "", fmt.Errorf("CRD %s has no %s label: reinstall its provider with clusterctl", name, contractLabels[0])
}

// CRDLabels returns the labels of a kind's CRD.
func CRDLabels(ctx context.Context, reader client.Reader, kind schema.GroupKind) (map[string]string, error) {
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	err := reader.Get(ctx, client.ObjectKey{Name: contract.CalculateCRDName(kind.Group, kind.Kind)}, crd)
	return crd.Labels, err
}
