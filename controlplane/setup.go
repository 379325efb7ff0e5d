package controlplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	policystatus "github.com/keelson/keelson/controlplane/policy"
	"github.com/keelson/keelson/controlplane/restore"
	"github.com/keelson/keelson/controlplane/snapshot"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/upkeep"
	"github.com/keelson/keelson/internal/workload/etcd"
)

// Options configures the controllers.
type Options struct {
	// Observer must have a Fleet, and a PoliciesCached and an EtcdKindsCached, which Setup sets in time.
	Observer *observe.Observer
	Clusters clustercache.ClusterCache
	// WatchFilter, if set, is the value that a control plane's watch-filter label must have.
	WatchFilter string
	// GracePeriod is how long the health of a cluster that does not answer is shown as last known.
	GracePeriod time.Duration
	Concurrency int
	// ConfirmLead fails if another manager has taken over from this one. It is asked before each change.
	ConfirmLead func(context.Context) error
}

// Setup adds the controllers of KubeadmControlPlane and of Keelson's own kinds to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, opts Options) (err error) {
	opts.Concurrency = max(1, opts.Concurrency)
	r := &reconciler{
		client: opts.Observer.Cached, observer: opts.Observer, clusters: opts.Clusters,
		watchFilter: opts.WatchFilter, gracePeriod: opts.GracePeriod, confirmLead: opts.ConfirmLead,
		keeper: upkeep.Keeper{Client: opts.Observer.Cached, Live: opts.Observer.Live},
		clock:  clock.RealClock{}, workers: make(workers, opts.Concurrency),
	}
	r.observer.Surveys = &observe.Surveys{}
	r.letters = letters{opts.Observer.Live}
	r.observer.Letters = r.letters
	r.upstream.leases.Live = opts.Observer.Live
	byName := func(lease client.Object) []string { return []string{lease.GetName()} }
	if err := mgr.GetFieldIndexer().IndexField(ctx, &coordinationv1.Lease{}, "metadata.name", byName); err != nil {
		return fmt.Errorf("indexing Leases: %w", err)
	}
	leaseEnded := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
		DeleteFunc: r.upstream.endsYielding,
	}
	silentTooLong := clustercache.WatchForProbeFailure(opts.GracePeriod)
	r.controller, err = ctrl.NewControllerManagedBy(mgr).
		For(&controlplanev1.KubeadmControlPlane{}, wake.OnChange(r.controlPlaneMatters)).
		Owns(&corev1.Secret{}).
		Watches(&clusterv1.Machine{}, wake.Handler(r.machineChanged)).
		Watches(&clusterv1.MachineSet{}, handler.EnqueueRequestsFromMapFunc(r.ofMachineSet), wake.OnChange(machineSetMatters)).
		Watches(&clusterv1.MachineDeployment{}, handler.EnqueueRequestsFromMapFunc(r.ofDeployment), wake.OnChange(deploymentMatters)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(wake.ControlPlaneOf), wake.OnChange(clusterMatters)).
		Watches(&corev1.Namespace{}, wake.Relabelled(r.client, &controlplanev1.KubeadmControlPlaneList{})).
		WatchesRawSource(source.Func(r.turns)).
		Watches(&coordinationv1.Lease{}, handler.EnqueueRequestsFromMapFunc(r.everyControlPlane), builder.WithPredicates(leaseEnded)).
		WatchesRawSource(opts.Clusters.GetClusterSource("kubeadmcontrolplane", wake.ControlPlaneOf, silentTooLong)).
		WatchesRawSource(source.Func(r.heartbeats)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: passesPerWorker * opts.Concurrency,
			ReconciliationTimeout:   3 * time.Minute,
			// The default backs off to a quarter of an hour, which would sleep through a window.
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](250*time.Millisecond, 30*time.Second),
		}).
		Build(r)
	if err != nil {
		return fmt.Errorf("setting up the KubeadmControlPlane controller: %w", err)
	}
	return errors.Join(
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return r.watchPolicies(ctx, mgr) })),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return r.watchEtcdKinds(ctx, mgr) })),
	)
}

// awaitKinds reports whether some kinds can be listed, and waits for that until the manager stops. A watch that cannot
// start would stop the whole manager, and with it all repair.
func (r *reconciler) awaitKinds(ctx context.Context, lists ...client.ObjectList) bool {
	for _, list := range lists {
		for r.observer.Live.List(ctx, list, client.Limit(1)) != nil {
			select {
			case <-ctx.Done():
				return false
			case <-time.After(5 * time.Second):
			}
		}
	}
	return true
}

func (r *reconciler) watch(mgr ctrl.Manager, kind client.Object, wakes handler.MapFunc, only ...predicate.Predicate) error {
	return r.controller.Watch(source.Kind(mgr.GetCache(), kind, handler.EnqueueRequestsFromMapFunc(wakes), only...))
}

func (r *reconciler) watchEtcdKinds(ctx context.Context, mgr ctrl.Manager) error {
	if !r.awaitKinds(ctx, &v1alpha1.EtcdPolicyList{}, &v1alpha1.EtcdSnapshotList{}, &v1alpha1.EtcdRestoreList{}) {
		return nil
	}
	clusterName := func(snapshot client.Object) []string { return []string{etcdjob.ClusterOf(snapshot).Name} }
	if err := mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.EtcdSnapshot{}, observe.SnapshotsByCluster, clusterName); err != nil {
		return fmt.Errorf("indexing EtcdSnapshots: %w", err)
	}
	r.observer.EtcdKindsCached.Store(true)
	ofCluster := func(ctx context.Context, object client.Object) []ctrl.Request {
		return r.ofCluster(ctx, etcdjob.ClusterOf(object))
	}
	observer := *r.observer
	observer.Etcd, observer.Versions = &etcd.Pool{DialTimeout: observer.Etcd.DialTimeout, CallTimeout: observer.Etcd.CallTimeout}, nil
	observer.Letters, observer.Extensions = nil, nil
	jobs := etcdjob.Runner{Observer: &observer, WatchFilter: r.watchFilter}
	surveyed, err := snapshot.SetupSurveys(mgr, jobs)
	return errors.Join(
		err, r.controller.Watch(surveyed),
		r.watch(mgr, &v1alpha1.EtcdPolicy{}, r.everyControlPlane, predicate.GenerationChangedPredicate{}),
		r.watch(mgr, &v1alpha1.EtcdSnapshot{}, ofCluster, wake.Changed(snapshot.Finished)),
		r.watch(mgr, &v1alpha1.EtcdRestore{}, ofCluster),
		snapshot.Setup(mgr, jobs),
		restore.Setup(mgr, jobs, r.dryRunStaged),
	)
}

func (r *reconciler) watchPolicies(ctx context.Context, mgr ctrl.Manager) error {
	if !r.awaitKinds(ctx, &v1alpha1.RolloutPolicyList{}) {
		return nil
	}
	r.observer.PoliciesCached.Store(true)
	return errors.Join(
		r.watch(mgr, &v1alpha1.RolloutPolicy{}, r.policyChanged, predicate.GenerationChangedPredicate{}),
		policystatus.Setup(mgr),
	)
}
