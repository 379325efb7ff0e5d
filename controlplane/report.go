package controlplane

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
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

// mergeFor is how long a passing state may go unreported, so that the next can share its write.
const mergeFor = 2 * time.Second

// owedStatus keeps track of a status that passes have left to one another.
type owedStatus struct {
	// since is when the oldest news came that no stored status shows.
	since time.Time
	// heard is when a watch first brought news that it woke no pass for.
	heard atomic.Pointer[time.Time]
	// yielded is true if the last pass left the status to the next because a Machine changed under it.
	yielded bool
}

// collect makes what the watches have heard the business of the pass that is starting.
func (s *owedStatus) collect() {
	if heard := s.heard.Swap(nil); heard != nil {
		s.since = cmp.Or(s.since, *heard)
	}
}

// mayPutOff reports whether a pass may leave the status to the next. With more work than workers the next pass is
// long in coming and has a step to take too, so without a limit a whole rollout could go by unreported.
func (s *owedStatus) mayPutOff(now time.Time) bool {
	const patience = 10 * time.Second
	s.since = cmp.Or(s.since, now)
	return now.Sub(s.since) < patience
}

// report writes the statuses that changed. If it leaves any unwritten, it says how soon another pass must follow.
func (r *reconciler) report(ctx context.Context, state *observe.State, pass status.Pass, memory *memory, succeeded bool) (due time.Duration, err error) {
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
		return 0, nil
	}
	report := status.Compute(ctx, state, pass)
	if succeeded {
		report.KCP.Status.ObservedGeneration = report.KCP.Generation
	}
	if left := memory.owed.since.Add(mergeFor).Sub(now); succeeded && left > 0 && report.Passing() {
		return left, nil
	}
	// A Machine that changed during this pass brings another pass too. Yielding twice in a row would let a busy Machine hold the status up.
	memory.owed.yielded = mayPutOff && !memory.owed.yielded && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return outdated(ctx, r.client, m.Machine) })
	if memory.owed.yielded {
		return soon, nil
	}

	memory.owed.since = time.Time{}
	for i, machine := range report.Machines {
		stored := state.Machines[i].Machine
		if equality.Semantic.DeepEqual(stored.Status, machine.Status) {
			continue
		}
		if !outdated(ctx, r.client, stored) {
			err, seen = errors.Join(err, apply.MachineConditions(ctx, r.client, stored, machine)), append(seen, machine)
		}
		if machine.ResourceVersion == stored.ResourceVersion && report.MachineIsUrgent(i) {
			// The write that won the race may be one that wakes nobody for a while.
			due = raceRetry
		}
	}
	memory.status.Store(report.KCP.Status.DeepCopy())
	if equality.Semantic.DeepEqual(state.KCP.Status, report.KCP.Status) {
		// The watch may have just let an earlier pass's status go by.
		return sooner(due, soonIf(outdated(ctx, r.client, state.KCP))), err
	}
	err = errors.Join(err, apply.ControlPlaneStatus(ctx, r.client, state.KCP, report.KCP))
	written := report.KCP.ResourceVersion != state.KCP.ResourceVersion
	if before := conditions.Get(state.KCP, clusterv1.RollingOutCondition); written && before != nil && before.Status == metav1.ConditionTrue && pass.Phase() == plan.PhaseCurrent {
		metrics.RolloutFinished(time.Since(before.LastTransitionTime.Time))
	}
	seen = append(seen, report.KCP)
	return sooner(due, soonIf(!written && outdated(ctx, r.client, state.KCP))), err
}

func soonIf(again bool) time.Duration {
	if again {
		return soon
	}
	return 0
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
