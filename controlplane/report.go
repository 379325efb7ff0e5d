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
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/capi/apply"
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
	// yielded is true if a pass has left this status to the next because a Machine changed under it.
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
	report := status.Compute(ctx, state, pass)
	if succeeded {
		report.KCP.Status.ObservedGeneration = report.KCP.Generation
	}
	var putOff bool
	if memory.owed.mayPutOff(now) && succeeded {
		due, putOff = r.putOff(ctx, state, pass, report, &memory.owed, now)
	}
	due = sooner(due, report.Expires())
	for i, machine := range report.Machines {
		retry := raceRetry
		if !report.MachineIsUrgent(i) {
			if retry = mergeFor; putOff || !report.MachineIsDue(i) {
				continue
			}
		}
		stored := state.Machines[i].Machine
		err, seen = errors.Join(err, apply.RebasedMachineConditions(ctx, r.client, stored, machine)), append(seen, machine)
		if machine.ResourceVersion == stored.ResourceVersion {
			// The write that won the race may be one that wakes nobody.
			due = sooner(due, retry)
		}
	}
	if putOff {
		return due, err
	}

	memory.owed.since, memory.owed.yielded = time.Time{}, false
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

// putOff reports whether a pass leaves all but the urgent Machines to a later one, and how soon that one must come.
func (r *reconciler) putOff(ctx context.Context, state *observe.State, pass status.Pass, report *status.Report, owed *owedStatus, now time.Time) (due time.Duration, ok bool) {
	overtaken := func(m revision.Machine) bool {
		cached := &clusterv1.Machine{}
		return r.client.Get(ctx, client.ObjectKeyFromObject(m), cached, client.UnsafeDisableDeepCopy) == nil &&
			apply.IsNewer(cached, m) && observe.MachineChange(state.KCP, m.Machine, cached) == observe.Decisive
	}
	switch left := owed.since.Add(mergeFor).Sub(now); {
	case pass.Changes() && (pass.Initialized == plan.InitDone) == (state.Observation.Past.Reported == plan.InitDone):
		// A change is followed at once by another pass, which reports its outcome rather than what led to it.
		// The end of kubeadm init is the exception, since Cluster API starts the workers on that word.
		return 0, true
	case left > 0 && report.Passing():
		return left, true
	case !owed.yielded && slices.ContainsFunc(state.Machines, overtaken):
		// Such a Machine brings another pass too. Yielding twice in a row would let a busy Machine hold the status up.
		owed.yielded = true
		return soon, true
	}
	return 0, false
}

func soonIf(again bool) time.Duration {
	if again {
		return soon
	}
	return 0
}

// outdated reports whether the cache has a newer version of a control plane, in which case the API server would refuse a write to this one.
func outdated(ctx context.Context, cache client.Reader, kcp *controlplanev1.KubeadmControlPlane) bool {
	cached := &controlplanev1.KubeadmControlPlane{}
	return cache.Get(ctx, client.ObjectKeyFromObject(kcp), cached, client.UnsafeDisableDeepCopy) == nil && apply.IsNewer(cached, kcp)
}
