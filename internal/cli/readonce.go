package cli

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// readOnce is a client that repeats its first answer to each read. The control planes of a fleet then share one
// reading of their class, their policies and each other.
type readOnce struct {
	client.WithWatch
	// answers holds a func() (runtime.Object, error) for each request.
	answers sync.Map
}

// Get implements client.Reader.
func (r *readOnce) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return r.read(key.String(), into, true, func() (runtime.Object, error) {
		object, _ := into.DeepCopyObject().(client.Object)
		return object, r.WithWatch.Get(ctx, key, object, options...)
	})
}

// List implements client.Reader.
func (r *readOnce) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	wanted := (&client.ListOptions{}).ApplyOptions(options)
	request := fmt.Sprintf("%s?%v&%v&%d&%s", wanted.Namespace, wanted.LabelSelector, wanted.FieldSelector, wanted.Limit, wanted.Continue)
	return r.read(request, into, !ptr.Deref(wanted.UnsafeDisableDeepCopy, false), func() (runtime.Object, error) {
		list, _ := into.DeepCopyObject().(client.ObjectList)
		return list, r.WithWatch.List(ctx, list, options...)
	})
}

func (r *readOnce) read(request string, into runtime.Object, deepCopy bool, ask func() (runtime.Object, error)) error {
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
