package plugin

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// readOnce is a client that repeats its first answer to each read. The control planes of a fleet then share one
// reading of their class, their policies and each other.
type readOnce struct {
	client.WithWatch
	// answers holds a func() (runtime.Object, error) for each request.
	answers sync.Map
	// partial is set once this user has been denied a list.
	partial atomic.Bool
}

// Get implements client.Reader.
func (r *readOnce) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	return r.read(key.String(), into, true, func() (runtime.Object, error) {
		object, _ := into.DeepCopyObject().(client.Object)
		err := r.WithWatch.Get(ctx, key, object, options...)
		if apierrors.IsForbidden(err) && into.GetObjectKind().GroupVersionKind().Kind == "CustomResourceDefinition" && r.describeCRD(key.Name, object) {
			return object, nil
		}
		return object, err
	})
}

// List implements client.Reader.
func (r *readOnce) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	wanted := (&client.ListOptions{}).ApplyOptions(options)
	request := fmt.Sprintf("%s?%v&%v&%d&%s", wanted.Namespace, wanted.LabelSelector, wanted.FieldSelector, wanted.Limit, wanted.Continue)
	return r.read(request, into, !ptr.Deref(wanted.UnsafeDisableDeepCopy, false), func() (runtime.Object, error) {
		list, _ := into.DeepCopyObject().(client.ObjectList)
		err := r.WithWatch.List(ctx, list, options...)
		if apierrors.IsForbidden(err) {
			r.partial.Store(true)
		}
		return list, err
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

// describeCRD gives a CRD that this user may not read the labels that Cluster API wants from it: which API version
// speaks which contract. Discovery is open to everyone, and its preferred version stands in for the newest contract's.
func (r *readOnce) describeCRD(name string, crd client.Object) (found bool) {
	resource, group, _ := strings.Cut(name, ".")
	kind, err := r.RESTMapper().KindFor(schema.GroupVersionResource{Group: group, Resource: resource})
	if err != nil {
		return false
	}
	contracts := map[string]string{clusterv1.GroupVersion.String(): kind.Version}
	if group == controlPlaneKind.Group {
		contracts = map[string]string{clusterKind.Group + "/v1beta1": "v1beta1", clusterKind.Group + "/v1beta2": "v1beta2"}
	}
	crd.SetName(name)
	crd.SetLabels(contracts)
	return true
}
