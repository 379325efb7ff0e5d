package webhooks

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// The webhook fails open, so that a freeze can be set while Keelson is down. A faulty policy that gets in then lets
// nothing through: it shuts a gate for every control plane that it selects, and its Invalid condition says why.
// +kubebuilder:webhook:verbs=create;update,path=/validate-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy,mutating=false,failurePolicy=ignore,timeoutSeconds=3,groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies,versions=v1alpha1,name=validation.rolloutpolicy.keelson.cluster.x-k8s.io,sideEffects=None,admissionReviewVersions=v1

// createRolloutPolicy refuses a policy which cannot be read, or which comes after itself.
func (w *handlers) createRolloutPolicy(ctx context.Context, object *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	_, errs := policy.Parse(object)
	warnings := policy.Warnings(object)
	if after := object.Spec.After; after != nil {
		stored, err := w.policies(ctx)
		if err != nil {
			return nil, unchecked(err)
		}
		errs = append(errs, policy.CheckCycle(object, stored)...)
		if !slices.ContainsFunc(stored, func(p v1alpha1.RolloutPolicy) bool { return p.Name == after.Policy }) {
			warnings = append(warnings, fmt.Sprintf(
				"spec.after.policy: RolloutPolicy %q does not exist, and no change is promoted until it does", after.Policy))
		}
	}
	if len(errs) > 0 {
		return nil, refusal(v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind(), object.Name, errs)
	}
	soon, cancel := context.WithTimeout(ctx, budget/2)
	defer cancel()
	return append(warnings, w.releases.PoolsUnder(soon, object)...), nil
}

func (w *handlers) updateRolloutPolicy(ctx context.Context, before, after *v1alpha1.RolloutPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	return w.createRolloutPolicy(ctx, after)
}

// +kubebuilder:webhook:verbs=create;update,path=/validate-keelson-cluster-x-k8s-io-v1alpha1-etcdpolicy,mutating=false,failurePolicy=fail,groups=keelson.cluster.x-k8s.io,resources=etcdpolicies,versions=v1alpha1,name=validation.etcdpolicy.keelson.cluster.x-k8s.io,sideEffects=None,admissionReviewVersions=v1

// createEtcdPolicy refuses an EtcdPolicy which cannot be followed.
func createEtcdPolicy(_ context.Context, object *v1alpha1.EtcdPolicy) (admission.Warnings, error) {
	_, errs := policy.ParseEtcd(object)
	found := findings{refusals: errs}
	return found.answer(v1alpha1.GroupVersion.WithKind("EtcdPolicy").GroupKind(), object.Name)
}

func updateEtcdPolicy(ctx context.Context, before, after *v1alpha1.EtcdPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	warnings, err := createEtcdPolicy(ctx, after)
	if was, is := before.Spec.Snapshots, after.Spec.Snapshots; was != nil && is != nil &&
		(was.Store.Endpoint != is.Store.Endpoint || was.Store.Bucket != is.Store.Bucket || was.Store.Prefix != is.Store.Prefix) {
		warnings = append(warnings,
			"spec.snapshots.store: the snapshots so far stay where they are, and cannot be restored from the new place: copy them there")
	}
	return warnings, err
}
