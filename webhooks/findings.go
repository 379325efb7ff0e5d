package webhooks

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// findings collects what the rules have to say about one request.
type findings struct {
	refusals field.ErrorList
	warnings admission.Warnings
}

func (f *findings) refuse(errs ...*field.Error) {
	f.refusals = append(f.refusals, errs...)
}

func (f *findings) warn(path *field.Path, message string) {
	if warning := fmt.Sprintf("%s: %s", path, message); !slices.Contains(f.warnings, warning) {
		f.warnings = append(f.warnings, warning)
	}
}

func (f *findings) addVerdict(path *field.Path, verdict versions.Verdict) {
	if verdict.Refusal != versions.None {
		f.refuse(field.Forbidden(path, verdict.Message))
	}
	for _, warning := range verdict.Warnings {
		f.warn(path, warning)
	}
}

// checkOverride warns of an allow-version annotation that names no minor, which would otherwise be ignored in silence.
func (f *findings) checkOverride(object metav1.Object) {
	if value, set := object.GetAnnotations()[v1alpha1.AllowVersionAnnotation]; set {
		if _, err := versionfacts.ParseAllowedMinor(value); err != nil {
			f.warn(field.NewPath("metadata", "annotations"), err.Error())
		}
	}
}

const ownerIsPaused = "its owner is paused"

// onlyWarn turns the refusals so far into warnings. It is for an object that clusterctl move or a restore creates anew:
// it describes what already runs, and refusing it would strand a cluster half moved.
func (f *findings) onlyWarn(because string) {
	for _, err := range f.refusals {
		f.warnings = append(f.warnings, fmt.Sprintf("accepted only because %s: %v", because, err))
	}
	f.refusals = nil
}

func (f *findings) answer(kind schema.GroupKind, name string) (admission.Warnings, error) {
	if len(f.refusals) > 0 {
		return f.warnings, refusal(kind, name, f.refusals)
	}
	return f.warnings, nil
}

// unchecked is the answer of a webhook that fails closed and could not read what it needs.
func unchecked(err error) error {
	return apierrors.NewInternalError(fmt.Errorf("could not check this change, so try it again: %w", err))
}

// creatable completes a validator that has no rule on creation.
type creatable[T runtime.Object] struct{}

// ValidateCreate accepts.
func (creatable[T]) ValidateCreate(context.Context, T) (admission.Warnings, error) {
	return nil, nil
}

// deletable completes a validator that has no rule on deletion.
type deletable[T runtime.Object] struct{}

// ValidateDelete accepts.
func (deletable[T]) ValidateDelete(context.Context, T) (admission.Warnings, error) {
	return nil, nil
}
