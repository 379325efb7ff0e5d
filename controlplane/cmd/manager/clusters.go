package main

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// The first try to connect always comes before the API server is up, and ClusterCache's fixed pause of 30 s would idle
// every new cluster. But each failed try ties up a worker and logs a line, so the pause grows back to that.
const firstConnectPause, lastConnectPause = 3 * time.Second, 30 * time.Second

// connectClusters adds the controller that keeps a connection to each workload cluster.
func connectClusters(ctx context.Context, mgr ctrl.Manager, secrets client.Reader, o *options) (clustercache.ClusterCache, error) {
	var clusters clustercache.ClusterCache
	connected := func(cluster client.ObjectKey) bool {
		_, err := clusters.GetRESTConfig(ctx, cluster)
		return err == nil
	}
	opts := clustercache.Options{SecretClient: workloadconfig.Secrets{Management: secrets}, WatchFilterValue: o.watchFilter}
	opts.Cache, opts.Client = upstream.ClusterCacheOptions(name, o.clusterQPS, o.clusterBurst)
	clusters, err := clustercache.SetupWithManager(ctx, mgr, opts, controller.Options{
		MaxConcurrentReconciles: o.clusterConcurrency,
		NewQueue: func(name string, limiter workqueue.TypedRateLimiter[ctrl.Request]) wake.Queue {
			queue := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[ctrl.Request]{Name: name})
			return connectQueue{Queue: queue, connected: connected, failingSince: cache.NewExpiring(), now: time.Now}
		},
	})
	if tunable, ok := clusters.(interface{ SetConnectionCreationRetryInterval(time.Duration) }); ok {
		tunable.SetConnectionCreationRetryInterval(firstConnectPause)
	}
	return clusters, err
}

// connectQueue is ClusterCache's queue, in which a cluster waits the longer the longer it has failed to connect.
type connectQueue struct {
	wake.Queue
	connected func(client.ObjectKey) bool
	// failingSince has a time for each Request. An entry expires, since the queue does not learn of a deleted Cluster.
	failingSince *cache.Expiring
	now          func() time.Time
}

// AddAfter lengthens the pause of a cluster that is not connected.
func (q connectQueue) AddAfter(request ctrl.Request, pause time.Duration) {
	if q.connected(request.NamespacedName) {
		q.failingSince.Delete(request)
		q.Queue.AddAfter(request, pause)
		return
	}
	stored, _ := q.failingSince.Get(request)
	since, known := stored.(time.Time)
	if !known {
		since = q.now()
	}
	q.failingSince.Set(request, since, 10*lastConnectPause)
	q.Queue.AddAfter(request, max(pause, min(q.now().Sub(since)/5, lastConnectPause)))
}
