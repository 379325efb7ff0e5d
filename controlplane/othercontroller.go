package controlplane

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=list;watch

// upstreamWatch is what this manager knows of upstream's.
type upstreamWatch struct {
	leases observe.LeaseFinder
	// yieldedTo is the Lease that last kept this manager from acting.
	yieldedTo atomic.Pointer[client.ObjectKey]
}

// endsYielding reports whether a deleted Lease is worth waking every control plane for. A tenant could otherwise keep the
// whole fleet busy, by creating and deleting one.
func (w *upstreamWatch) endsYielding(deleted event.DeleteEvent) bool {
	lease := w.yieldedTo.Load()
	return lease != nil && *lease == client.ObjectKeyFromObject(deleted.Object)
}

// yieldToUpstream stands down for as long as upstream's manager is running.
// It says so in an event: a condition would have the two controllers overwrite each other's status.
func (r *reconciler) yieldToUpstream(ctx context.Context, reader client.Reader, kcp client.Object, last *lastEvent) error {
	lease, active, err := r.upstream.leases.Active(ctx, reader, observe.UpstreamLease)
	if !active {
		return err
	}
	r.upstream.yieldedTo.Store(&lease.Key)
	r.say(ctx, kcp, last, corev1.EventTypeWarning, v1alpha1.OtherControllerReason, fmt.Sprintf(
		"Keelson acts on nothing while Cluster API's own control-plane manager renews the Lease %s: remove one of the two providers", lease.Key))
	return standDown{max(soon, lease.Expires.Sub(r.clock.Now()))}
}
