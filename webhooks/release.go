package webhooks

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/webhooks/preview"
)

// +kubebuilder:webhook:name=advice.rolloutpolicy.keelson.cluster.x-k8s.io,mutating=false,path=/advise-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy,groups=keelson.cluster.x-k8s.io,versions=v1alpha1,resources=rolloutpolicies,verbs=update;delete,failurePolicy=ignore,timeoutSeconds=3,sideEffects=None,admissionReviewVersions=v1

const (
	policyAdvicePath  = "/advise-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy"
	clusterAdvicePath = "/advise-cluster-x-k8s-io-v1beta2-cluster"
)

// policyAdvice warns of the held rollouts that an edit or the deletion of a policy lets go. It fails open, so that a
// policy can be deleted after Keelson has been.
type policyAdvice struct {
	creatable[*v1alpha1.RolloutPolicy]
	releases preview.Releases
}

// ValidateUpdate only warns.
func (w policyAdvice) ValidateUpdate(ctx context.Context, before, after *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	return advise(ctx, func(ctx context.Context) []string { return w.releases.ByPolicy(ctx, before, after) }), nil
}

// ValidateDelete only warns.
func (w policyAdvice) ValidateDelete(ctx context.Context, before *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	return advise(ctx, func(ctx context.Context) []string { return w.releases.ByPolicy(ctx, before, nil) }), nil
}

// clusterAdvice warns about edits of a Cluster's labels, holds and network. Unlike clusterWebhook it fails open.
type clusterAdvice struct {
	creatable[*clusterv1.Cluster]
	deletable[*clusterv1.Cluster]
	releases preview.Releases
}

// ValidateUpdate only warns.
func (w clusterAdvice) ValidateUpdate(ctx context.Context, before, after *clusterv1.Cluster) (admission.Warnings, error) {
	var found findings
	found.checkNetwork(before, after)
	found.checkStripped(after, before.Annotations, after.Annotations)
	found.checkStripped(after, handedDown(before), handedDown(after), "spec", "topology", "controlPlane")

	mayRelease := !maps.Equal(before.Labels, after.Labels) || liftsHold(before.Annotations, after.Annotations) || liftsHold(handedDown(before), handedDown(after))
	// clusterWebhook's preview of an upgrade already says when the rollout starts, and knows the new version.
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
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	early, cancelEarly := context.WithTimeout(ctx, budget*3/4)
	defer cancelEarly()
	lines, err := limit.Time(ctx, func() ([]string, error) { return work(early), nil })
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Accepted a change without knowing what it releases", "cause", err.Error())
		return admission.Warnings{preview.ReleasesUnknown}
	}
	return lines
}
