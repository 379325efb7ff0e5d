package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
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
	"github.com/keelson/keelson/internal/backup"
	"github.com/keelson/keelson/internal/etcd"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/upkeep"
	"github.com/keelson/keelson/internal/wake"
)

// Options configures the controllers.
type Options struct {
	// Observer must have a PoliciesCached and an EtcdKindsCached, which Setup sets in time.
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
	r := &reconciler{
		client: opts.Observer.Cached, observer: opts.Observer, clusters: opts.Clusters,
		watchFilter: opts.WatchFilter, gracePeriod: opts.GracePeriod, confirmLead: opts.ConfirmLead,
		keeper: upkeep.Keeper{Client: opts.Observer.Cached, Live: opts.Observer.Live}, clock: clock.RealClock{},
	}
	byName := func(lease client.Object) []string { return []string{lease.GetName()} }
	if err := mgr.GetFieldIndexer().IndexField(ctx, &coordinationv1.Lease{}, "metadata.name", byName); err != nil {
		return fmt.Errorf("indexing Leases: %w", err)
	}
	leaseEnded := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(event.UpdateEvent) bool { return false },
	}
	r.controller, err = ctrl.NewControllerManagedBy(mgr).
		For(&controlplanev1.KubeadmControlPlane{}, wake.OnChange(r.controlPlaneMatters)).
		Owns(&corev1.Secret{}).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(r.ofMachine)).
		Watches(&clusterv1.MachineSet{}, handler.EnqueueRequestsFromMapFunc(r.ofMachineSet), wake.OnChange(machineSetMatters)).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(wake.ControlPlaneOf), wake.OnChange(clusterMatters)).
		Watches(&controlplanev1.KubeadmControlPlane{}, r.each(isQueued), wake.OnChange(standingChanged)).
		Watches(&coordinationv1.Lease{}, r.each(nil), builder.WithPredicates(leaseEnded)).
		WatchesRawSource(opts.Clusters.GetClusterSource("kubeadmcontrolplane", wake.ControlPlaneOf, clustercache.WatchForProbeFailure(opts.GracePeriod))).
		WatchesRawSource(source.Func(r.heartbeats)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: opts.Concurrency,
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

func (r *reconciler) watchEtcdKinds(ctx context.Context, mgr ctrl.Manager) error {
	if !r.awaitKinds(ctx, &v1alpha1.EtcdPolicyList{}, &v1alpha1.EtcdSnapshotList{}, &v1alpha1.EtcdRestoreList{}) {
		return nil
	}
	r.observer.EtcdKindsCached.Store(true)
	ofCluster := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []ctrl.Request {
		cluster := &clusterv1.Cluster{}
		_ = r.client.Get(ctx, backup.ClusterOf(ctx, object)[0].NamespacedName, cluster) // One that is missing has no control plane.
		return wake.ControlPlaneOf(ctx, cluster)
	})
	observer := *r.observer
	observer.Etcd, observer.Versions = &etcd.Pool{DialTimeout: observer.Etcd.DialTimeout, CallTimeout: observer.Etcd.CallTimeout}, nil
	return errors.Join(
		r.controller.Watch(source.Kind[client.Object](mgr.GetCache(), &v1alpha1.EtcdPolicy{}, r.each(nil), predicate.GenerationChangedPredicate{})),
		r.controller.Watch(source.Kind[client.Object](mgr.GetCache(), &v1alpha1.EtcdSnapshot{}, ofCluster, wake.Changed(backup.SnapshotFinished))),
		r.controller.Watch(source.Kind[client.Object](mgr.GetCache(), &v1alpha1.EtcdRestore{}, ofCluster)),
		backup.Setup(mgr, backup.Options{Observer: &observer, WatchFilter: r.watchFilter, Rehearse: r.rehearseRestore}),
	)
}

func (r *reconciler) watchPolicies(ctx context.Context, mgr ctrl.Manager) error {
	if !r.awaitKinds(ctx, &v1alpha1.RolloutPolicyList{}) {
		return nil
	}
	r.observer.PoliciesCached.Store(true)
	return errors.Join(
		r.controller.Watch(source.Kind[client.Object](mgr.GetCache(), &v1alpha1.RolloutPolicy{}, r.each(nil), predicate.GenerationChangedPredicate{})),
		fleet.SetupPolicyStatus(mgr),
	)
}

// controlPlaneMatters filters out the echo of the status that the loop has just written, and lets a resync through.
// A change of the Paused condition always matters, because the pass that writes that condition does nothing else.
func (r *reconciler) controlPlaneMatters(before, after *controlplanev1.KubeadmControlPlane) bool {
	was, is := before.ObjectMeta, after.ObjectMeta
	was.ResourceVersion = is.ResourceVersion
	return before.ResourceVersion == after.ResourceVersion || !equality.Semantic.DeepEqual(was, is) ||
		!equality.Semantic.DeepEqual(conditions.Get(before, clusterv1.PausedCondition), conditions.Get(after, clusterv1.PausedCondition)) ||
		!r.memories.reported(after)
}

func clusterMatters(before, after *clusterv1.Cluster) bool {
	same := equality.Semantic.DeepEqual
	return before.Generation != after.Generation || !same(before.Labels, after.Labels) || !same(before.Annotations, after.Annotations) ||
		!same(before.Status.Initialization, after.Status.Initialization) || !same(before.Status.FailureDomains, after.Status.FailureDomains)
}

// standingChanged reports whether a control plane's change can let another one start.
func standingChanged(before, after *controlplanev1.KubeadmControlPlane) bool {
	was, is := observe.ReadRecord(before), observe.ReadRecord(after)
	return was.Replacement != is.Replacement || was.Claim != is.Claim || !was.WaitingSince.Equal(is.WaitingSince) || was.Settled != is.Settled ||
		before.DeletionTimestamp.IsZero() != after.DeletionTimestamp.IsZero() ||
		slices.ContainsFunc([]string{v1alpha1.RolloutHeldCondition, v1alpha1.RolloutStalledCondition, clusterv1.PausedCondition, clusterv1.RollingOutCondition, clusterv1.AvailableCondition}, func(conditionType string) bool {
			return conditions.GetReason(before, conditionType) != conditions.GetReason(after, conditionType)
		})
}

// isQueued reports whether a control plane waits for a slot or for an earlier stage, and so for other control planes.
func isQueued(kcp *controlplanev1.KubeadmControlPlane) bool {
	return kcp.Annotations[v1alpha1.WaitingSinceAnnotation] != "" || kcp.Annotations[v1alpha1.ArrivedAnnotation] != ""
}

// each wakes the control planes that match, or all of them.
func (r *reconciler) each(match func(*controlplanev1.KubeadmControlPlane) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (requests []ctrl.Request) {
		var list controlplanev1.KubeadmControlPlaneList
		if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot list the control planes to wake")
		}
		for i := range list.Items {
			if kcp := &list.Items[i]; match == nil || match(kcp) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(kcp)})
			}
		}
		return requests
	})
}

// ofMachine goes by the Cluster rather than the owner, since orphans matter too.
func (r *reconciler) ofMachine(ctx context.Context, object client.Object) []ctrl.Request {
	machine, ok := object.(*clusterv1.Machine)
	if !ok || !util.IsControlPlaneMachine(machine) {
		return nil
	}
	cluster := &clusterv1.Cluster{}
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName}, cluster); err != nil {
		return nil
	}
	return wake.ControlPlaneOf(ctx, cluster)
}

// watchWorkload has a workload cluster's static Pods and control-plane Nodes wake the loop. Asking twice costs nothing.
func (r *reconciler) watchWorkload(ctx context.Context, state *observe.State) error {
	if state.Workload == nil {
		return nil
	}
	cluster, own := client.ObjectKeyFromObject(state.Cluster), []ctrl.Request{{NamespacedName: client.ObjectKeyFromObject(state.KCP)}}
	watch := func(name string, kind client.Object, predicates ...predicate.Predicate) error {
		err := r.clusters.Watch(ctx, cluster, clustercache.NewWatcher(clustercache.WatcherOptions{
			Name: name + "-" + state.KCP.Name, Watcher: r.controller, Kind: kind, Predicates: predicates,
			EventHandler: handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return own }),
		}))
		if errors.Is(err, clustercache.ErrClusterNotConnected) {
			return nil
		}
		return err
	}
	return errors.Join(watch("keelson-pods", &corev1.Pod{}), watch("keelson-nodes", &corev1.Node{}, wake.Changed(nodeMatters)))
}

func nodeMatters(before, after *corev1.Node) bool {
	isControlPlane := func(node *corev1.Node) bool {
		_, labelled := node.Labels["node-role.kubernetes.io/control-plane"]
		return labelled
	}
	sameConditions := slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, func(a, b corev1.NodeCondition) bool { return a.Status == b.Status })
	return isControlPlane(before) != isControlPlane(after) || (isControlPlane(after) && (!sameConditions || !equality.Semantic.DeepEqual(before.Spec, after.Spec)))
}
