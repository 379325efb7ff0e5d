package controlplane

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// report writes the statuses that changed, and returns how long the loop may sleep. Failure is all that went wrong in the pass so far.
func (r *reconciler) report(
	ctx context.Context, state *observe.State, d plan.Decision, done *actor, memory *memory, failure error,
) (time.Duration, error) {
	now, pacer := r.clock.Now(), &memory.pacer
	pass := status.Pass{
		Decision: d, Addons: done.addons, StepFailed: done.stepErr != nil && !apierrors.IsConflict(done.stepErr),
		GraceOver:    memory.contact.silence(state.Workload != nil, now) > r.gracePeriod,
		Reconnecting: memory.contact.reconnecting(now),
	}
	report := status.Compute(ctx, state, pass)
	if failure == nil {
		report.KCP.Status.ObservedGeneration = report.KCP.Generation
	}

	isSound := failure == nil && d.Stalled == "" && (d.Changes() || slices.Contains(routineWaits, d.Why().Reason))
	pacer.isRoutine.Store(isSound && d.Rolling && conditions.IsTrue(state.KCP, clusterv1.RollingOutCondition))

	var due time.Duration
	var putOff bool
	if pacer.mayPutOff(now) && failure == nil {
		due, putOff = r.putOff(ctx, state, pass, report, pacer)
	}
	machinesDue, err := r.writeMachines(ctx, state, report, putOff)
	if !putOff {
		pacer.reported(&report.KCP.Status)
		var kcpErr error
		due, kcpErr = r.writeControlPlane(ctx, state.KCP, report.KCP, d.Phase())
		err = errors.Join(err, kcpErr)
	}
	left := []client.Object{report.KCP}
	for _, machine := range report.Machines {
		left = append(left, machine)
	}
	var action plan.Action
	if done.stepErr == nil {
		action = d.Action()
	}
	pacer.wrote(action, r.clock.Now(), left...)

	// CoreDNS is not watched.
	d.Poll = d.Poll || done.addons != status.AddonFailure{} || (state.Workload != nil && state.Workload.DNSWithheld)
	now = r.clock.Now()
	next := nextLook(d, state.Observation.Machines, memory.event.at, now)
	return sooner(next, due, machinesDue, report.Expires(), memory.event.dueIn(now)), errors.Join(failure, err)
}

// writeMachines writes the Machines that have news, or only the urgent ones. It says how soon a write that lost a race is due again.
func (r *reconciler) writeMachines(
	ctx context.Context, state *observe.State, report *status.Report, onlyUrgent bool,
) (due time.Duration, err error) {
	for i, machine := range report.Machines {
		retry := mergeFor
		if report.MachineIsUrgent(i) {
			retry = raceRetry
		} else if onlyUrgent || !report.MachineIsDue(i) {
			continue
		}
		stored := state.Machines[i].Machine
		err = errors.Join(err, apply.RebasedMachineConditions(ctx, r.client, stored, machine))
		if machine.ResourceVersion == stored.ResourceVersion {
			// The write that won the race may be one that wakes nobody.
			due = sooner(due, retry)
		}
	}
	return due, err
}

func (r *reconciler) writeControlPlane(
	ctx context.Context, stored, computed *controlplanev1.KubeadmControlPlane, phase plan.Phase,
) (due time.Duration, err error) {
	if !equality.Semantic.DeepEqual(stored.Status, computed.Status) {
		err = apply.ControlPlaneStatus(ctx, r.client, stored, computed)
	}
	written := computed.ResourceVersion != stored.ResourceVersion
	if written {
		r.observer.Fleet.Wrote(computed)
	}
	cached := &controlplanev1.KubeadmControlPlane{}
	switch {
	case written && conditions.IsTrue(stored, clusterv1.RollingOutCondition) && phase == plan.PhaseCurrent:
		metrics.RolloutFinished(time.Since(conditions.GetLastTransitionTime(stored, clusterv1.RollingOutCondition).Time))
	case !written && r.cacheIsNewer(ctx, stored, cached):
		// The watch may have taken that version for the echo of a status, and woken nobody.
		due = soon
	}
	return due, err
}

// putOff reports whether a pass leaves all but the urgent Machines to a later one, and how soon that one must come.
func (r *reconciler) putOff(
	ctx context.Context, state *observe.State, pass status.Pass, report *status.Report, pacer *pacer,
) (due time.Duration, ok bool) {
	overtaken := func(m revision.Machine) bool {
		cached := &clusterv1.Machine{}
		return r.cacheIsNewer(ctx, m.Machine, cached) && observe.MachineChange(state.KCP, m.Machine, cached) == observe.Decisive
	}
	switch left := pacer.mergeWindow() - r.clock.Since(pacer.unreportedSince); {
	case pass.Changes() && (pass.Initialized == plan.InitDone) == (state.Observation.Past.Reported == plan.InitDone):
		// A change is followed at once by another pass, which reports its outcome rather than what led to it.
		// The end of kubeadm init is the exception, since Cluster API starts the workers on that word.
		return 0, true
	case left > 0 && report.Passing():
		return left, true
	case !pacer.yielded && slices.ContainsFunc(state.Machines, overtaken):
		// Such a Machine brings another pass too. Yielding twice in a row would let a busy Machine hold the status up.
		pacer.yielded = true
		return soon, true
	}
	return 0, false
}

// cacheIsNewer reads an object again, and reports whether it has changed since the pass read it.
func (r *reconciler) cacheIsNewer(ctx context.Context, read, cached client.Object) bool {
	return r.client.Get(ctx, client.ObjectKeyFromObject(read), cached, client.UnsafeDisableDeepCopy) == nil && apply.IsNewer(cached, read)
}
