package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// inferredManager is who the API server credits with every field when it applies to an object that has lost its managedFields.
const inferredManager = "before-first-apply"

// fieldSet is a managedFields tree. A key is "f:" and a field's name, "k:" and a list entry's key, or ".".
type fieldSet map[string]fieldSet

func isApplyBy(entry metav1.ManagedFieldsEntry, manager string) bool {
	return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" && entry.FieldsV1 != nil
}

func ownedBy(obj client.Object, manager string) fieldSet {
	var owned fieldSet
	for _, entry := range obj.GetManagedFields() {
		if isApplyBy(entry, manager) {
			_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) // What cannot be read counts as not owned, and is applied again.
		}
	}
	return owned
}

func (s fieldSet) children(prefix string, path []string) []string {
	for _, field := range path {
		s = s["f:"+field]
	}
	var children []string
	for key := range s {
		if child, ok := strings.CutPrefix(key, prefix); ok {
			children = append(children, child)
		}
	}
	return children
}

func (s fieldSet) names(path ...string) []string   { return s.children("f:", path) }
func (s fieldSet) entries(path ...string) []string { return s.children("k:", path) }

func (s fieldSet) holdsMetadata(obj client.Object, labels, annotations map[string]string) bool {
	holds := func(field string, have, want map[string]string) bool {
		owned := s.names("metadata", field)
		return len(owned) == len(want) && !slices.ContainsFunc(owned, func(key string) bool {
			value, wanted := want[key]
			return !wanted || have[key] != value
		})
	}
	return holds("labels", obj.GetLabels(), labels) && holds("annotations", obj.GetAnnotations(), annotations)
}

// dropMetadata takes out the labels and annotations, and reports whether there were any.
func (s fieldSet) dropMetadata() bool {
	metadata := s["f:metadata"]
	had := metadata["f:labels"] != nil || metadata["f:annotations"] != nil
	delete(metadata, "f:labels")
	delete(metadata, "f:annotations")
	if len(metadata) == 0 {
		delete(s, "f:metadata")
	}
	return had
}

func (s fieldSet) encode() *metav1.FieldsV1 {
	raw, _ := json.Marshal(s) // Maps of strings always marshal.
	return metav1.NewFieldsV1(string(raw))
}

// HandOver gives the labels and annotations of a KubeadmConfig or InfraMachine that was just created to MetadataManager.
// It does in one write what Metadata would in two, and leaves other managers' entries alone so as to race with none.
func HandOver(ctx context.Context, c client.Client, obj client.Object, labels, annotations map[string]string) error {
	entries := obj.GetManagedFields()
	i := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool { return isApplyBy(entry, Manager) })
	if i < 0 || ownedBy(obj, MetadataManager) != nil {
		return nil
	}
	kept, metadata := ownedBy(obj, Manager), fieldSet{}
	for field, keys := range map[string]map[string]string{"f:labels": labels, "f:annotations": annotations} {
		claimed := kept["f:metadata"][field]
		maps.DeleteFunc(claimed, func(key string, _ fieldSet) bool {
			_, wanted := keys[strings.TrimPrefix(key, "f:")]
			return !wanted
		})
		if len(claimed) > 0 {
			metadata[field] = claimed
		}
	}
	kept.dropMetadata()
	given := entries[i]
	given.Manager, given.FieldsV1 = MetadataManager, fieldSet{"f:metadata": metadata}.encode()
	entry := fmt.Sprint("/metadata/managedFields/", i)
	patch, err := json.Marshal([]jsonpatch.Operation{
		jsonpatch.NewOperation("test", entry+"/manager", Manager),
		jsonpatch.NewOperation("replace", entry+"/fieldsV1", kept.encode()),
		jsonpatch.NewOperation("add", "/metadata/managedFields/-", given),
	})
	if err != nil {
		return fmt.Errorf("encoding the managed fields of %s: %w", obj.GetName(), err)
	}
	return WithoutValues(c.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch)))
}

// disown drops the claims that would keep a label or annotation from ever being removed: the inferred manager's,
// and on a KubeadmConfig or InfraMachine those that Manager got by creating it.
func disown(ctx context.Context, c client.Client, obj client.Object, metadataToo bool) error {
	var entries []metav1.ManagedFieldsEntry
	changed := false
	for _, entry := range obj.GetManagedFields() {
		if entry.Manager == inferredManager {
			changed = true
			continue
		}
		if metadataToo && isApplyBy(entry, Manager) {
			if owned := ownedBy(obj, Manager); owned.dropMetadata() {
				entry.FieldsV1, changed = owned.encode(), true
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
