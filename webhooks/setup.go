// Package webhooks is Keelson's admission: the stock defaulting, validation and conversion of a KubeadmControlPlane,
// and the rules that take knowledge of the live cluster.
package webhooks

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/webhooks/preview"
)

// Conversion to v1beta1 reads the contract labels of an infrastructure provider's CRDs.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch

// budget bounds the work on one request, so that the answer reaches kubectl within three seconds.
const budget = 2400 * time.Millisecond

type (
	controlPlane         = controlplanev1.KubeadmControlPlane
	controlPlaneTemplate = controlplanev1.KubeadmControlPlaneTemplate
)

// handlers has a method for each webhook, and what they read from.
type handlers struct {
	// live is the API server itself, since an edit often comes a moment after the one that it depends on.
	// prompt falls back on the cache, and is only for the kinds that cacheWarmer starts.
	live, prompt, cache client.Reader
	// uncached is like live, but can write, and has the metadata of CRDs from the cache.
	uncached  client.Client
	decoder   admission.Decoder
	inspector versionfacts.Inspector
	preview   Preview
	releases  preview.Releases
}

// Setup registers every webhook. The inspector's client must be the cache.
func Setup(mgr ctrl.Manager, inspector versionfacts.Inspector, describe Preview) error {
	upstream.SetConversionReader(mgr.GetClient())
	scheme, live, cache := mgr.GetScheme(), mgr.GetAPIReader(), inspector.Client
	inspector.Client = promptReader{live: live, cache: cache}
	w := &handlers{
		live: live, prompt: inspector.Client, cache: cache, uncached: readingFrom{mgr.GetClient(), cachedCRDs{live, cache}},
		decoder: admission.NewDecoder(scheme), inspector: inspector, preview: describe,
		releases: preview.Releases{Cached: readingFrom{mgr.GetClient(), cache}, Live: readingFrom{mgr.GetClient(), live}},
	}
	for path, handler := range w.byPath(scheme) {
		mgr.GetWebhookServer().Register(path, &admission.Webhook{Handler: handler})
	}
	return errors.Join(
		mgr.Add(cacheWarmer{mgr.GetCache()}),
		ctrl.NewWebhookManagedBy(mgr, &controlPlane{}).WithConverter(upstream.ControlPlaneConverter).
			WithValidator(validator[*controlPlane]{onCreate: w.createControlPlane, onUpdate: w.updateControlPlane}).Complete(),
		ctrl.NewWebhookManagedBy(mgr, &controlPlaneTemplate{}).WithConverter(upstream.TemplateConverter).
			WithValidator(validator[*controlPlaneTemplate]{onCreate: w.createTemplate, onUpdate: w.updateTemplate}).Complete(),
		ctrl.NewWebhookManagedBy(mgr, &v1alpha1.RolloutPolicy{}).
			WithValidator(validator[*v1alpha1.RolloutPolicy]{onCreate: w.createRolloutPolicy, onUpdate: w.updateRolloutPolicy}).Complete(),
		ctrl.NewWebhookManagedBy(mgr, &v1alpha1.EtcdPolicy{}).
			WithValidator(validator[*v1alpha1.EtcdPolicy]{onCreate: createEtcdPolicy, onUpdate: updateEtcdPolicy}).Complete(),
	)
}

// byPath returns the webhooks whose paths controller-runtime does not derive from a kind. config/webhook says what reaches each.
func (w *handlers) byPath(scheme *runtime.Scheme) map[string]admission.Handler {
	const core, kcp = "cluster-x-k8s-io-v1beta2-", "controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane"
	policyAdvice := validator[*v1alpha1.RolloutPolicy]{onUpdate: w.advisePolicyEdit, onDelete: w.advisePolicyDeletion}
	return map[string]admission.Handler{
		"/mutate-" + kcp:                        defaulter(scheme),
		"/mutate-overwrite":                     budgeted(keepThroughOverwrite),
		"/mutate-" + core + "machinepool":       budgeted(w.deferPoolVersion),
		"/mutate-" + core + "machineset":        budgeted(guardLentSkip),
		"/mutate-" + core + "machinedeployment": budgeted(w.pauseWaitingWorkers),
		"/mutate-" + core + "cluster":           budgeted(w.letHeldVersionChange),
		"/record-approvals-kubeadmcontrolplane": budgeted(w.recordControlPlaneApprovals),
		"/record-approvals-cluster":             budgeted(w.recordClusterApprovals),

		"/validate-scale-" + kcp:            budgeted(w.scale),
		"/validate-deletion":                budgeted(w.guardDeletion),
		"/validate-last-snapshot":           budgeted(w.guardLastSnapshot),
		"/validate-restricted":              budgeted(w.guardRestricted),
		"/validate-" + core + "cluster":     validator[*clusterv1.Cluster]{onUpdate: w.upgradeCluster}.handler(scheme),
		"/validate-" + core + "machine":     workerValidator(w, machineAsWorker).handler(scheme),
		"/validate-" + core + "machinepool": workerValidator(w, poolAsWorker).handler(scheme),

		"/advise-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy": policyAdvice.handler(scheme),

		"/advise-" + core + "cluster":      validator[*clusterv1.Cluster]{onUpdate: w.adviseCluster}.handler(scheme),
		"/advise-" + core + "clusterclass": validator[*clusterv1.ClusterClass]{onUpdate: adviseClass}.handler(scheme),
	}
}

// budgeted is a handler whose context ends with the budget.
type budgeted func(context.Context, admission.Request) admission.Response

func (handle budgeted) Handle(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	return handle(ctx, request)
}

// validator judges one kind within the budget. Without onCreate or onDelete it accepts that operation.
type validator[T runtime.Object] struct {
	onCreate, onDelete judgeOne[T]
	onUpdate           func(ctx context.Context, before, after T) (admission.Warnings, error)
}

type judgeOne[T any] func(context.Context, T) (admission.Warnings, error)

func (v validator[T]) handler(scheme *runtime.Scheme) admission.Handler {
	return admission.WithValidator[T](scheme, v).Handler
}

func (v validator[T]) ValidateCreate(ctx context.Context, object T) (admission.Warnings, error) {
	return withinBudget(ctx, object, v.onCreate)
}

func (v validator[T]) ValidateDelete(ctx context.Context, object T) (admission.Warnings, error) {
	return withinBudget(ctx, object, v.onDelete)
}

func (v validator[T]) ValidateUpdate(ctx context.Context, before, after T) (admission.Warnings, error) {
	return withinBudget(ctx, after, func(ctx context.Context, after T) (admission.Warnings, error) { return v.onUpdate(ctx, before, after) })
}

func withinBudget[T any](ctx context.Context, object T, judge judgeOne[T]) (admission.Warnings, error) {
	if judge == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	return judge(ctx, object)
}
