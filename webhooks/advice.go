package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/webhooks/preview"
)

// +kubebuilder:webhook:name=advice.rolloutpolicy.keelson.cluster.x-k8s.io,mutating=false,path=/advise-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy,groups=keelson.cluster.x-k8s.io,versions=v1alpha1,resources=rolloutpolicies,verbs=update;delete,failurePolicy=ignore,timeoutSeconds=3,sideEffects=None,admissionReviewVersions=v1

// advisePolicyEdit warns of the waiting rollouts that an edit of a policy lets go. It fails open, as advisePolicyDeletion
// does, so that a policy can be deleted after Keelson has been.
func (w *handlers) advisePolicyEdit(ctx context.Context, before, after *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	return advise(ctx, func(ctx context.Context) []string { return w.releases.ByPolicy(ctx, before, after) }), nil
}

func (w *handlers) advisePolicyDeletion(ctx context.Context, before *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	return advise(ctx, func(ctx context.Context) []string { return w.releases.ByPolicy(ctx, before, nil) }), nil
}

// adviseCluster warns about edits of a Cluster's labels, holds and network. Unlike upgradeCluster it fails open.
func (w *handlers) adviseCluster(ctx context.Context, before, after *clusterv1.Cluster) (admission.Warnings, error) {
	var found findings
	found.checkNetwork(before, after)
	found.checkStripped(after, before.Annotations, after.Annotations)
	found.checkStripped(after, handedDown(before), handedDown(after), "spec", "topology", "controlPlane")

	mayRelease := !maps.Equal(before.Labels, after.Labels) || liftsHold(before.Annotations, after.Annotations) ||
		liftsHold(handedDown(before), handedDown(after))
	// upgradeCluster's preview of an upgrade already says when the rollout starts, and knows the new version.
	if !mayRelease || !hasKubeadmControlPlane(after) || before.Spec.Topology.Version != after.Spec.Topology.Version {
		return found.warnings, nil
	}
	return append(found.warnings, advise(ctx, func(ctx context.Context) []string { return w.releases.ByCluster(ctx, after) })...), nil
}

func liftsHold(before, after map[string]string) bool {
	_, was := before[v1alpha1.HoldAnnotation]
	_, is := after[v1alpha1.HoldAnnotation]
	return was && !is
}

// advise gives the work an earlier deadline than its own, so that there is time to say what was left unchecked.
func advise(ctx context.Context, work func(context.Context) []string) admission.Warnings {
	early, cancel := context.WithTimeout(ctx, budget*3/4)
	defer cancel()
	lines, err := limit.Time(ctx, func() ([]string, error) { return work(early), nil })
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Accepted a change without knowing what it releases", "cause", err.Error())
		return admission.Warnings{preview.ReleasesUnknown}
	}
	return lines
}

// checkNetwork warns of a change to what a running cluster has in its certificates and on every node. It does not refuse,
// because the change may be one step of a migration that its owner makes by hand.
func (f *findings) checkNetwork(before, after *clusterv1.Cluster) {
	if !ptr.Deref(before.Status.Initialization.ControlPlaneInitialized, false) {
		return
	}
	if was := before.Spec.ControlPlaneEndpoint; was.IsValid() && was != after.Spec.ControlPlaneEndpoint {
		f.warn(specPath.Child("controlPlaneEndpoint"), "the running cluster keeps its old endpoint in its certificates, "+
			"in kubeadm-config and on every node, so new Machines may fail to join: keep the old one, or migrate those too")
	}
	was, is := before.Spec.ClusterNetwork, after.Spec.ClusterNetwork
	if !slices.Equal(was.Services.CIDRBlocks, is.Services.CIDRBlocks) {
		f.warn(specPath.Child("clusterNetwork", "services"), "this does not reach a running cluster, "+
			"whose API servers keep the range that they were created with: keep the old one, or add a ServiceCIDR there")
	}
}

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
			f.warn(field.NewPath(at[0], at[1:len(at)-1]...), fmt.Sprintf(
				"%s will remove %s at its next reconcile, as it does all that kubectl writes: %s", stripper, annotation.key, annotation.wayOut))
		}
	}
}

// adviseClass warns of a hold for all of a class's control planes that will not last. It fails open.
func adviseClass(_ context.Context, before, after *clusterv1.ClusterClass) (admission.Warnings, error) {
	var found findings
	was, is := before.Spec.ControlPlane.Metadata, after.Spec.ControlPlane.Metadata
	found.checkStripped(after, was.Annotations, is.Annotations, "spec", "controlPlane")
	return found.warnings, nil
}
