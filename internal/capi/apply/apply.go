// Package apply writes Machines and their KubeadmConfigs and InfraMachines by server-side apply, under the
// field managers that upstream uses, and only when the write would change something. It also has the patches
// that must leave other writers' fields alone.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	// Manager owns a Machine, and the spec of its KubeadmConfig and InfraMachine.
	Manager = "capi-kubeadmcontrolplane"
	// MetadataManager owns the labels and annotations of those two.
	MetadataManager = "capi-kubeadmcontrolplane-metadata"
)

// Object applies an object as Manager and returns the result. A UID or resourceVersion in it is a precondition.
func Object(ctx context.Context, c client.Client, obj client.Object) (*unstructured.Unstructured, error) {
	intent, err := skeleton(c, obj)
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", intent.GetKind(), err)
	}
	if spec, ok := content["spec"]; ok {
		intent.Object["spec"] = spec
	}
	intent.SetLabels(obj.GetLabels())
	intent.SetAnnotations(obj.GetAnnotations())
	intent.SetOwnerReferences(obj.GetOwnerReferences())
	return intent, send(ctx, c, Manager, intent)
}

func skeleton(c client.Client, obj client.Object) (*unstructured.Unstructured, error) {
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return nil, fmt.Errorf("finding the kind of %s: %w", obj.GetName(), err)
	}
	intent := &unstructured.Unstructured{}
	intent.SetGroupVersionKind(kind)
	intent.SetNamespace(obj.GetNamespace())
	intent.SetName(obj.GetName())
	intent.SetUID(obj.GetUID())
	intent.SetResourceVersion(obj.GetResourceVersion())
	return intent, nil
}

func send(ctx context.Context, c client.Client, manager string, intent *unstructured.Unstructured) error {
	if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), client.FieldOwner(manager), client.ForceOwnership); err != nil {
		return fmt.Errorf("applying %s: %w", intent.GetKind(), WithoutValues(err))
	}
	return nil
}

// WithoutValues cuts a validation error down to its fields, because it can quote a file's content or a credential.
// Any write can get one, as a webhook judges the whole object.
func WithoutValues(err error) error {
	status, invalid := asInvalid(err)
	if !invalid {
		return err
	}
	var fields []string
	for _, cause := range ptr.Deref(status.Details, metav1.StatusDetails{}).Causes {
		fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, cause.Type))
	}
	status.Details = nil
	status.Message = fmt.Sprintf("refused as invalid in %q: correct that in the control plane's spec or its template", fields)
	return &apierrors.StatusError{ErrStatus: status}
}

// asInvalid returns the API server's answer, if an error is a refusal of an object as invalid.
func asInvalid(err error) (metav1.Status, bool) {
	var refusal apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &refusal) {
		return metav1.Status{}, false
	}
	return refusal.Status(), true
}

// Machine brings a Machine's in-place fields in line, and updates current to the result.
func Machine(ctx context.Context, c client.Client, current, desired *clusterv1.Machine) error {
	// An update in place stamps the Machine with a plain patch.
	if err := disown(ctx, c, current, isPlainPatch, stamp); err != nil {
		return err
	}
	if machineInLine(current, desired) {
		return nil
	}
	// Had the Machine begun to delete since it was read, this apply would put its hook back.
	desired.ResourceVersion = current.ResourceVersion
	result, err := Object(ctx, c, desired)
	if err != nil {
		return err
	}
	*current = clusterv1.Machine{}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(result.Object, current)
}

func machineInLine(current, desired *clusterv1.Machine) bool {
	owned := ownedBy(current, Manager)
	have, want := current.Spec.Deletion, desired.Spec.Deletion
	timeout := func(field string, have, want *int32) bool {
		owns := owned.Has(fieldpath.MakePathOrDie("spec", "deletion", field))
		return owns == (want != nil) && (want == nil || equality.Semantic.DeepEqual(have, want))
	}
	return holdsMetadata(owned, current, desired.Labels, desired.Annotations) &&
		timeout("nodeDrainTimeoutSeconds", have.NodeDrainTimeoutSeconds, want.NodeDrainTimeoutSeconds) &&
		timeout("nodeVolumeDetachTimeoutSeconds", have.NodeVolumeDetachTimeoutSeconds, want.NodeVolumeDetachTimeoutSeconds) &&
		timeout("nodeDeletionTimeoutSeconds", have.NodeDeletionTimeoutSeconds, want.NodeDeletionTimeoutSeconds) &&
		holdsList(len(membersAt(owned, "spec", "readinessGates")), current.Spec.ReadinessGates, desired.Spec.ReadinessGates) &&
		holdsList(len(membersAt(owned, "spec", "taints")), current.Spec.Taints, desired.Spec.Taints) &&
		holdsList(len(membersAt(owned, "metadata", "ownerReferences")), current.OwnerReferences, desired.OwnerReferences)
}

// holdsList reports whether a keyed list has the wanted entries, and the manager owns no others. Others may own more.
func holdsList[T any](owned int, have, want []T) bool {
	return owned == len(want) && !slices.ContainsFunc(want, func(wanted T) bool {
		return !slices.ContainsFunc(have, func(entry T) bool { return equality.Semantic.DeepEqual(entry, wanted) })
	})
}

// Metadata brings the labels and annotations of a KubeadmConfig or an InfraMachine in line.
func Metadata(ctx context.Context, c client.Client, current client.Object, labels, annotations map[string]string) error {
	// Manager got these by creating the object.
	if err := disown(ctx, c, current, isAppliedByManager, passedOn); err != nil {
		return err
	}
	if holdsMetadata(ownedBy(current, MetadataManager), current, labels, annotations) {
		return nil
	}
	intent, err := skeleton(c, current)
	if err != nil {
		return err
	}
	intent.SetResourceVersion("")
	intent.SetLabels(labels)
	intent.SetAnnotations(annotations)
	return send(ctx, c, MetadataManager, intent)
}

// RemoveAnnotation removes one annotation, and updates obj to what is then stored. For an object's last annotation
// client.MergeFrom would send "annotations: null", which also removes any that were written after obj was read.
func RemoveAnnotation(ctx context.Context, c client.Writer, obj client.Object, key string, options ...client.PatchOption) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, key)
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch), options...)
}
