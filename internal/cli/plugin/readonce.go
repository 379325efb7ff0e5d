package plugin

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
)

// LookOnce has the control planes of a fleet share one reading of their class, their policies and each other.
// A command that goes on to write calls end first, so that it then sees what is stored.
func (m *Management) LookOnce() (end func()) {
	live := m.Client
	m.Client, m.look = &ReadOnce{WithWatch: live}, &observe.OneLook{}
	return func() { m.Client, m.look = live, nil }
}

// ReadOnce is a client that repeats its first answer to each read.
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
