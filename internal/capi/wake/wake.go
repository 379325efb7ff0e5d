// Package wake has the watch filters and mappings that Keelson's controllers share.
package wake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Changed passes every create and delete, and the updates that matter.
func Changed[T client.Object](matters func(before, after T) bool) predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, wasT := e.ObjectOld.(T)
		after, isT := e.ObjectNew.(T)
		return wasT && isT && matters(before, after)
	}}
}

// OnChange is Changed as an option of a controller's builder.
func OnChange[T client.Object](matters func(before, after T) bool) builder.Predicates {
	return builder.WithPredicates(Changed(matters))
}

// ControlPlaneOf maps a Cluster to its KubeadmControlPlane, if it has one.
func ControlPlaneOf(_ context.Context, object client.Object) []ctrl.Request {
	cluster, ok := object.(*clusterv1.Cluster)
	if !ok || cluster.Spec.ControlPlaneRef.Kind != "KubeadmControlPlane" {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}}}
}

// All maps any object to everything that the cache has of one kind. Kind is an empty list of that kind.
func All(cache client.Reader, kind client.ObjectList) handler.MapFunc {
	return func(ctx context.Context, _ client.Object) []ctrl.Request {
		return allIn(ctx, cache, kind, metav1.NamespaceAll)
	}
}

// Relabelled wakes everything of one kind in a namespace whose labels have changed, since policies select by them.
func Relabelled(cache client.Reader, kind client.ObjectList) handler.EventHandler {
	return Handler(func(ctx context.Context, queue Queue, before, after client.Object) {
		if before == nil || after == nil || maps.Equal(before.GetLabels(), after.GetLabels()) {
			return
		}
		for _, request := range allIn(ctx, cache, kind, after.GetName()) {
			queue.Add(request)
		}
	})
}

func allIn(ctx context.Context, cache client.Reader, kind client.ObjectList, namespace string) (requests []ctrl.Request) {
	list := kind.DeepCopyObject().(client.ObjectList)
	err := cache.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
			return nil
		})
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the objects to wake", "kind", fmt.Sprintf("%T", kind))
	}
	return requests
}

// Queue is a controller's queue.
type Queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// Handler calls on for every event. Before is nil for a create, and after for a delete.
func Handler(on func(ctx context.Context, queue Queue, before, after client.Object)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, queue Queue) { on(ctx, queue, nil, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, queue Queue) { on(ctx, queue, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, queue Queue) { on(ctx, queue, e.Object, nil) },
	}
}

// After wakes what an object maps to with a delay, so that one pass serves all the events of that time.
func After(delay time.Duration, requests handler.MapFunc) handler.EventHandler {
	return Handler(func(ctx context.Context, queue Queue, before, after client.Object) {
		for _, request := range requests(ctx, cmp.Or(after, before)) {
			queue.AddAfter(request, delay)
		}
	})
}
