package apply

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson/keelson/api/v1alpha1"
)

// inferredManager is who the API server credits with every field when it applies to an object that has lost its managedFields.
const inferredManager = "before-first-apply"

// passedOn has the two maps that Keelson passes on from a control plane, with all their keys.
var passedOn = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "labels"), fieldpath.MakePathOrDie("metadata", "annotations"))

// stamp says which revision a Machine runs. Upstream's controller does not keep that true, so its first apply must remove it.
var stamp = fieldpath.NewSet(
	fieldpath.MakePathOrDie("metadata", "annotations", v1alpha1.RevisionAnnotation),
	fieldpath.MakePathOrDie("metadata", "annotations", v1alpha1.RevisionDigestAnnotation),
)

func isAppliedByManager(entry metav1.ManagedFieldsEntry) bool { return isApplyBy(entry, Manager) }

func isPlainPatch(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == "" && entry.FieldsV1 != nil
}

func isApplyBy(entry metav1.ManagedFieldsEntry, manager string) bool {
	applied := entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
	return applied && entry.Manager == manager && entry.FieldsV1 != nil
}

// ownedBy returns the fields that a manager has applied. What cannot be read counts as not owned, and so is applied again.
func ownedBy(obj client.Object, manager string) *fieldpath.Set {
	owned := &fieldpath.Set{}
	for _, entry := range obj.GetManagedFields() {
		if isApplyBy(entry, manager) && owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			return &fieldpath.Set{}
		}
	}
	return owned
}

// membersAt returns the owned keys of a map, or the owned entries of a list.
func membersAt(owned *fieldpath.Set, path ...string) []fieldpath.PathElement {
	for _, field := range path {
		owned = owned.WithPrefix(fieldpath.FieldNameElement(field))
	}
	return slices.Collect(owned.Members.All())
}

// holdsMetadata reports whether an object has the wanted labels and annotations, and the manager owns those and no others.
func holdsMetadata(owned *fieldpath.Set, obj client.Object, labels, annotations map[string]string) bool {
	holds := func(field string, have, want map[string]string) bool {
		keys := membersAt(owned, "metadata", field)
		return len(keys) == len(want) && !slices.ContainsFunc(keys, func(key fieldpath.PathElement) bool {
			name := ptr.Deref(key.FieldName, "")
			value, wanted := want[name]
			return !wanted || have[name] != value
		})
	}
	return holds("labels", obj.GetLabels(), labels) && holds("annotations", obj.GetAnnotations(), annotations)
}

func encode(fields *fieldpath.Set) *metav1.FieldsV1 {
	raw, _ := fields.ToJSON() // A set that came from JSON always marshals.
	return metav1.NewFieldsV1(string(raw))
}

// HandOver gives the labels and annotations of a KubeadmConfig or InfraMachine that was just created to MetadataManager.
// It does in one write what Metadata would in two, and leaves other managers' entries alone so as to race with none.
func HandOver(ctx context.Context, c client.Client, obj client.Object, labels, annotations map[string]string) error {
	entries := obj.GetManagedFields()
	i := slices.IndexFunc(entries, isAppliedByManager)
	if i < 0 || !ownedBy(obj, MetadataManager).Empty() {
		return nil
	}
	owned, wanted := ownedBy(obj, Manager), fieldpath.NewSet()
	for field, keys := range map[string]map[string]string{"labels": labels, "annotations": annotations} {
		for key := range keys {
			wanted.Insert(fieldpath.MakePathOrDie("metadata", field, key))
		}
	}
	given := entries[i]
	given.Manager = MetadataManager
	given.FieldsV1 = encode(owned.Intersection(wanted))
	entry := fmt.Sprint("/metadata/managedFields/", i)
	patch, _ := json.Marshal([]jsonpatch.Operation{ // API types always marshal.
		jsonpatch.NewOperation("test", entry+"/manager", Manager),
		jsonpatch.NewOperation("replace", entry+"/fieldsV1", encode(owned.RecursiveDifference(passedOn))),
		jsonpatch.NewOperation("add", "/metadata/managedFields/-", given),
	})
	return WithoutValues(c.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch)))
}

// disown drops the claims that would keep a label or annotation from ever being removed: the inferred manager's,
// and those of some other entries on some fields.
func disown(ctx context.Context, c client.Client, obj client.Object, of func(metav1.ManagedFieldsEntry) bool, on *fieldpath.Set) error {
	var entries []metav1.ManagedFieldsEntry
	changed := false
	for _, entry := range obj.GetManagedFields() {
		if entry.Manager == inferredManager {
			changed = true
			continue
		}
		if owned := (&fieldpath.Set{}); of(entry) && owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			if kept := owned.RecursiveDifference(on); !kept.Equals(owned) {
				entry.FieldsV1 = encode(kept)
				changed = true
			}
		}
		entries = append(entries, entry)
	}
	// An empty list would make the API server keep the old one.
	if !changed || len(entries) == 0 {
		return nil
	}
	base, _ := obj.DeepCopyObject().(client.Object)
	obj.SetManagedFields(entries)
	if err := c.Patch(ctx, obj, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("updating the managed fields of %s: %w", obj.GetName(), WithoutValues(err))
	}
	return nil
}
