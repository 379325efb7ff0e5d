package plugin

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Overlay is a client that reads some objects as if they were already stored. It does not convert them: an
// unstructured read gets an object in its own API version.
type Overlay struct {
	client.WithWatch
	Unstored []*unstructured.Unstructured
}

// Get prefers the unstored object.
func (o Overlay) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	kind, err := o.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	for _, object := range o.Unstored {
		if client.ObjectKeyFromObject(object) == key && object.GroupVersionKind().GroupKind() == kind.GroupKind() {
			return Fill(into, object)
		}
	}
	return o.WithWatch.Get(ctx, key, into, options...)
}

// List adds the unstored objects that match its namespace and labels, each in place of the stored one.
func (o Overlay) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := o.WithWatch.List(ctx, list, options...); err != nil {
		return err
	}
	kind, err := o.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	unstored := slices.DeleteFunc(slices.Clone(o.Unstored), func(u *unstructured.Unstructured) bool { return u.GroupVersionKind() != kind })
	if len(unstored) == 0 {
		return nil
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	wanted := (&client.ListOptions{}).ApplyOptions(options)
	itemType := reflect.ValueOf(list).Elem().FieldByName("Items").Type().Elem()
	for _, object := range unstored {
		items = slices.DeleteFunc(items, func(item runtime.Object) bool {
			stored, ok := item.(client.Object)
			return ok && stored.GetName() == object.GetName() && stored.GetNamespace() == object.GetNamespace()
		})
		inNamespace := wanted.Namespace == "" || wanted.Namespace == object.GetNamespace()
		if !inNamespace || (wanted.LabelSelector != nil && !wanted.LabelSelector.Matches(labels.Set(object.GetLabels()))) {
			continue
		}
		item, _ := reflect.New(itemType).Interface().(runtime.Object)
		if err := Fill(item, object); err != nil {
			return err
		}
		items = append(items, item)
	}
	return meta.SetList(list, items)
}

// Fill copies an object into a typed or an unstructured one.
func Fill(into runtime.Object, object *unstructured.Unstructured) error {
	if target, ok := into.(*unstructured.Unstructured); ok {
		object.DeepCopyInto(target)
		return nil
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
}
