package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/blang/semver/v4"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/rules/versions"
)

const poolDeferralPath = "/mutate-cluster-x-k8s-io-v1beta2-machinepool"

// poolDeferral lets Flux apply one commit that raises a control plane and a MachinePool.
//
// Flux writes nothing unless every object passes a dry run. It then writes the MachinePool before the control plane, and
// stops at the first error. So a refusal at either point would keep out the very upgrade that the pool waits for, and any
// later commit that lifts its hold. Instead the pool keeps its version, and Flux's next reconcile after the upgrade raises it.
//
// It fails open, to machinePoolWebhook's refusal.
type poolDeferral struct {
	rule    workerRule
	decoder admission.Decoder
}

// Handle implements admission.Handler.
func (w *poolDeferral) Handle(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	stored, pool, options := &clusterv1.MachinePool{}, &clusterv1.MachinePool{}, metav1.UpdateOptions{}
	err := w.decoder.Decode(request, pool)
	if err == nil && request.Operation == admissionv1.Update {
		err = w.decoder.DecodeRaw(request.OldObject, stored)
	}
	if err == nil {
		err = json.Unmarshal(request.Options.Raw, &options)
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}

	asked, kept := pool.Spec.Template.Spec.Version, ""
	if options.FieldManager == gitops.FluxManager && versionChanged(stored.Spec.Template.Spec.Version, asked) {
		kept = w.versionToKeep(ctx, stored, pool)
	}
	edited, err := withDeferral(request.Object.Raw, asked, kept)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	response := admission.PatchResponseFromRaw(request.Object.Raw, edited)
	if kept == "" {
		return response
	}
	return response.WithWarnings(fmt.Sprintf("%s: stays at %s, as a kubelet must not be newer than any API server. Flux raises it to %s at its first reconcile after the control plane's upgrade",
		templateSpecPath.Child("version"), kept, asked))
}

// versionToKeep returns the version that a pool has in place of the one it asks for, or "" if it need not wait.
// Stored is empty on a create.
func (w *poolDeferral) versionToKeep(ctx context.Context, stored, pool *clusterv1.MachinePool) string {
	asked, ok := parseVersion(pool.Spec.Template.Spec.Version)
	if !ok {
		return ""
	}
	// The validating webhook reads the same, and reports a failure.
	_, apiServers, _ := w.rule.apiServers(ctx, pool.Namespace, pool.Spec.ClusterName)
	switch {
	case versions.JudgeWorker(asked, apiServers).Refusal == versions.None:
		return ""
	case stored.Spec.Template.Spec.Version != "":
		return stored.Spec.Template.Spec.Version
	}
	return "v" + slices.MinFunc(apiServers, semver.Version.Compare).String()
}

// withDeferral edits the pool as raw JSON, which keeps the fields that a later Cluster API adds. An empty kept ends a deferral.
func withDeferral(raw []byte, asked, kept string) ([]byte, error) {
	pool := &unstructured.Unstructured{}
	if err := pool.UnmarshalJSON(raw); err != nil {
		return nil, err
	}
	annotation := gitops.Annotation(v1alpha1.DeferredVersionAnnotation)
	if kept == "" {
		unstructured.RemoveNestedField(pool.Object, annotation...)
		return pool.MarshalJSON()
	}
	if err := unstructured.SetNestedField(pool.Object, asked, annotation...); err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(pool.Object, kept, "spec", "template", "spec", "version"); err != nil {
		return nil, err
	}
	return pool.MarshalJSON()
}
