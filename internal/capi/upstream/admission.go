// Package upstream is the only importer of Cluster API's controlplane/kubeadm packages, which make no stability promise.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	stock "sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/admission"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/webhooks/conversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The stock converters between v1beta1 and v1beta2. Call SetConversionReader before either runs.
var (
	ControlPlaneConverter = conversion.KubeadmControlPlane
	TemplateConverter     = conversion.KubeadmControlPlaneTemplate
)

// SetConversionReader tells the converters where to find the API version that a v1beta1 reference needs.
func SetConversionReader(reader client.Reader) {
	conversion.SetAPIVersionGetter(func(ctx context.Context, kind schema.GroupKind) (string, error) {
		return APIVersion(ctx, reader, kind)
	})
}

// Default applies the stock defaults to a control plane.
func Default(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) error {
	return (&stock.KubeadmControlPlane{}).Default(ctx, kcp)
}

// ValidateCreate returns the stock objections to a new control plane.
func ValidateCreate(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (field.ErrorList, error) {
	_, refusal := (&stock.KubeadmControlPlane{}).ValidateCreate(ctx, forStock(kcp))
	return withNaming(ctx, refusal, kcp.Namespace, field.NewPath("spec"), kcp.Spec.MachineNaming)
}

// ValidateUpdate returns the stock objections to an edit, less those that the stored object already raised.
// It does not judge the step between the two versions, which takes knowledge of the running Machines.
func ValidateUpdate(ctx context.Context, before, after *controlplanev1.KubeadmControlPlane) (field.ErrorList, error) {
	errs, err := newObjections(ctx, forStock(before), forStock(after))
	if err != nil || before.Spec.MachineNaming == after.Spec.MachineNaming {
		return errs, err
	}
	naming, err := validateNaming(ctx, after.Namespace, field.NewPath("spec"), after.Spec.MachineNaming)
	return append(errs, naming...), err
}

// newObjections writes to the two control planes.
func newObjections(ctx context.Context, before, after *controlplanev1.KubeadmControlPlane) (field.ErrorList, error) {
	keepSections(&before.Spec.KubeadmConfigSpec)
	keepSections(&after.Spec.KubeadmConfigSpec)

	validator := &stock.KubeadmControlPlane{}
	sameVersion := *before
	sameVersion.Spec.Version = after.Spec.Version
	_, refusal := validator.ValidateUpdate(ctx, &sameVersion, after)
	causes, err := causesOf(refusal)
	if len(causes) == 0 {
		return nil, err
	}
	_, refusal = validator.ValidateUpdate(ctx, before, before)
	stored, err := causesOf(refusal)
	if err != nil {
		return nil, err
	}
	// An objection to replicas does not quote the count, so it reads the same for a new bad one.
	scaled := !ptr.Equal(before.Spec.Replicas, after.Spec.Replicas)
	return redacted(slices.DeleteFunc(causes, func(cause metav1.StatusCause) bool {
		return slices.Contains(stored, cause) && (!scaled || cause.Field != "spec.replicas")
	})), nil
}

// ValidateTemplateCreate returns the stock objections to a new template.
func ValidateTemplateCreate(ctx context.Context, template *controlplanev1.KubeadmControlPlaneTemplate) (field.ErrorList, error) {
	unnamed := template.DeepCopy()
	unnamed.Spec.Template.Spec.MachineNaming = controlplanev1.MachineNamingSpec{}
	_, refusal := (&stock.KubeadmControlPlaneTemplate{}).ValidateCreate(ctx, unnamed)
	if single, ok := errors.AsType[*field.Error](refusal); ok {
		return field.ErrorList{single}, nil
	}
	return withNaming(ctx, refusal, template.Namespace, field.NewPath("spec", "template", "spec"), template.Spec.Template.Spec.MachineNaming)
}

// TemplateSpecChanged reports whether an edit changes the immutable part of a template. The stock refusal is not
// passed on, because it quotes the whole object and a diff.
func TemplateSpecChanged(ctx context.Context, before, after *controlplanev1.KubeadmControlPlaneTemplate) (bool, error) {
	_, refusal := (&stock.KubeadmControlPlaneTemplate{}).ValidateUpdate(ctx, before.DeepCopy(), after.DeepCopy())
	causes, err := causesOf(refusal)
	return len(causes) > 0, err
}

// forStock returns a copy that has a rollout strategy, without which the stock check skips certificate lifetimes.
// The copy has no naming template, which the stock check would run outside any limit.
func forStock(kcp *controlplanev1.KubeadmControlPlane) *controlplanev1.KubeadmControlPlane {
	kcp = kcp.DeepCopy()
	kcp.Spec.MachineNaming = controlplanev1.MachineNamingSpec{}
	if kcp.Spec.Rollout.Strategy.Type == "" {
		kcp.Spec.Rollout.Strategy.Type = controlplanev1.RollingUpdateStrategyType
	}
	return kcp
}

// keepSections puts a mutable value into each section. A section vanishes with its last field, and the stock check
// takes that for a change to all of it, immutable fields included.
func keepSections(spec *bootstrapv1.KubeadmConfigSpec) {
	const filler = "keelson-filler"
	if spec.ClusterConfiguration.FeatureGates == nil {
		spec.ClusterConfiguration.FeatureGates = map[string]bool{}
	}
	spec.ClusterConfiguration.FeatureGates[filler] = true
	spec.InitConfiguration.SkipPhases = append(spec.InitConfiguration.SkipPhases, filler)
	spec.JoinConfiguration.SkipPhases = append(spec.JoinConfiguration.SkipPhases, filler)
}

// withNaming returns the fields of a stock refusal, and then the objections to the machineNaming that the stock check did not see.
func withNaming(ctx context.Context, refusal error, namespace string, spec *field.Path,
	n controlplanev1.MachineNamingSpec) (field.ErrorList, error) {
	causes, err := causesOf(refusal)
	if err != nil {
		return nil, err
	}
	naming, err := validateNaming(ctx, namespace, spec, n)
	return append(redacted(causes), naming...), err
}

// causesOf splits a stock refusal by field. Any other error is returned as it is.
func causesOf(refusal error) ([]metav1.StatusCause, error) {
	status, ok := errors.AsType[*apierrors.StatusError](refusal)
	if !ok || !apierrors.IsInvalid(status) || status.ErrStatus.Details == nil {
		return nil, refusal
	}
	return status.ErrStatus.Details.Causes, nil
}

// redacted turns causes back into field errors, without the objects that they quote: a file with its content,
// a user with a password, a kubeconfig's credentials.
func redacted(causes []metav1.StatusCause) field.ErrorList {
	var errs field.ErrorList
	for _, cause := range causes {
		kind := field.ErrorType(cause.Type)
		detail := strings.TrimPrefix(strings.TrimPrefix(cause.Message, kind.String()), ": ")
		if kind == field.ErrorTypeInvalid && (strings.HasPrefix(detail, "{") || strings.HasPrefix(detail, "[")) {
			detail = afterJSON(detail)
		}
		errs = append(errs, &field.Error{Type: kind, Field: cause.Field, BadValue: field.OmitValueType{}, Detail: detail})
	}
	return errs
}

// afterJSON returns the text that follows a leading JSON value, and nothing if it cannot tell where that ends.
func afterJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&json.RawMessage{}); err != nil {
		return ""
	}
	return strings.TrimPrefix(text[decoder.InputOffset():], ": ")
}
