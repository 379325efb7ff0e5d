package webhooks

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// The webhook fails open, so that a freeze can be set while Keelson is down. A faulty policy that gets in then lets
// nothing through: it holds every control plane that it selects, and its Invalid condition says why.
// +kubebuilder:webhook:verbs=create;update,path=/validate-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy,mutating=false,failurePolicy=ignore,timeoutSeconds=3,groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies,versions=v1alpha1,name=validation.rolloutpolicy.keelson.cluster.x-k8s.io,sideEffects=None,admissionReviewVersions=v1

// SetupRolloutPolicy registers the webhook that refuses a policy which cannot be read, or which comes after itself.
func SetupRolloutPolicy(mgr ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(mgr, &v1alpha1.RolloutPolicy{}).WithValidator(policyValidator{reader: mgr.GetAPIReader()}).Complete()
}

type policyValidator struct {
	deletable[*v1alpha1.RolloutPolicy]
	// reader is the API server itself, because one commit often brings all the stages.
	reader client.Reader
}

func (v policyValidator) ValidateCreate(ctx context.Context, object *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	_, errs := policy.Parse(object)
	warnings := policy.Warnings(object)
	if after := object.Spec.After; after != nil {
		ctx, cancel := context.WithTimeout(ctx, budget)
		defer cancel()
		var stored v1alpha1.RolloutPolicyList
		if err := v.reader.List(ctx, &stored); err != nil {
			return nil, unchecked(fmt.Errorf("listing RolloutPolicies: %w", err))
		}
		errs = append(errs, policy.CheckCycle(object, stored.Items)...)
		if !slices.ContainsFunc(stored.Items, func(p v1alpha1.RolloutPolicy) bool { return p.Name == after.Policy }) {
			warnings = append(warnings, fmt.Sprintf("spec.after.policy: RolloutPolicy %q does not exist, and no change is promoted until it does", after.Policy))
		}
	}
	if len(errs) > 0 {
		return nil, refusal(v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind(), object.Name, errs)
	}
	return warnings, nil
}

func (v policyValidator) ValidateUpdate(ctx context.Context, before, after *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	return v.ValidateCreate(ctx, after)
}
