package webhooks

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// +kubebuilder:webhook:verbs=create;update,path=/validate-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy,mutating=false,failurePolicy=fail,groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies,versions=v1alpha1,name=validation.rolloutpolicy.keelson.cluster.x-k8s.io,sideEffects=None,admissionReviewVersions=v1

// SetupRolloutPolicy registers the webhook that refuses a policy which cannot be read.
func SetupRolloutPolicy(mgr ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(mgr, &v1alpha1.RolloutPolicy{}).WithValidator(policyValidator{}).Complete()
}

type policyValidator struct{}

func (policyValidator) ValidateCreate(_ context.Context, object *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	if _, errs := policy.Parse(object); len(errs) > 0 {
		return nil, refusal(v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind(), object.Name, errs)
	}
	return nil, nil
}

func (v policyValidator) ValidateUpdate(ctx context.Context, before, after *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	return v.ValidateCreate(ctx, after)
}

func (policyValidator) ValidateDelete(context.Context, *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	return nil, nil
}
