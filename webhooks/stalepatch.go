package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const stalePatchPath = "/validate-annotations-cluster-x-k8s-io-v1beta2-cluster"

// stalePatchGuard keeps Cluster API from erasing a hold on a Cluster.
//
// Cluster API removes its own annotations with a merge patch that has no resourceVersion. If it has read no other
// annotation, that patch says "annotations: null", and so also removes a hold that was written after the read.
// A refusal makes Cluster API read the Cluster again, as a conflict would have.
type stalePatchGuard struct {
	creatable[*clusterv1.Cluster]
	deletable[*clusterv1.Cluster]
}

// ValidateUpdate always refuses. The webhook's matchConditions pick out those patches, so that no other edit of a
// Cluster's annotations depends on Keelson being up.
func (stalePatchGuard) ValidateUpdate(_ context.Context, before, after *clusterv1.Cluster) (admission.Warnings, error) {
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(before.Annotations)), func(key string) bool {
		_, kept := after.Annotations[key]
		return kept
	})
	var found findings
	found.refuse(field.Forbidden(field.NewPath("metadata", "annotations"), fmt.Sprintf(
		"this write would remove %s, and seems to come from an older copy of the Cluster: read the Cluster again, and remove Keelson's annotations in a write of their own",
		strings.Join(removed, ", "))))
	return found.answer(coreKind("Cluster"), after.Name)
}
