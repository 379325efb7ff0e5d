package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/localapply"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/manifest"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/redact"
)

const dryRunTries = 3

// applyMode is the flags of kubectl apply that decide which fields a manifest removes.
type applyMode struct {
	serverSide, force bool
	manager           string
}

// applied is what applying one document would come to.
type applied struct {
	manifest.Document
	// before is nil for a creation. Both are in the document's API version.
	before, after *unstructured.Unstructured
	warnings      []string
	// refusal is why the document would not be stored. After is then nil.
	refusal string
	// unchecked is why the API server has not judged the document. After is then worked out here, or nil.
	unchecked string
}

// what names the document at the start of a message.
func (c applied) what() string {
	return fmt.Sprintf("%s: %s %s", c.Position, c.GetKind(), c.GetName())
}

func (c *applied) refuse(err error) {
	c.refusal = fmt.Sprintf("%s would be refused: %s", c.what(), plugin.Refusal(err, c.secrets()...))
}

// secrets returns the objects whose values no message about the document may quote.
func (c applied) secrets() (objects []map[string]any) {
	for _, object := range []*unstructured.Unstructured{c.Unstructured, c.before} {
		if object != nil {
			// The data of a Secret or a ConfigMap is as private as a file's content.
			objects = append(objects, object.Object, map[string]any{"content": []any{object.Object["data"], object.Object["stringData"]}})
		}
	}
	return objects
}

// changes reports whether the document creates its object or changes more than its metadata.
func (c applied) changes() bool {
	content := func(object *unstructured.Unstructured) map[string]any {
		fields := maps.Clone(object.Object)
		delete(fields, "metadata")
		delete(fields, "status")
		return fields
	}
	return c.after != nil && (c.before == nil || !equality.Semantic.DeepEqual(content(c.before), content(c.after)))
}

// relabels reports whether the document changes the labels or annotations of an existing object.
func (c applied) relabels() bool {
	if c.before == nil || c.after == nil {
		return false
	}
	was, is := c.before.GetAnnotations(), c.after.GetAnnotations()
	delete(was, corev1.LastAppliedConfigAnnotation)
	delete(is, corev1.LastAppliedConfigAnnotation)
	return !maps.Equal(was, is) || !maps.Equal(c.before.GetLabels(), c.after.GetLabels())
}

// applier tries documents as one mode of kubectl apply would send them.
type applier struct {
	applyMode
	client client.Client
	merger *localapply.Merger
}

// dryRun has the API server work out what would be stored. Excused picks out the refusals that the rest of the input
// may lift: the caller then judges the document itself. The error is for a request that got no answer.
func (a applier) dryRun(ctx context.Context, document manifest.Document, excused func(error) bool) (applied, error) {
	result := applied{Document: document}
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(document.GroupVersionKind())
	switch err := a.client.Get(ctx, client.ObjectKeyFromObject(document), stored); {
	case err == nil:
		result.before = stored
	case meta.IsNoMatchError(err):
		result.refusal = fmt.Sprintf("%s: the cluster does not serve it as %s: correct apiVersion, or install its provider",
			result.what(), document.GetAPIVersion())
		return result, nil
	case apierrors.IsForbidden(err):
		result.unchecked = "you may not read it"
		return result, nil
	case !apierrors.IsNotFound(err):
		return result, fmt.Errorf("%s cannot be read: %w", result.what(), err)
	}

	var answer *unstructured.Unstructured
	// A webhook that runs out of time on a busy management cluster has not judged the document.
	err := retry.OnError(wait.Backoff{Steps: dryRunTries}, apierrors.IsInternalError, func() (err error) {
		result.warnings = nil
		answer, err = a.send(plugin.CollectWarnings(ctx, &result.warnings), result.before, document.Unstructured)
		return err
	})
	for i, warning := range result.warnings {
		result.warnings[i] = redact.Message(warning, result.secrets()...)
	}
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case unanswered:
		return result, fmt.Errorf("%s could not be tried: %w", result.what(), err)
	case err == nil:
		result.after = answer
	case result.before == nil && lacksNamespace(err):
		result.warnings = append(result.warnings, fmt.Sprintf("namespace %s does not exist yet, so admission has not checked this",
			document.GetNamespace()))
		result.after, err = document.DeepCopy(), nil
	case topology.LacksRight(err):
		result.unchecked = "you may not write it, which a dry run needs too"
		fallthrough
	case excused(err):
		result.after, err = a.merge(result.before, document.Unstructured)
	}
	switch owner := serverSideOwner(stored); {
	case a.serverSide && apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		result.refusal = fmt.Sprintf("%s: %s: name its owner with --field-manager, or add --force-conflicts",
			result.what(), plugin.Refusal(err, result.secrets()...))
	case err != nil:
		result.refuse(err)
	case owner != "" && !a.serverSide:
		result.warnings = append(result.warnings, fmt.Sprintf(
			"%s applies it on the server side: to see the fields that it would remove, add --server-side --field-manager=%[1]s", owner))
	}
	return result, nil
}

// send returns the API server's answer to a dry run. Stored is nil for a creation.
func (a applier) send(ctx context.Context, stored, document *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	c := client.NewDryRunClient(client.WithFieldValidation(a.client, metav1.FieldValidationStrict))
	object := withOwnerLabels(document, stored)
	if a.serverSide {
		options := &client.PatchOptions{Force: &a.force, FieldManager: a.fieldManager()}
		body, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		return object, c.Patch(ctx, object, client.RawPatch(types.ApplyPatchType, body), options)
	}
	patch, err := clientSidePatch(stored, object)
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		return object, c.Create(ctx, object, client.FieldOwner(a.fieldManager()))
	}
	return object, c.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), client.FieldOwner(a.fieldManager()))
}

// merge is send without the API server, and so without its defaults and its admission.
func (a applier) merge(stored, document *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	object := withOwnerLabels(document, stored)
	switch {
	case stored == nil:
		return object, nil
	case a.serverSide:
		return a.merger.Apply(stored, object, a.fieldManager())
	}
	patch, patchErr := clientSidePatch(stored, object)
	current, currentErr := stored.MarshalJSON()
	if err := errors.Join(patchErr, currentErr); err != nil {
		return nil, err
	}
	merged, err := jsonpatch.MergePatch(current, patch)
	if err != nil {
		return nil, err
	}
	return object, object.UnmarshalJSON(merged)
}

func (a applyMode) fieldManager() string {
	if a.serverSide {
		return cmp.Or(a.manager, "kubectl")
	}
	return cmp.Or(a.manager, "kubectl-client-side-apply")
}

// fluxOwnerLabels are added by Flux to all that it applies. They are in no file, and a policy may select by them.
var fluxOwnerLabels = []string{"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"}

// withOwnerLabels returns a copy of a document that keeps the stored object's fluxOwnerLabels.
func withOwnerLabels(document, stored *unstructured.Unstructured) *unstructured.Unstructured {
	object := document.DeepCopy()
	if stored == nil {
		return object
	}
	for _, key := range fluxOwnerLabels {
		if value := stored.GetLabels()[key]; value != "" && object.GetLabels()[key] == "" {
			_ = unstructured.SetNestedField(object.Object, value, "metadata", "labels", key) // The API server refuses malformed labels.
		}
	}
	return object
}

// clientSidePatch gives an object the annotation in which kubectl records it, and returns the merge patch that takes
// the stored one there. With no stored one, there is no patch.
func clientSidePatch(stored, object *unstructured.Unstructured) ([]byte, error) {
	lastApplied := []string{"metadata", "annotations", corev1.LastAppliedConfigAnnotation}
	unstructured.RemoveNestedField(object.Object, lastApplied...)
	if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, lastApplied[:2]...); annotations == nil {
		object.SetAnnotations(map[string]string{})
	}
	record, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if unstructured.SetNestedField(object.Object, string(record), lastApplied...) != nil {
		return nil, errors.New("metadata.annotations must be a mapping")
	}
	if stored == nil {
		return nil, nil
	}
	wanted, wantedErr := object.MarshalJSON()
	current, currentErr := stored.MarshalJSON()
	if err := errors.Join(wantedErr, currentErr); err != nil {
		return nil, err
	}
	original := stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(original), wanted, current)
	if err != nil {
		// The library's error quotes the objects.
		return nil, fmt.Errorf("it cannot be merged with the stored annotation %s: remove that, or use --server-side",
			corev1.LastAppliedConfigAnnotation)
	}
	return patch, nil
}

func lacksNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// serverSideOwner returns who applies an object that kubectl's client-side apply has no record of.
func serverSideOwner(stored *unstructured.Unstructured) string {
	entries := stored.GetManagedFields()
	i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
	})
	if i < 0 || stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation] != "" {
		return ""
	}
	return entries[i].Manager
}
