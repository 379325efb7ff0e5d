// Package controlplane is the controller of KubeadmControlPlanes. Each pass observes, asks the planner, acts and reports.
// It decides when to look and what to say, and never what to do. The controllers of Keelson's own kinds are in its folders.
package controlplane

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/finalizers"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/cluster-api/util/paused"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/keelson/keelson/internal/limit/confine"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/upkeep"
)

// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes,verbs=get;list;watch;patch;update
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes/status,verbs=patch;update
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes/finalizers,verbs=update
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters;machinepools,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines/status,verbs=patch
// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=kubeadmconfigs,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=infrastructure.cluster.x-k8s.io,resources=*,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch

type reconciler struct {
	// client reads from the cache and writes to the API server.
	client      client.Client
	observer    *observe.Observer
	keeper      upkeep.Keeper
	letters     letters
	clusters    clustercache.ClusterCache
	controller  controller.Controller
	clock       clock.PassiveClock
	watchFilter string
	gracePeriod time.Duration
	confirmLead func(context.Context) error

	workers  workers
	memories memories
	upstream upstreamWatch
}

// Reconcile takes one step for one control plane.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	turn := &turn{workers: r.workers, clock: r.clock}
	if err := turn.begin(ctx); err != nil {
		return ctrl.Result{}, err
	}
	defer turn.end()
	// A pass has one of the workers, which every tenant needs.
	after, err := r.reconcile(confine.Impatient(ctx), req.NamespacedName, turn)
	if pause, stoodDown := errors.AsType[standDown](err); stoodDown {
		after, err = pause.length, nil
	}
	return ctrl.Result{RequeueAfter: after}, err
}

// standDown ends a pass that must not act. It is no failure. With no length, it lasts until a watch wakes the loop.
type standDown struct{ length time.Duration }

func (standDown) Error() string { return "the control plane is not Keelson's to change just now" }

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey, turn *turn) (time.Duration, error) {
	r.memories.pacerOf(key).begin()
	kcp := &controlplanev1.KubeadmControlPlane{}
	if err := r.client.Get(ctx, key, kcp); err != nil {
		if apierrors.IsNotFound(err) {
			r.memories.forget(key)
		}
		return 0, client.IgnoreNotFound(err)
	}
	if r.watchFilter != "" && !labels.HasWatchLabel(kcp, r.watchFilter) {
		return 0, nil
	}
	memory := r.memories.of(kcp, r.clock.Now())
	if err := r.yieldToUpstream(ctx, r.client, kcp, &memory.event); err != nil {
		return 0, err
	}
	if memory.pacer.isStale(kcp, r.clock.Now()) {
		return cachePatience, nil
	}
	cluster, err := util.GetOwnerCluster(ctx, r.client, kcp.ObjectMeta)
	if cluster == nil {
		if !kcp.DeletionTimestamp.IsZero() && client.IgnoreNotFound(err) == nil {
			return r.finishWithoutCluster(ctx, key, memory)
		}
		// Cluster API sets the owner, and that write wakes the loop.
		return 0, err
	}
	if mayAct, err := r.takeCharge(ctx, kcp, cluster); !mayAct {
		return 0, err
	}

	state, err := r.observer.ManagementAgain(ctx, kcp, cluster, &memory.results)
	if err != nil {
		return 0, err
	}
	if memory.pacer.areStale(state.Machines, r.clock.Now()) {
		return cachePatience, nil
	}
	after, err := r.pass(ctx, state, memory, turn)
	if memory.pacer.routineConflict(err) {
		return raceRetry, nil
	}
	return after, err
}

// takeCharge puts the finalizer and the Paused condition in place. Each of those writes wakes the loop for a new pass.
// It reports whether this one may go on.
func (r *reconciler) takeCharge(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (bool, error) {
	if added, err := finalizers.EnsureFinalizer(ctx, r.client, kcp, controlplanev1.KubeadmControlPlaneFinalizer); added || err != nil {
		return false, err
	}
	// The helper gets a copy. It updates the condition's observedGeneration in memory even when it writes nothing,
	// and the status would then seem to be stored already.
	isPaused, changed, err := paused.EnsurePausedCondition(ctx, r.client, cluster, kcp.DeepCopy())
	return !isPaused && !changed && err == nil, err
}

// pass goes once round the loop, and returns how long the loop may sleep if no watch wakes it.
func (r *reconciler) pass(ctx context.Context, state *observe.State, memory *memory, turn *turn) (time.Duration, error) {
	// Upkeep comes first, so that no wait starves it. Its failure holds up no step.
	kept := r.keeper.Run(ctx, state, &memory.upkeep)
	r.announceApproval(ctx, state.KCP, &memory.announced)

	state = state.After(kept.Written...)
	if err := turn.awaitCluster(ctx, func() bool {
		state = r.observer.WithWorkload(ctx, state)
		return state.Observation.Reachable
	}); err != nil {
		return 0, err
	}
	watchErr := r.watchWorkload(ctx, state, memory)

	state, d, err := r.plan(ctx, state, memory)
	if err != nil {
		return 0, err
	}

	done := r.act(ctx, state, d, memory)
	if plan.Does[plan.RemoveFinalizer](d) {
		return 0, done.stepErr
	}

	after, err := r.report(ctx, state.After(done.written...), d, done, memory, errors.Join(kept.Err, watchErr, done.besideErr, done.stepErr))
	if err != nil {
		return 0, err
	}
	if kept.LostRace {
		after = sooner(after, time.Second)
	}
	return after, nil
}

// finishWithoutCluster is the pass for a control plane that is being deleted after its Cluster has gone.
func (r *reconciler) finishWithoutCluster(ctx context.Context, key client.ObjectKey, memory *memory) (time.Duration, error) {
	state, err := r.observer.WithoutCluster(ctx, key)
	if state == nil || annotations.HasPaused(state.KCP) {
		return 0, err
	}
	state, d, err := r.prepare(ctx, state, plan.Next(state.Observation), memory)
	if err == nil {
		err = (&actor{reconciler: r, state: state}).takeStep(ctx, d, memory)
	}
	if err != nil {
		return 0, err
	}
	now := r.clock.Now()
	return sooner(nextLook(d, nil, memory.event.at, now), memory.event.dueIn(now)), nil
}
