package plugin

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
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

// ReadOnce is a client that repeats its first answer to each read. The control planes of a fleet then share one
// reading of their class, their policies and each other.
type ReadOnce struct {
	client.WithWatch
	// answers holds a func() (runtime.Object, error) for each request.
	answers sync.Map
}

// Get implements client.Reader.
func (r *ReadOnce) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return r.read(key.String(), into, true, func() (runtime.Object, error) {
		object, _ := into.DeepCopyObject().(client.Object)
		return object, r.WithWatch.Get(ctx, key, object, options...)
	})
}

// List implements client.Reader.
func (r *ReadOnce) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	wanted := (&client.ListOptions{}).ApplyOptions(options)
	request := fmt.Sprintf("%s?%v&%v&%d&%s", wanted.Namespace, wanted.LabelSelector, wanted.FieldSelector, wanted.Limit, wanted.Continue)
	return r.read(request, into, !ptr.Deref(wanted.UnsafeDisableDeepCopy, false), func() (runtime.Object, error) {
		list, _ := into.DeepCopyObject().(client.ObjectList)
		return list, r.WithWatch.List(ctx, list, options...)
	})
}

func (r *ReadOnce) read(request string, into runtime.Object, deepCopy bool, ask func() (runtime.Object, error)) error {
	kind, err := r.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	first, _ := r.answers.LoadOrStore(fmt.Sprintf("%T %s %s", into, kind, request), sync.OnceValues(ask))
	answer, err := first.(func() (runtime.Object, error))()
	if err != nil {
		return err
	}
	if deepCopy {
		answer = answer.DeepCopyObject()
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(answer).Elem())
	return nil
}
