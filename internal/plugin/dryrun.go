package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plugin/manifest"
	"github.com/keelson/keelson/internal/plugin/redact"
	"github.com/keelson/keelson/internal/upstream"
)

// applyMode is the flags of kubectl apply that decide which fields a manifest removes.
type applyMode struct {
	serverSide, force bool
	manager           string
}

func (a *applyMode) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.serverSide, "server-side", false, "Preview kubectl apply --server-side.")
	cmd.Flags().BoolVar(&a.force, "force-conflicts", false, "With --server-side, take over others' fields.")
	cmd.Flags().StringVar(&a.manager, "field-manager", "", "Who would apply it (default: kubectl).")
}

// applied is what applying one document would come to.
type applied struct {
	// before is nil for a creation. Both are in the document's API version.
	before, after *unstructured.Unstructured
	warnings      []string
}

// dryRun has the API server work out what kubectl apply would store.
func (a applyMode) dryRun(ctx context.Context, c client.Client, document manifest.Document) (result applied, err error) {
	what := fmt.Sprintf("%s: %s %s", document.Position, document.GetKind(), document.GetName())
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(document.GroupVersionKind())
	switch err := c.Get(ctx, client.ObjectKeyFromObject(document), stored); {
	case meta.IsNoMatchError(err):
		return result, fmt.Errorf("%s: the cluster does not serve it as %s: correct apiVersion, or install its provider", what, document.GetAPIVersion())
	case err == nil:
		result.before = stored
	case !apierrors.IsNotFound(err):
		return result, fmt.Errorf("%s cannot be read: %w", what, err)
	}

	result.after = document.DeepCopy()
	err = a.send(collectWarnings(ctx, &result.warnings), client.NewDryRunClient(client.WithFieldValidation(c, metav1.FieldValidationStrict)), result.before, result.after)
	for i, warning := range result.warnings {
		result.warnings[i] = redact.Message(warning, document.Object, stored.Object)
	}
	switch {
	case result.before == nil && lacksNamespace(err):
		result.warnings = append(result.warnings, fmt.Sprintf("namespace %s does not exist yet, so admission has not checked this", document.GetNamespace()))
	case a.serverSide && apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return result, fmt.Errorf("%s: %s: name its owner with --field-manager, or add --force-conflicts", what, refusal(err, document.Object, stored.Object))
	case err != nil:
		return result, fmt.Errorf("%s would be refused: %s", what, refusal(err, document.Object, stored.Object))
	}
	if owner := serverSideOwner(stored); owner != "" && !a.serverSide {
		result.warnings = append(result.warnings, fmt.Sprintf(
			"%s applies it on the server side: to see the fields that it would remove, add --server-side --field-manager=%[1]s", owner))
	}
	return result, nil
}

// send applies an object, and fills it with the API server's answer.
func (a applyMode) send(ctx context.Context, c client.Client, stored, object *unstructured.Unstructured) error {
	if a.serverSide {
		body, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		return c.Patch(ctx, object, client.RawPatch(types.ApplyPatchType, body), &client.PatchOptions{Force: &a.force, FieldManager: cmp.Or(a.manager, "kubectl")})
	}

	owner := client.FieldOwner(cmp.Or(a.manager, "kubectl-client-side-apply"))
	lastApplied := []string{"metadata", "annotations", corev1.LastAppliedConfigAnnotation}
	unstructured.RemoveNestedField(object.Object, lastApplied...)
	if annotations, _, _ := unstructured.NestedFieldNoCopy(object.Object, lastApplied[:2]...); annotations == nil {
		object.SetAnnotations(map[string]string{})
	}
	record, err := object.MarshalJSON()
	if err != nil {
		return err
	}
	if unstructured.SetNestedField(object.Object, string(record), lastApplied...) != nil {
		return errors.New("metadata.annotations must be a mapping")
	}
	if stored == nil {
		return c.Create(ctx, object, owner)
	}
	wanted, wantedErr := object.MarshalJSON()
	current, currentErr := stored.MarshalJSON()
	if err := errors.Join(wantedErr, currentErr); err != nil {
		return err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(stored.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), wanted, current)
	if err != nil {
		// The library's error quotes the objects.
		return fmt.Errorf("it cannot be merged with the stored annotation %s: remove that, or use --server-side", corev1.LastAppliedConfigAnnotation)
	}
	return c.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), owner)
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

// refusal words an API server's error on one line, without the objects' values.
func refusal(err error, objects ...map[string]any) string {
	return oneLine(redact.Message(err.Error(), objects...))
}

// oneLine joins the lines of a message, which may be a bulleted list.
func oneLine(message string) string {
	var joined string
	for line := range strings.Lines(message) {
		switch line = strings.TrimLeft(strings.TrimSpace(line), "*- "); {
		case line == "":
		case joined == "":
			joined = line
		case strings.HasSuffix(joined, ":"):
			joined += " " + line
		default:
			joined += "; " + line
		}
	}
	return joined
}

// toControlPlane converts a control plane of any served version, as the API server's own conversion does.
func toControlPlane(ctx context.Context, scheme *runtime.Scheme, object *unstructured.Unstructured) (*controlplanev1.KubeadmControlPlane, error) {
	typed, err := scheme.New(object.GroupVersionKind())
	if err != nil {
		return nil, fmt.Errorf("this plugin does not know %s: upgrade it", object.GetAPIVersion())
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil {
		// The converter's error can quote a value.
		return nil, errors.New("a field has the wrong type: kubectl apply --dry-run=server names it")
	}
	kcp, isHub := typed.(*controlplanev1.KubeadmControlPlane)
	if isHub {
		return kcp, nil
	}
	converter, err := upstream.ControlPlaneConverter(scheme)
	if err != nil {
		return nil, err
	}
	kcp = &controlplanev1.KubeadmControlPlane{}
	kcp.SetGroupVersionKind(controlPlaneKind)
	return kcp, converter.ConvertObject(ctx, typed, kcp)
}
