package controlplane

import (
	"context"
	"errors"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

const (
	heartbeatPeriod  = 20 * time.Second
	heartbeatTimeout = 5 * time.Second
	heartbeatsAtOnce = 32
)

// heartbeats wakes the loop for each cluster whose API server has lost its etcd. Nothing else would: such a cluster
// sends no more watch events, and its API server still passes ClusterCache's probe.
func (r *reconciler) heartbeats(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		var list controlplanev1.KubeadmControlPlaneList
		if r.client.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
			return
		}
		var group errgroup.Group
		group.SetLimit(heartbeatsAtOnce)
		for i := range list.Items {
			// The loop polls an outage by itself.
			if kcp := &list.Items[i]; conditions.IsFalse(kcp, v1alpha1.OutageCondition) {
				group.Go(func() error {
					if r.missesHeartbeat(ctx, kcp) {
						queue.Add(ctrl.Request{NamespacedName: client.ObjectKeyFromObject(kcp)})
					}
					return nil
				})
			}
		}
		_ = group.Wait() // None returns an error.
	}, heartbeatPeriod)
	return nil
}

// missesHeartbeat is false for a cluster that ClusterCache is not connected to, since a disconnection wakes the loop too.
func (r *reconciler) missesHeartbeat(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) bool {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	cluster := client.ObjectKey{Namespace: kcp.Namespace}
	for _, owner := range kcp.OwnerReferences {
		if owner.Kind == clusterv1.ClusterKind {
			cluster.Name = owner.Name
		}
	}
	config, err := r.clusters.GetRESTConfig(ctx, cluster)
	if err != nil {
		return false
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return false
	}
	_, err = server.RESTClient().Get().AbsPath("/readyz/etcd").DoRaw(ctx)
	if answer, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return answer.ErrStatus.Code >= http.StatusInternalServerError
	}
	return err != nil
}
