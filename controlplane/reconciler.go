// Package controlplane is the controller for KubeadmControlPlane and RolloutPolicy.
// It observes, asks the planner, acts and reports, and decides nothing itself.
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
	"github.com/keelson/keelson/internal/status"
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
	shift := &shift{workers: r.workers, clock: r.clock}
	if err := shift.begin(ctx); err != nil {
		return ctrl.Result{}, err
	}
	defer shift.end()
	// A pass has one of the workers, which every tenant needs.
	after, err := r.reconcile(confine.Impatient(ctx), req.NamespacedName, shift)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey, shift *shift) (time.Duration, error) {
	// This comes before the reads, so that nothing can reach the cache unheard between a read and the sleep that follows it.
	if memory := r.memories.find(key); memory != nil {
		memory.behind.Store(true)
		memory.departedNodes.Store(nil)
		memory.owed.collect()
	}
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
	if after, err := r.yieldToUpstream(ctx, r.client, kcp, &memory.event); after > 0 || err != nil {
		return after, err
	}
	if memory.writes.aheadOf(kcp, r.clock.Now()) {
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
	if memory.writes.aheadOfMachines(state.Machines, r.clock.Now()) {
		return cachePatience, nil
	}
	memory.behind.Store(false)
	after, err := r.pass(ctx, state, memory, shift)
	if memory.writes.routineConflict(err) {
		return raceRetry, nil
	}
	return after, err
}

// takeCharge puts the finalizer and the Paused condition in place. Each of those writes wakes the loop for a new pass.
func (r *reconciler) takeCharge(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (mayAct bool, err error) {
	if added, err := finalizers.EnsureFinalizer(ctx, r.client, kcp, controlplanev1.KubeadmControlPlaneFinalizer); added || err != nil {
		return false, err
	}
	// The helper gets a copy. It updates the condition's observedGeneration in memory even when it writes nothing,
	// and the status would then seem to be stored already.
	isPaused, changed, err := paused.EnsurePausedCondition(ctx, r.client, cluster, kcp.DeepCopy())
	return !isPaused && !changed && err == nil, err
}

// pass goes once round the loop, and returns how long the loop may sleep if no watch wakes it.
func (r *reconciler) pass(ctx context.Context, state *observe.State, memory *memory, shift *shift) (time.Duration, error) {
	// A failure in upkeep must not hold up a step, nor a long wait starve upkeep.
	retryUpkeep, upkeepErr := r.keeper.Run(ctx, state, &memory.upkeep)
	r.announceApproval(ctx, state.KCP, &memory.announced)
	if err := shift.awaitCluster(ctx, func() bool {
		r.observer.Workload(ctx, state)
		return state.Observation.Reachable
	}); err != nil {
		return 0, err
	}
	watchErr := r.watchWorkload(ctx, state, memory)

	d := decide(state, memory)
	if d.Changes() || d.Skips.Changes() {
		if after, err := r.yieldToUpstream(ctx, r.observer.Live, state.KCP, &memory.event); after > 0 || err != nil {
			return after, err
		}
		confirmed, again, err := r.confirm(ctx, state, d, memory)
		if err != nil || annotations.IsPaused(confirmed.Cluster, confirmed.KCP) {
			return 0, client.IgnoreNotFound(err)
		}
		state, d = confirmed, again
	}
	d, err := r.prepare(ctx, state, d, memory)
	if err != nil {
		return 0, err
	}
	besideErr := errors.Join(r.tendSecrets(ctx, state, d.Secrets), r.tendWorkers(ctx, state, d.Skips))
	actErr := r.act(ctx, state, d, memory)
	besideErr = errors.Join(besideErr, r.tendEtcd(ctx, state, d, actErr))
	if state.Observation.Deleting || (d.Why().Reason == plan.Settled && d.Held == nil) {
		r.observer.Etcd.Done(state.Cluster.UID)
	}
	if plan.Does[plan.RemoveFinalizer](d) {
		return 0, actErr
	}
	if !d.Changes() && d.Initialized == plan.InitDone {
		r.keeper.NoteCertificateExpiry(ctx, state, &memory.upkeep)
		r.keeper.KeepKubeadmRights(ctx, state, &memory.upkeep)
		r.keeper.NoteHealthy(ctx, state, d)
		r.keeper.NoteOutcome(ctx, state, d)
	}

	addons, addonFailed := addonFailure(ctx, state, actErr)
	if addonFailed || (actErr == nil && state.Workload != nil && state.Workload.DNSWithheld) {
		// The spec has been acted on in every other way. CoreDNS is not watched, and an error's backoff would sleep
		// through the planner's timers.
		actErr, d.Poll = nil, true
	}
	failure := errors.Join(upkeepErr, watchErr, besideErr, actErr)
	statusDue, err := r.report(ctx, state, status.Pass{Decision: d, Addons: addons, StepFailed: actErr != nil && !apierrors.IsConflict(actErr)}, memory, failure == nil)
	if err := errors.Join(failure, err); err != nil {
		return 0, err
	}
	now := r.clock.Now()
	after := sooner(nextLook(d, state.Observation.Machines, memory.event.at, now), sooner(statusDue, memory.event.dueIn(now)))
	if retryUpkeep {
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
	d, err := r.prepare(ctx, state, plan.Next(state.Observation), memory)
	if err != nil {
		return 0, err
	}
	err = r.act(ctx, state, d, memory)
	now := r.clock.Now()
	return sooner(nextLook(d, nil, memory.event.at, now), memory.event.dueIn(now)), err
}
