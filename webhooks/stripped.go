package webhooks

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
)

// ownerAnnotations are those that a person sets, each with the way to set it so that it lasts.
var ownerAnnotations = []struct{ key, wayOut string }{
	{v1alpha1.HoldAnnotation, "commit it, or use kubectl keelson hold"},
	{v1alpha1.ApprovedRevisionAnnotation, "commit it, or use kubectl keelson approve"},
	{v1alpha1.ExpeditedRevisionAnnotation, "commit it, or use kubectl keelson approve --now"},
	{v1alpha1.AllowVersionAnnotation, "commit it"},
	{v1alpha1.AllowFlagsAnnotation, "commit it"},
	{v1alpha1.AllowFeatureGatesAnnotation, "commit it"},
}

// checkStripped warns of an annotation that this edit sets and Flux will remove. Within is the path to the parent of the
// metadata that holds the annotations, if that is not the object.
func (f *findings) checkStripped(object metav1.Object, before, after map[string]string, within ...string) {
	for _, annotation := range ownerAnnotations {
		value, set := after[annotation.key]
		if old, wasSet := before[annotation.key]; !set || (wasSet && old == value) {
			continue
		}
		at := gitops.Annotation(annotation.key, within...)
		if stripper := gitops.Stripper(object, at); stripper != "" {
			f.warn(field.NewPath(at[0], at[1:len(at)-1]...), fmt.Sprintf("%s will remove %s at its next reconcile, as it does all that kubectl writes: %s",
				stripper, annotation.key, annotation.wayOut))
		}
	}
}

const classAdvicePath = "/advise-cluster-x-k8s-io-v1beta2-clusterclass"

// classAdvice only warns, and fails open.
type classAdvice struct {
	creatable[*clusterv1.ClusterClass]
	deletable[*clusterv1.ClusterClass]
}

// ValidateUpdate warns of a hold for all of a class's control planes that will not last.
func (classAdvice) ValidateUpdate(_ context.Context, before, after *clusterv1.ClusterClass) (admission.Warnings, error) {
	var found findings
	found.checkStripped(after, before.Spec.ControlPlane.Metadata.Annotations, after.Spec.ControlPlane.Metadata.Annotations, "spec", "controlPlane")
	return found.warnings, nil
}
