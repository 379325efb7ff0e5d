package webhooks

import (
	"net/http"
	"regexp"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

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

// respond is the answer of a webhook that judges several kinds: its refusals, or the error that kept it from judging.
func respond(request admission.Request, name string, refusals field.ErrorList, err error) admission.Response {
	switch {
	case err != nil:
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	case len(refusals) > 0:
		status := refusal(schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind}, name, refusals).Status()
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status}}
	}
	return admission.Allowed("")
}
