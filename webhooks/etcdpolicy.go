package webhooks

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// +kubebuilder:webhook:verbs=create;update,path=/validate-keelson-cluster-x-k8s-io-v1alpha1-etcdpolicy,mutating=false,failurePolicy=fail,groups=keelson.cluster.x-k8s.io,resources=etcdpolicies,versions=v1alpha1,name=validation.etcdpolicy.keelson.cluster.x-k8s.io,sideEffects=None,admissionReviewVersions=v1

// SetupEtcdPolicy registers the webhook that refuses an EtcdPolicy which cannot be followed.
func SetupEtcdPolicy(mgr ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(mgr, &v1alpha1.EtcdPolicy{}).WithValidator(etcdPolicyValidator{}).Complete()
}

type etcdPolicyValidator struct {
	deletable[*v1alpha1.EtcdPolicy]
}

func (etcdPolicyValidator) ValidateCreate(_ context.Context, object *v1alpha1.EtcdPolicy) (admission.Warnings, error) {
	_, errs := policy.ParseEtcd(object)
	found := findings{refusals: errs}
	return found.answer(v1alpha1.GroupVersion.WithKind("EtcdPolicy").GroupKind(), object.Name)
}

func (v etcdPolicyValidator) ValidateUpdate(ctx context.Context, before, after *v1alpha1.EtcdPolicy) (admission.Warnings, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return nil, nil
	}
	warnings, err := v.ValidateCreate(ctx, after)
	if was, is := before.Spec.Snapshots, after.Spec.Snapshots; was != nil && is != nil &&
		(was.Store.Endpoint != is.Store.Endpoint || was.Store.Bucket != is.Store.Bucket || was.Store.Prefix != is.Store.Prefix) {
		warnings = append(warnings, "spec.snapshots.store: the snapshots so far stay where they are, and cannot be restored from the new place: copy them there")
	}
	return warnings, err
}
