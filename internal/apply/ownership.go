package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
			owned := ownedBy(obj, Manager)
			if metadata := owned["f:metadata"]; metadata["f:labels"] != nil || metadata["f:annotations"] != nil {
				delete(metadata, "f:labels")
				delete(metadata, "f:annotations")
				if len(metadata) == 0 {
					delete(owned, "f:metadata")
				}
				raw, err := json.Marshal(owned)
				if err != nil {
					return fmt.Errorf("encoding the managed fields of %s: %w", obj.GetName(), err)
				}
				entry.FieldsV1, changed = metav1.NewFieldsV1(string(raw)), true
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
