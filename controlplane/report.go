package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/apply"
	"github.com/keelson/keelson/internal/metrics"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/status"
)

// report writes the statuses that changed. It asks for another pass if what it went by is already outdated.
func (r *reconciler) report(ctx context.Context, state *observe.State, step plan.Step, memo *memo, succeeded bool) (again bool, err error) {
	silence := memo.silence(state.Workload != nil, time.Now())
	seen := []client.Object{state.KCP}
	for _, m := range state.Machines {
		seen = append(seen, m.Machine)
	}
	defer func() { memo.saw(seen...) }()
	mayPutOff := memo.mayPutOffStatus(time.Now()) && succeeded
	// A change is followed at once by another pass, which reports its outcome rather than what led to it.
	if mayPutOff && step.Changes() && state.Initialized == conditions.IsTrue(state.KCP, controlplanev1.KubeadmControlPlaneInitializedCondition) {
		return false, nil
	}
	// So is a change to a Machine during this pass. Only once in a row, or a busy Machine could hold the status up.
	memo.yielded = mayPutOff && !memo.yielded && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return outdated(ctx, r.client, m.Machine) })
	if memo.yielded {
		return true, nil
	}

	memo.statusOwedSince = time.Time{}
	report := status.Compute(ctx, state, step, silence > r.gracePeriod)
	for i, machine := range report.Machines {
		if stored := state.Machines[i].Machine; !equality.Semantic.DeepEqual(stored.Status, machine.Status) && !outdated(ctx, r.client, stored) {
			err, seen = errors.Join(err, apply.MachineConditions(ctx, r.client, stored, machine)), append(seen, machine)
		}
	}
	if succeeded {
		report.KCP.Status.ObservedGeneration = report.KCP.Generation
	}
	memo.status.Store(report.KCP.Status.DeepCopy())
	if equality.Semantic.DeepEqual(state.KCP.Status, report.KCP.Status) {
		// The watch may have just let an earlier pass's status go by.
		return outdated(ctx, r.client, state.KCP), err
	}
	err = errors.Join(err, apply.ControlPlaneStatus(ctx, r.client, state.KCP, report.KCP))
	written := report.KCP.ResourceVersion != state.KCP.ResourceVersion
	if before := conditions.Get(state.KCP, clusterv1.RollingOutCondition); written && before != nil && before.Status == metav1.ConditionTrue && status.PhaseOf(report.KCP) == status.Current {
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

// announce gives one event for each step taken and each change of wait.
func (r *reconciler) announce(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, step plan.Step, memo *memo, err error) {
	kind, reason, message := corev1.EventTypeNormal, string(step.Reason), step.Message
	switch {
	case apierrors.IsConflict(err), err == nil && step.Reason == plan.Bookkeeping:
		return
	case err != nil:
		// The cause goes to the log. It can differ at each try, and can quote what a provider's webhook was sent.
		kind, reason, message = corev1.EventTypeWarning, "Failed"+string(step.Action), step.Message+". That failed, and is tried again: the manager's log has the cause"
	case step.Changes():
		reason = string(step.Action)
	case step.Stalled != "":
		kind, reason, message = corev1.EventTypeWarning, "RolloutStalled", step.Stalled
	case step.Held != nil && (step.Action == plan.UpdateAddons || reason == step.Held.Reason):
		reason, message = step.Held.Reason, step.Held.Pending+". "+step.Held.Message
	}
	if err == nil && kcp.Status.ObservedGeneration == kcp.Generation && memo.foundAsLeft(step, message) {
		return
	}
	r.say(ctx, kcp, memo, kind, reason, message)
}

// say gives an event, unless it would repeat the last one.
func (r *reconciler) say(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, memo *memo, kind, reason, message string) {
	if message != memo.said {
		memo.said, memo.saidAt = message, time.Now()
		r.event(ctx, kcp, kind, reason, message)
	}
}

// event logs and writes an Event. client-go's recorders would drop or merge the many that one rollout gives.
func (r *reconciler) event(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, kind, reason, message string) {
	log.FromContext(ctx).Info(message, "reason", reason)
	now := metav1.Now()
	err := r.client.Create(ctx, &corev1.Event{
		// The name sorts events that share a second.
		ObjectMeta: metav1.ObjectMeta{Namespace: kcp.Namespace, Name: fmt.Sprintf("%.200s-%x", kcp.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: controlplanev1.GroupVersion.String(), Kind: "KubeadmControlPlane", Namespace: kcp.Namespace, Name: kcp.Name, UID: kcp.UID,
		},
		Type: kind, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "keelson"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	if err != nil {
		log.FromContext(ctx).V(3).Info("Cannot write an event", "err", err)
	}
}
