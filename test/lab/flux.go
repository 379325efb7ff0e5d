package lab

import (
	"context"
	"slices"
	"sync"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// FluxManager is the field manager of what a Kustomization applies.
	FluxManager = "kustomize-controller"
	fluxGroup   = "kustomize.toolkit.fluxcd.io"
)

// Kustomization applies objects with Flux's own library, set up as kustomize-controller v1.9 sets it up. It does not prune.
type Kustomization struct {
	// Force is the Kustomization's spec.force: delete and create an object whose edit looks like one of an immutable field.
	Force bool

	name string
	home *Management
}

// Kustomization returns one that acts as this Management's user, who may be a tenant.
func (m *Management) Kustomization(name string) *Kustomization {
	return &Kustomization{name: name, home: m}
}

// Apply is one reconcile of a commit that holds these objects, which it leaves as they are. Definitions go first, then
// classes, then the rest, and no object of a stage is written unless all of that stage pass a dry run.
// It returns the API server's warnings, each once, even with an error.
func (k *Kustomization) Apply(ctx context.Context, objects ...client.Object) (warnings []string, err error) {
	config, heard := rest.CopyConfig(k.home.RESTConfig), &warningLog{}
	config.WarningHandlerWithContext = heard
	c, err := client.New(config, client.Options{Scheme: k.home.Client.Scheme(), Mapper: k.home.Client.RESTMapper()})
	if err != nil {
		return nil, err
	}
	manifests := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		if manifests[i], err = asManifest(c, object); err != nil {
			return nil, err
		}
	}
	if err := normalize.UnstructuredList(manifests); err != nil {
		return nil, err
	}
	manager := ssa.NewResourceManager(c, polling.NewStatusPoller(c, c.RESTMapper(), polling.Options{}), ssa.Owner{Field: FluxManager, Group: fluxGroup})
	manager.SetOwnerLabels(manifests, k.name, "flux-system")
	_, err = manager.ApplyAllStaged(ctx, manifests, k.options())
	return heard.lines, err
}

func (k *Kustomization) options() ssa.ApplyOptions {
	options := ssa.DefaultApplyOptions()
	options.Force = k.Force
	options.ForceSelector = map[string]string{fluxGroup + "/force": "enabled"}
	options.ExclusionSelector = map[string]string{fluxGroup + "/reconcile": "disabled", fluxGroup + "/ssa": "Ignore"}
	options.IfNotPresentSelector = map[string]string{fluxGroup + "/ssa": "IfNotPresent"}
	options.Cleanup.Exclusions = map[string]string{fluxGroup + "/ssa": "Merge"}
	options.Cleanup.Annotations = []string{corev1.LastAppliedConfigAnnotation}
	// These names are prefixes. Flux takes over their fields, and so removes those that are not in Git.
	options.Cleanup.FieldManagers = []ssa.FieldManager{{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply}}
	for _, name := range []string{"kubectl", "before-first-apply", FluxManager} {
		options.Cleanup.FieldManagers = append(options.Cleanup.FieldManagers, ssa.FieldManager{Name: name, OperationType: metav1.ManagedFieldsOperationUpdate})
	}
	return options
}

// asManifest returns a copy of an object as a file in Git would have it.
func asManifest(c client.Client, object client.Object) (*unstructured.Unstructured, error) {
	kind, err := c.GroupVersionKindFor(object)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
	if err != nil {
		return nil, err
	}
	delete(content, "status")
	manifest := &unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(kind)
	return manifest, nil
}

type warningLog struct {
	mu    sync.Mutex
	lines []string
}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (w *warningLog) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.lines, text) {
		w.lines = append(w.lines, text)
	}
}
