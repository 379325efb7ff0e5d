package webhooks

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// +kubebuilder:webhook:name=validation.kubeadmcontrolplanetemplate.keelson.cluster.x-k8s.io,mutating=false,path=/validate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplanetemplate,groups=controlplane.cluster.x-k8s.io,versions=v1beta2,resources=kubeadmcontrolplanetemplates,verbs=create;update,matchPolicy=Equivalent,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1

var (
	templateKind     = controlplanev1.GroupVersion.WithKind("KubeadmControlPlaneTemplate").GroupKind()
	templateSpecPath = field.NewPath("spec", "template", "spec")
)

// createTemplate applies the rules that need neither a version nor a replica count.
func (w *handlers) createTemplate(ctx context.Context, template *controlPlaneTemplate) (admission.Warnings, error) {
	stock, err := upstream.ValidateTemplateCreate(ctx, template)
	if err != nil {
		return nil, unchecked(err)
	}
	var found findings
	spec := &template.Spec.Template.Spec
	found.refuse(checkMaxSurge(templateSpecPath, spec.Rollout.Strategy.RollingUpdate.MaxSurge)...)
	found.refuse(checkSize(templateSpecPath, nil, &spec.KubeadmConfigSpec)...)
	found.checkFeatureGates(featureGatesPath(templateSpecPath), spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates,
		versionfacts.AllowedGates(template.Annotations, template.Spec.Template.ObjectMeta.Annotations),
		func(name string, _ bool) versions.GateVerdict { return versions.JudgeGateName(name) })
	found.addComponents(templateSpecPath, components.Judge(
		components.Spec{Config: &spec.KubeadmConfigSpec, CertificatesExpiryDays: spec.Rollout.Before.CertificatesExpiryDays},
		components.Facts{Allowed: components.Allowed(template.Annotations, template.Spec.Template.ObjectMeta.Annotations)}))

	paused, err := w.hasPausedOwner(ctx, template)
	if err != nil {
		return nil, unchecked(err)
	}
	if paused {
		found.onlyWarn(ownerIsPaused)
	} else {
		stock = withoutStrategy(templateSpecPath, stock)
	}
	found.refuse(stock...)
	return found.answer(templateKind, template.Name)
}

// updateTemplate keeps the template's spec as it is. This refusal alone is a 422, since deleting a template to create it
// anew is what the force option of Flux, Argo CD and kubectl is for.
func (w *handlers) updateTemplate(ctx context.Context, before, after *controlPlaneTemplate) (admission.Warnings, error) {
	changed, err := upstream.TemplateSpecChanged(ctx, before, after)
	if err != nil {
		return nil, unchecked(err)
	}
	if !changed {
		return nil, nil
	}
	// Force must not delete a template whose successor would be refused, which would leave its class with none.
	if warnings, err := w.createTemplate(ctx, after); err != nil {
		return warnings, err
	}
	return nil, apierrors.NewInvalid(templateKind, after.Name, field.ErrorList{
		field.Forbidden(templateSpecPath, "is immutable: create a new KubeadmControlPlaneTemplate and point the ClusterClass at it"),
	})
}

// hasPausedOwner also looks at ClusterClasses, which own their templates and which clusterctl move pauses too.
func (w *handlers) hasPausedOwner(ctx context.Context, template *controlPlaneTemplate) (bool, error) {
	for _, name := range ownerNames(template, "Cluster") {
		if cluster, err := getCluster(ctx, w.live, template.Namespace, name); err != nil || isPaused(cluster) {
			return err == nil, err
		}
	}
	for _, name := range ownerNames(template, "ClusterClass") {
		class := &clusterv1.ClusterClass{}
		err := client.IgnoreNotFound(w.live.Get(ctx, client.ObjectKey{Namespace: template.Namespace, Name: name}, class))
		if err != nil || annotations.HasPaused(class) {
			return err == nil, err
		}
	}
	return false, nil
}
