// Package controlplane is the controller for KubeadmControlPlane and RolloutPolicy.
// It observes, asks the planner, acts and reports, and decides nothing itself.
package controlplane

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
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

const (
	// soon is a requeue that waits for nothing. Zero would mean never.
	soon = time.Millisecond
	// cacheLag is how often to look whether the cache has the status that the loop wrote, since that does not wake it.
	cacheLag = 20 * time.Millisecond
)

type reconciler struct {
	// client reads from the cache and writes to the API server.
	client      client.Client
	observer    *observe.Observer
	clusters    clustercache.ClusterCache
	controller  controller.Controller
	watchFilter string
	gracePeriod time.Duration
	confirmLead func(context.Context) error

	memos memos
	slots slots
}

// Reconcile takes one step for one control plane.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	after, err := r.reconcile(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	kcp := &controlplanev1.KubeadmControlPlane{}
	if err := r.client.Get(ctx, key, kcp); err != nil {
		if apierrors.IsNotFound(err) {
			r.memos.forget(key)
		}
		return 0, client.IgnoreNotFound(err)
	}
	if r.watchFilter != "" && !labels.HasWatchLabel(kcp, r.watchFilter) {
		return 0, nil
	}
	memo := r.memos.of(kcp)
	if after, err := r.yieldToUpstream(ctx, r.client, kcp, memo); after > 0 || err != nil {
		return after, err
	}
	if memo.aheadOf(kcp) {
		return cacheLag, nil
	}
	cluster, err := r.claim(ctx, kcp)
	if cluster == nil {
		return 0, err
	}

	state, err := r.observer.ManagementAgain(ctx, kcp, cluster, &memo.results)
	if err != nil {
		return 0, err
	}
	for _, m := range state.Machines {
		if memo.aheadOf(m.Machine) {
			return time.Second, nil
		}
	}
	after, err := r.step(ctx, state, memo)
	if memo.routineConflict(err) {
		return 200 * time.Millisecond, nil
	}
	return after, err
}

// claim returns the owning Cluster once the control plane is Keelson's to act on. Whatever it waits for wakes the loop.
func (r *reconciler) claim(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (*clusterv1.Cluster, error) {
	cluster, err := util.GetOwnerCluster(ctx, r.client, kcp.ObjectMeta)
	if cluster == nil {
		return nil, err
	}
	if added, err := finalizers.EnsureFinalizer(ctx, r.client, kcp, controlplanev1.KubeadmControlPlaneFinalizer); added || err != nil {
		return nil, err
	}
	// It changes its argument without always writing it.
	if isPaused, changed, err := paused.EnsurePausedCondition(ctx, r.client, cluster, kcp.DeepCopy()); isPaused || changed || err != nil {
		return nil, err
	}
	return cluster, nil
}

func (r *reconciler) step(ctx context.Context, state *observe.State, memo *memo) (time.Duration, error) {
	// A failure in upkeep must not hold up a step, nor a long wait starve upkeep.
	retryUpkeep, upkeepErr := r.upkeep(ctx, state, memo)
	r.observer.Workload(ctx, state)
	watchErr := r.watchWorkload(ctx, state)

	step := plan.Next(state.Observation)
	if step.Changes() {
		if after, err := r.yieldToUpstream(ctx, r.observer.Live, state.KCP, memo); after > 0 || err != nil {
			return after, err
		}
		confirmed, err := r.observer.Confirm(ctx, state)
		if err != nil || annotations.IsPaused(confirmed.Cluster, confirmed.KCP) {
			return 0, client.IgnoreNotFound(err)
		}
		state, step = confirmed, plan.Next(confirmed.Observation)
	}
	if step.NeedsSuccessor {
		r.rehearseCreate(ctx, state)
		step = plan.Next(state.Observation)
	}
	// Last of the reads, since those before it can take seconds.
	if step.Action != plan.Wait {
		if err := r.confirmLead(ctx); err != nil {
			return 0, err
		}
	}
	memo.noteMachines(state.Machines)
	step, actErr := r.act(ctx, state, step, memo)
	if step.Action == plan.RemoveMember && actErr == nil {
		// The Machine's API server now hangs every request, Keelson's own among them, until the Machine is gone.
		// etcd's answer is all that the hook waits for, so there is no need to look again first.
		if next := plan.Next(state.Observation.After(step)); next.Action == plan.ReleaseHook {
			step, actErr = r.act(ctx, state, next, memo)
		}
	}
	if state.Observation.Deleting || (step.Reason == plan.Settled && step.Held == nil) {
		r.observer.Etcd.Done(state.Cluster.UID)
	}
	if step.Action == plan.RemoveFinalizer {
		return 0, actErr
	}
	if !step.Changes() {
		r.noteCertificateExpiry(ctx, state, memo)
	}

	failure := errors.Join(upkeepErr, watchErr, actErr)
	again, err := r.report(ctx, state, step, memo, failure == nil)
	if err := errors.Join(failure, err); err != nil {
		return 0, err
	}
	if again {
		return soon, nil
	}
	after := memo.nextLook(step)
	if retryUpkeep && (after == 0 || after > time.Second) {
		after = time.Second
	}
	return after, nil
}
