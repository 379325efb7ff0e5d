package controlplane

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/status"
)

// quietFor is how long a routine wait must last to get an event.
const quietFor = 30 * time.Second

// routineWaits are those that every sound rollout goes through.
var routineWaits = []plan.Reason{
	plan.WaitingForCluster, plan.WaitingForInit, plan.WaitingForConnection, plan.WaitingForJoin, plan.WaitingForHealth,
	plan.WaitingForReadiness, plan.WaitingForSoak, plan.WaitingForDeletion, plan.WaitingForRemovalDelay, plan.WaitingForAPIServerStop,
	plan.WaitingForWorkers, plan.WaitingForTopology, plan.WaitingForInPlaceUpdate, v1alpha1.FleetBudgetReason,
}

// isImplied reports whether a step only follows from a Machine's coming or going, which have events of their own.
func isImplied(d plan.Decision) bool {
	switch d.Action().(type) {
	case plan.MoveLeader, plan.ReleaseHook:
		return true
	case plan.RemoveMember:
		return d.Why().Reason == plan.MachineDeleting
	case plan.SyncKubeadmConfig:
		return d.Rolling
	}
	return d.Why().Reason == plan.RevisionAdmitted
}

// lastEvent keeps a control plane's events from repeating.
type lastEvent struct {
	// topic tells one step or wait from the next. As a rule it is the message.
	topic string
	// at is when the topic came up, or when this process first saw the control plane.
	at time.Time
	// unsaid is true while the topic is a routine wait that has had no event.
	unsaid bool
}

// isDue notes a topic, and reports whether its one event is to be given now.
func (e *lastEvent) isDue(topic string, routine bool, now time.Time) bool {
	if topic != e.topic {
		e.topic, e.at, e.unsaid = topic, now, true
	}
	if !e.unsaid || (routine && now.Sub(e.at) < quietFor) {
		return false
	}
	e.unsaid = false
	return true
}

// dueIn returns how long it is until the present wait gets its event. Zero is never.
func (e *lastEvent) dueIn(now time.Time) time.Duration {
	if left := e.at.Add(quietFor).Sub(now); e.unsaid && left > 0 {
		return left
	}
	return 0
}

// foundAsLeft reports whether a wait is the first that a new process sees, and so no news.
func (e *lastEvent) foundAsLeft(d plan.Decision, topic string, reconnecting bool) bool {
	if e.topic != "" || d.Changes() {
		return false
	}
	if d.Why().Reason != plan.WaitingForConnection || !reconnecting {
		e.topic = topic
	}
	return true
}

// describe returns the event for a Decision's step, which has failed if err is set.
func describe(d plan.Decision, err error) (kind, reason, message string) {
	const normal, warning = corev1.EventTypeNormal, corev1.EventTypeWarning
	switch why := d.Why(); {
	case err != nil && plan.Does[plan.UpdateAddons](d):
		return warning, "FailedUpdateAddons", status.Failed("Updating kube-proxy and CoreDNS")
	case err != nil:
		return warning, "Failed" + plan.NameOf(d), status.Failed(why.Message)
	case plan.Does[plan.CreateMachine](d), plan.Does[plan.CreateInitMachine](d):
		return normal, plan.NameOf(d), why.Message + " (" + d.Record.NextMachine.Name + ")"
	case d.Changes():
		return normal, plan.NameOf(d), why.Message
	case d.Outage != nil && d.Outage.Lasting:
		return warning, d.Outage.Reason, d.Outage.Message
	case d.Stalled != "":
		return warning, "RolloutStalled", d.Stalled
	case d.Held != nil && (!d.Waits() || string(why.Reason) == d.Held.Reason):
		return normal, d.Held.Reason, d.Held.Pending + ". " + d.Held.Message
	default:
		return normal, string(why.Reason), why.Message
	}
}

// announce logs each step taken, and each wait that is abnormal or has lasted. Those that a person needs get an event too.
func (r *reconciler) announce(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, d plan.Decision, memory *memory, err error) {
	if apierrors.IsConflict(err) || (err == nil && d.Why().Reason == plan.Bookkeeping) {
		return
	}
	kind, reason, message := describe(d, err)
	topic, now := message, r.clock.Now()
	if reason == v1alpha1.FleetBudgetReason && d.Held != nil {
		// The message names those whose turn it is, and a queue that moves is still the same wait.
		topic = reason + d.Held.Pending
	}
	specSeen := kcp.Status.ObservedGeneration == kcp.Generation
	if err == nil && specSeen && memory.event.foundAsLeft(d, topic, memory.contact.reconnecting(now)) {
		return
	}
	routine := kind == corev1.EventTypeNormal && slices.Contains(routineWaits, plan.Reason(reason))
	switch {
	case !memory.event.isDue(topic, routine, now):
	case kind == corev1.EventTypeNormal && (isImplied(d) || reason == string(plan.Settled)):
		log.FromContext(ctx).Info(limit.Message(message), "reason", reason)
	default:
		r.event(ctx, kcp, kind, reason, message)
	}
}

// announceApproval gives one event for the newest approval. The event's name comes from the approval, so a new process
// that tries again makes no second one. Events are kept for an hour by default, and an older approval is no news.
func (r *reconciler) announceApproval(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, announced *approval.Approval) {
	approvals := approval.Read(kcp.Annotations)
	if len(approvals) == 0 || approvals[0] == *announced || r.clock.Since(approvals[0].At) > time.Hour {
		return
	}
	newest := approvals[0]
	reason, message := "Approved", fmt.Sprintf("Revision %q was %s", newest.Revision, newest)
	if newest.Expedited {
		reason = "Expedited"
	}
	err := r.writeEvent(ctx, kcp, fmt.Sprintf("%.8x", sha256.Sum256([]byte(message))), corev1.EventTypeNormal, reason, message)
	if err == nil {
		log.FromContext(ctx).Info(message, "reason", reason)
	}
	if client.IgnoreAlreadyExists(err) == nil {
		*announced = newest
	}
}

// say gives an event, unless it would repeat the last one.
func (r *reconciler) say(ctx context.Context, kcp client.Object, last *lastEvent, kind, reason, message string) {
	if last.isDue(message, false, r.clock.Now()) {
		r.event(ctx, kcp, kind, reason, message)
	}
}

// event logs and writes an Event. client-go's recorders would drop or merge the many that one rollout gives.
func (r *reconciler) event(ctx context.Context, kcp client.Object, kind, reason, message string) {
	log.FromContext(ctx).Info(limit.Message(message), "reason", reason)
	// The name sorts events that share a second.
	if err := r.writeEvent(ctx, kcp, fmt.Sprintf("%x", r.clock.Now().UnixNano()), kind, reason, message); err != nil {
		log.FromContext(ctx).V(3).Info("Cannot write an event", "err", err)
	}
}

func (r *reconciler) writeEvent(ctx context.Context, kcp client.Object, suffix, kind, reason, message string) error {
	now := metav1.NewTime(r.clock.Now())
	return r.client.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: kcp.GetNamespace(), Name: fmt.Sprintf("%.200s-%s", kcp.GetName(), suffix)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: controlplanev1.GroupVersion.String(), Kind: "KubeadmControlPlane",
			Namespace: kcp.GetNamespace(), Name: kcp.GetName(), UID: kcp.GetUID(),
		},
		Type: kind, Reason: reason, Message: limit.Message(message),
		Source:         corev1.EventSource{Component: "keelson"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}
