package controlplane

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/repair/workerskip"
	"github.com/keelson/keelson/internal/status"
)

// controlPlaneMatters filters out the echo of the status that the loop has just written, and lets a resync through.
// A change of the Paused condition always matters, because the pass that writes that condition does nothing else.
func (r *reconciler) controlPlaneMatters(before, after *controlplanev1.KubeadmControlPlane) bool {
	was, is := before.ObjectMeta, after.ObjectMeta
	was.ResourceVersion = is.ResourceVersion
	same, pacer := equality.Semantic.DeepEqual, r.memories.pacerOf(client.ObjectKeyFromObject(after))
	return before.ResourceVersion == after.ResourceVersion || !same(was, is) ||
		!same(conditions.Get(before, clusterv1.PausedCondition), conditions.Get(after, clusterv1.PausedCondition)) ||
		!same(pacer.status.Load(), &after.Status)
}

func clusterMatters(before, after *clusterv1.Cluster) bool {
	same := equality.Semantic.DeepEqual
	return before.Generation != after.Generation || !same(before.Labels, after.Labels) || !same(before.Annotations, after.Annotations) ||
		!same(before.Status.Initialization, after.Status.Initialization) || !same(before.Status.FailureDomains, after.Status.FailureDomains) ||
		observe.TopologyChanged(before, after) || observe.WorkersChanged(before, after)
}

func (r *reconciler) everyControlPlane(ctx context.Context, object client.Object) []ctrl.Request {
	return wake.All(r.client, &controlplanev1.KubeadmControlPlaneList{})(ctx, object)
}

// policyChanged has the index follow the policies, and then wakes every control plane.
func (r *reconciler) policyChanged(ctx context.Context, object client.Object) []ctrl.Request {
	var list v1alpha1.RolloutPolicyList
	if err := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the policies for the fleet's index")
	} else {
		r.observer.Fleet.SetPolicies(observe.ValidPolicies(list.Items))
	}
	return r.everyControlPlane(ctx, object)
}

// turns lets the fleet's index wake a control plane when another one frees a slot, ends a halt or completes a stage.
func (r *reconciler) turns(_ context.Context, queue wake.Queue) error {
	r.observer.Fleet.WakeWith(func(key client.ObjectKey) { queue.Add(ctrl.Request{NamespacedName: key}) })
	return nil
}

// hear wakes the loop at once for news that is decisive. Other news can wait until the status is due.
func (r *reconciler) hear(queue wake.Queue, request ctrl.Request, news observe.Bearing) {
	switch news {
	case observe.Unread:
	case observe.Decisive:
		queue.Add(request)
	case observe.Noted:
		pacer := r.memories.pacerOf(request.NamespacedName)
		pacer.heardAt.CompareAndSwap(nil, new(r.clock.Now()))
		queue.AddAfter(request, pacer.mergeWindow())
	}
}

// machineChanged tells the control plane that a Machine belonged to and the one that it belongs to, since a label can change that.
func (r *reconciler) machineChanged(ctx context.Context, queue wake.Queue, before, after client.Object) {
	was, _ := before.(*clusterv1.Machine)
	is, _ := after.(*clusterv1.Machine)
	for _, request := range r.ofUnhealthyWorker(ctx, cmp.Or(is, was)) {
		queue.Add(request)
	}
	for _, request := range slices.Compact(slices.Concat(r.ofMachine(ctx, was), r.ofMachine(ctx, is))) {
		kcp := &controlplanev1.KubeadmControlPlane{}
		news := observe.Decisive
		if r.client.Get(ctx, request.NamespacedName, kcp, client.UnsafeDisableDeepCopy) == nil {
			news = observe.MachineChange(kcp, was, is)
		}
		if news == observe.Unread && status.ShowsChange(was, is, r.clock.Now()) {
			news = observe.Noted
		}
		r.hear(queue, request, news)
	}
}

// ofMachine goes by the Cluster rather than the owner, since orphans matter too.
func (r *reconciler) ofMachine(ctx context.Context, machine *clusterv1.Machine) []ctrl.Request {
	if machine == nil || !util.IsControlPlaneMachine(machine) {
		return nil
	}
	return r.ofCluster(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName})
}

func (r *reconciler) ofCluster(ctx context.Context, key client.ObjectKey) []ctrl.Request {
	cluster := &clusterv1.Cluster{}
	_ = r.client.Get(ctx, key, cluster, client.UnsafeDisableDeepCopy) // One that is missing has no control plane.
	return wake.ControlPlaneOf(ctx, cluster)
}

// watchWorkload has a workload cluster's static Pods and control-plane Nodes wake the loop. Asking twice costs nothing.
func (r *reconciler) watchWorkload(ctx context.Context, state *observe.State, memory *memory) error {
	memory.pacer.departedNodes.Store(new(state.DepartedNodes()))
	if state.Workload == nil {
		return nil
	}
	// The handlers outlive this pass, and so must not hold on to its State.
	own := ctrl.Request{NamespacedName: client.ObjectKeyFromObject(state.KCP)}
	cache, externalEtcd := state.Workload.Cached, state.Observation.ExternalEtcd
	podChanged := wake.Handler(func(ctx context.Context, queue wake.Queue, before, after client.Object) {
		was, _ := before.(*corev1.Pod)
		is, _ := after.(*corev1.Pod)
		if !r.memories.pacerOf(own.NamespacedName).hasDeparted(observe.NodeOfPod(cmp.Or(is, was))) {
			r.hear(queue, own, observe.PodChange(ctx, cache, was, is, externalEtcd))
		}
	})
	nodeChanged := wake.Handler(func(_ context.Context, queue wake.Queue, before, after client.Object) {
		if !r.memories.pacerOf(own.NamespacedName).hasDeparted(cmp.Or(after, before).GetName()) {
			queue.Add(own)
		}
	})
	watch := func(name string, kind client.Object, changed handler.EventHandler, predicates ...predicate.Predicate) error {
		err := r.clusters.Watch(ctx, client.ObjectKeyFromObject(state.Cluster), clustercache.NewWatcher(clustercache.WatcherOptions{
			Name: name + "-" + state.KCP.Name, Watcher: r.controller, Kind: kind, Predicates: predicates, EventHandler: changed,
		}))
		if errors.Is(err, clustercache.ErrClusterNotConnected) {
			return nil
		}
		return err
	}
	return errors.Join(
		watch("keelson-pods", &corev1.Pod{}, podChanged),
		watch("keelson-nodes", &corev1.Node{}, nodeChanged, wake.Changed(nodeMatters)),
	)
}

func nodeMatters(before, after *corev1.Node) bool {
	was, is := metav1.HasLabel(before.ObjectMeta, observe.ControlPlaneLabel), metav1.HasLabel(after.ObjectMeta, observe.ControlPlaneLabel)
	if !was || !is {
		return was != is
	}
	sameStatus := func(a, b corev1.NodeCondition) bool { return a.Status == b.Status }
	sameConditions := slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, sameStatus)
	return !sameConditions || !equality.Semantic.DeepEqual(before.Spec, after.Spec)
}

func machineSetMatters(before, after *clusterv1.MachineSet) bool {
	return before.Generation != after.Generation || !maps.Equal(before.Annotations, after.Annotations)
}

// ofMachineSet wakes a control plane only if it can have a skip to lend or to take back, since autoscaled workers change all day.
func (r *reconciler) ofMachineSet(ctx context.Context, object client.Object) []ctrl.Request {
	set := object.(*clusterv1.MachineSet)
	_, skip := workerskip.Own(set)
	requests := r.ofCluster(ctx, client.ObjectKey{Namespace: set.Namespace, Name: set.Spec.ClusterName})
	return slices.DeleteFunc(requests, func(request ctrl.Request) bool {
		kcp := &controlplanev1.KubeadmControlPlane{}
		return skip == plan.NoSkip && r.client.Get(ctx, request.NamespacedName, kcp) == nil && record.Read(kcp).Pending == ""
	})
}
