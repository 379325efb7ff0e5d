package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/blang/semver/v4"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workerskip"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// worker is a Machine or a MachinePool, as far as its kubelet's version goes.
type worker struct {
	kind, clusterName, version string
	path                       *field.Path
	// exempt is true where core or the control plane already keeps the version back.
	exempt bool
}

func machineAsWorker(m *clusterv1.Machine) worker {
	exempt := versionfacts.IsControlPlane(m) || len(ownerNames(m, "MachineSet")) > 0 || len(ownerNames(m, "MachinePool")) > 0
	return worker{kind: "Machine", clusterName: m.Spec.ClusterName, version: m.Spec.Version, path: specPath.Child("version"), exempt: exempt}
}

func poolAsWorker(pool *clusterv1.MachinePool) worker {
	path := templateSpecPath.Child("version")
	return worker{kind: "MachinePool", clusterName: pool.Spec.ClusterName, version: pool.Spec.Template.Spec.Version, path: path}
}

// workerValidator judges a worker that is new, or whose version changes.
func workerValidator[T client.Object](w *handlers, asWorker func(T) worker) validator[T] {
	return validator[T]{
		onCreate: func(ctx context.Context, object T) (admission.Warnings, error) {
			return w.checkWorker(ctx, object, asWorker(object), true)
		},
		onUpdate: func(ctx context.Context, before, after T) (admission.Warnings, error) {
			if !versionChanged(asWorker(before).version, asWorker(after).version) {
				return nil, nil
			}
			return w.checkWorker(ctx, after, asWorker(after), false)
		},
	}
}

// checkWorker keeps a kubelet from being newer than an API server. It fails open: Keelson's troubles must not stop workers.
func (w *handlers) checkWorker(ctx context.Context, object client.Object, worker worker, isCreate bool) (admission.Warnings, error) {
	kubelet, ok := parseVersion(worker.version)
	if !ok || worker.exempt {
		return nil, nil
	}
	var found findings
	cluster, apiServers, err := w.apiServers(ctx, object.GetNamespace(), worker.clusterName)
	if err != nil {
		found.warn(worker.path, fmt.Sprintf("accepted without a check against the control plane's version: %v", err))
		return found.warnings, nil
	}
	found.addVerdict(worker.path, versions.JudgeWorker(kubelet, apiServers))
	if isCreate && isPaused(cluster) {
		found.onlyWarn(ownerIsPaused)
	}
	return found.answer(coreKind(worker.kind), object.GetName())
}

// apiServers returns no versions for a Cluster that is missing, or is another provider's.
func (w *handlers) apiServers(ctx context.Context, namespace, clusterName string) (*clusterv1.Cluster, []semver.Version, error) {
	cluster, err := getCluster(ctx, w.prompt, namespace, clusterName)
	if err != nil || cluster == nil || !hasKubeadmControlPlane(cluster) {
		return nil, nil, err
	}
	apiServers, err := w.inspector.APIServers(ctx, cluster)
	return cluster, apiServers, err
}

// deferPoolVersion lets Flux apply one commit that raises a control plane and a MachinePool.
//
// Flux writes nothing unless every object passes a dry run. It then writes the MachinePool before the control plane, and
// stops at the first error. So a refusal at either point would keep out the very upgrade that the pool waits for, and any
// later commit that lifts its hold. Instead the pool keeps its version, and Flux's next reconcile after the upgrade raises it.
//
// It fails open, to checkWorker's refusal.
func (w *handlers) deferPoolVersion(ctx context.Context, request admission.Request) admission.Response {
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
	edited, annotation := &unstructured.Unstructured{}, gitops.Annotation(v1alpha1.DeferredVersionAnnotation)
	if err := edited.UnmarshalJSON(request.Object.Raw); err != nil || kept == "" {
		unstructured.RemoveNestedField(edited.Object, annotation...)
		return patched(request, edited, err)
	}
	err = errors.Join(
		unstructured.SetNestedField(edited.Object, asked, annotation...),
		unstructured.SetNestedField(edited.Object, kept, "spec", "template", "spec", "version"),
	)
	return patched(request, edited, err, fmt.Sprintf("%s: stays at %s, as a kubelet must not be newer than any API server. "+
		"Flux raises it to %s at its first reconcile after the control plane's upgrade", templateSpecPath.Child("version"), kept, asked))
}

// versionToKeep returns the version that a pool has in place of the one it asks for, or "" if it need not wait.
// Stored is empty on a create.
func (w *handlers) versionToKeep(ctx context.Context, stored, pool *clusterv1.MachinePool) string {
	asked, ok := parseVersion(pool.Spec.Template.Spec.Version)
	if !ok {
		return ""
	}
	// The validating webhook reads the same, and reports a failure.
	_, apiServers, _ := w.apiServers(ctx, pool.Namespace, pool.Spec.ClusterName)
	switch {
	case versions.JudgeWorker(asked, apiServers).Refusal == versions.None:
		return ""
	case stored.Spec.Template.Spec.Version != "":
		return stored.Spec.Template.Spec.Version
	}
	return "v" + slices.MinFunc(apiServers, semver.Version.Compare).String()
}

// guardLentSkip sees the edits of a MachineSet that has Keelson's skip of the preflight checks. It fails open, to the controller.
//
// A MachineDeployment or Git writes the owner's own value again at each sync, so the lent checks are put back behind it:
// the controller could do that only by a fight without end. A new version ends the loan, before any Machine is made at it.
func guardLentSkip(_ context.Context, request admission.Request) admission.Response {
	var stored, set unstructured.Unstructured
	if err := errors.Join(stored.UnmarshalJSON(request.OldObject.Raw), set.UnmarshalJSON(request.Object.Raw)); err != nil {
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
	return patched(request, &set, nil)
}
