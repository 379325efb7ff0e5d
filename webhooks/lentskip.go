package webhooks

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workerskip"
)

const lentSkipPath = "/mutate-cluster-x-k8s-io-v1beta2-machineset"

// guardLentSkip sees the edits of a MachineSet that has Keelson's skip of the preflight checks. It fails open, to the controller.
//
// A MachineDeployment or Git writes the owner's own value again at each sync, so the lent checks are put back behind it:
// the controller could do that only by a fight without end. A new version ends the loan, before any Machine is made at it.
func guardLentSkip(_ context.Context, request admission.Request) admission.Response {
	// Unstructured keeps the fields that a later Cluster API adds.
	var stored, set unstructured.Unstructured
	err := stored.UnmarshalJSON(request.OldObject.Raw)
	if err == nil {
		err = set.UnmarshalJSON(request.Object.Raw)
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	versionOf := func(set unstructured.Unstructured) string {
		version, _, _ := unstructured.NestedString(set.Object, "spec", "template", "spec", "version")
		return version
	}
	switch _, state := workerskip.Own(&set); {
	case state == plan.NoSkip:
	case versionChanged(versionOf(set), versionOf(stored)):
		workerskip.Remove(&set)
	default:
		workerskip.Reinstate(&set)
	}
	edited, err := set.MarshalJSON()
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, edited)
}
