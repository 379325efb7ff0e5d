package webhooks

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/webhooks/preview"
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
			f.warn(annotationsPath, err.Error())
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

// Preview describes what an accepted change of a control plane's spec will do. Its lines become warnings.
type Preview func(context.Context, preview.Edit) []string

// addPreview never stands in an edit's way: a preview that fails or is late gives way to a warning that says so.
func (f *findings) addPreview(ctx context.Context, describe Preview, edit preview.Edit) {
	if len(f.refusals) > 0 {
		return
	}
	lines, err := limit.Time(ctx, func() ([]string, error) { return describe(ctx, edit), nil })
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Accepted an edit without its preview", "cause", err.Error())
		lines = preview.Unknown(edit.Before, edit.After)
	}
	f.warnings = append(f.warnings, lines...)
}

// immutableWording is what makes Flux take an error of any status for that of an immutable field.
var immutableWording = regexp.MustCompile(`(is)\s(immutable)|(immutable)\s(field)`)

// refusal has the text and the causes of an Invalid error, and the status 403 Forbidden. With their force options,
// Flux, Argo CD and kubectl apply answer a 422 by deleting the object to create it anew, which for a control plane or a
// Cluster destroys etcd.
func refusal(kind schema.GroupKind, name string, errs field.ErrorList) *apierrors.StatusError {
	err := apierrors.NewInvalid(kind, name, errs)
	status := &err.ErrStatus
	status.Code, status.Reason = http.StatusForbidden, metav1.StatusReasonForbidden
	// A message can quote the user's own text, or come from a later Cluster API.
	status.Message = immutableWording.ReplaceAllString(status.Message, "$1$3-$2$4")
	return err
}

// respond is the answer of a webhook that decodes its own request: its refusals, or the error that kept it from judging.
func respond(kind metav1.GroupVersionKind, name string, refusals field.ErrorList, err error) admission.Response {
	switch {
	case err != nil:
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	case len(refusals) > 0:
		status := refusal(schema.GroupKind{Group: kind.Group, Kind: kind.Kind}, name, refusals).Status()
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status}}
	}
	return admission.Allowed("")
}

// patched is the answer of a webhook that has edited a request's object, or failed to. Unstructured keeps the fields that a
// later Cluster API adds.
func patched(request admission.Request, object *unstructured.Unstructured, err error, warnings ...string) admission.Response {
	var edited []byte
	if err == nil {
		edited, err = object.MarshalJSON()
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, edited).WithWarnings(warnings...)
}
