package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/apply"
	"github.com/keelson/keelson/internal/metrics"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/status"
)

// owedStatus keeps track of a status that passes have left to one another.
type owedStatus struct {
	// since is the first of the passes in a row that computed no status.
	since time.Time
	// yielded is true if the last pass left the status to the next because a Machine changed under it.
	yielded bool
}

// mayPutOff reports whether a pass may leave the status to the next. With more work than workers the next pass is
// long in coming and has a step to take too, so without a limit a whole rollout could go by unreported.
func (s *owedStatus) mayPutOff(now time.Time) bool {
	const patience = 10 * time.Second
	s.since = cmp.Or(s.since, now)
	return now.Sub(s.since) < patience
}

// report writes the statuses that changed. It asks for another pass if what it went by is already outdated.
func (r *reconciler) report(ctx context.Context, state *observe.State, pass status.Pass, memory *memory, succeeded bool) (again bool, err error) {
	now := r.clock.Now()
	pass.GraceOver, pass.Reconnecting = memory.contact.silence(state.Workload != nil, now) > r.gracePeriod, memory.contact.reconnecting(now)
	seen := []client.Object{state.KCP}
	for _, m := range state.Machines {
		seen = append(seen, m.Machine)
	}
	defer func() { memory.writes.saw(r.clock.Now(), seen...) }()
	mayPutOff := memory.owed.mayPutOff(now) && succeeded
	// A change is followed at once by another pass, which reports its outcome rather than what led to it.
	// The end of kubeadm init is the exception, since Cluster API starts the workers on that word.
	if mayPutOff && pass.Changes() && (pass.Initialized == plan.InitDone) == (state.Observation.Past.Reported == plan.InitDone) {
		return false, nil
	}
	// A Machine that changed during this pass brings another pass too. Yielding twice in a row would let a busy Machine hold the status up.
	memory.owed.yielded = mayPutOff && !memory.owed.yielded && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return outdated(ctx, r.client, m.Machine) })
	if memory.owed.yielded {
		return true, nil
	}

	memory.owed.since = time.Time{}
	report := status.Compute(ctx, state, pass)
	for i, machine := range report.Machines {
		if stored := state.Machines[i].Machine; !equality.Semantic.DeepEqual(stored.Status, machine.Status) && !outdated(ctx, r.client, stored) {
			err, seen = errors.Join(err, apply.MachineConditions(ctx, r.client, stored, machine)), append(seen, machine)
		}
	}
	if succeeded {
		report.KCP.Status.ObservedGeneration = report.KCP.Generation
	}
	memory.status.Store(report.KCP.Status.DeepCopy())
	if equality.Semantic.DeepEqual(state.KCP.Status, report.KCP.Status) {
		// The watch may have just let an earlier pass's status go by.
		return outdated(ctx, r.client, state.KCP), err
	}
	err = errors.Join(err, apply.ControlPlaneStatus(ctx, r.client, state.KCP, report.KCP))
	written := report.KCP.ResourceVersion != state.KCP.ResourceVersion
	if before := conditions.Get(state.KCP, clusterv1.RollingOutCondition); written && before != nil && before.Status == metav1.ConditionTrue && pass.Phase() == plan.PhaseCurrent {
		metrics.RolloutFinished(time.Since(before.LastTransitionTime.Time))
	}
	seen = append(seen, report.KCP)
	return !written && outdated(ctx, r.client, state.KCP), err
}

// outdated reports whether the cache has a newer version of an object, in which case the API server would refuse a write to this one.
func outdated[T any, Object interface {
	*T
	client.Object
}](ctx context.Context, cache client.Reader, object Object) bool {
	cached := Object(new(T))
	if cache.Get(ctx, client.ObjectKeyFromObject(object), cached, client.UnsafeDisableDeepCopy) != nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), object.GetResourceVersion())
	return err == nil && order > 0
}
