package controlplane

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// plan returns the Decision to act on, and the State that it rests on. It keeps the duties that plan.Next gives its caller.
func (r *reconciler) plan(ctx context.Context, state *observe.State, memory *memory) (*observe.State, plan.Decision, error) {
	state, d := decide(state, memory)
	if !d.Changes() && !d.ChangesBeside() {
		return r.prepare(ctx, state, d, memory)
	}
	if err := r.yieldToUpstream(ctx, r.observer.Live, state.KCP, &memory.event); err != nil {
		return nil, d, err
	}
	state, d, err := r.confirm(ctx, state, d, memory)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return nil, d, err
	case err != nil || annotations.IsPaused(state.Cluster, state.KCP):
		return nil, d, standDown{}
	}
	return r.prepare(ctx, state, d, memory)
}

// confirm reads again past the caches, and asks the planner again.
func (r *reconciler) confirm(ctx context.Context, state *observe.State, d plan.Decision, m *memory) (*observe.State, plan.Decision, error) {
	from := observe.PastCache
	// While the stages cannot be listed, a claim would only be withdrawn, and each of those writes wakes the loop.
	if d.Promotes(state.Observation.Record) || (d.Record.Claim && m.stagesUnlisted) {
		from = observe.PastCacheWithStages
	}
	state, err := r.observer.Confirm(ctx, state, from)
	if err != nil {
		return nil, d, err
	}
	state, d = decide(state, m)
	switch {
	case from == observe.PastCacheWithStages:
		m.stagesUnlisted = state.Observation.Fleet.Unreadable != ""
	case d.Promotes(state.Observation.Record):
		return r.confirm(ctx, state, d, m)
	}
	return state, d, nil
}

// prepare does what must come before a step. What fails becomes a fact in a new State, and the planner is asked again,
// so the Decision that comes back may be another. An error means that this manager must not act.
func (r *reconciler) prepare(ctx context.Context, state *observe.State, d plan.Decision, m *memory) (*observe.State, plan.Decision, error) {
	if deletion, _ := d.Action().(plan.DeleteMachine); deletion.NeedsSuccessor {
		state = state.Copy()
		state.Observation.Admitted.Unbuildable = r.rehearseCreate(ctx, state)
		d = plan.Next(state.Observation)
	}
	// This is the last of the reads, since those before it can take seconds.
	if !d.Waits() || d.ChangesBeside() {
		if err := r.confirmLead(ctx); err != nil {
			return nil, d, err
		}
	}
	if !d.Admits {
		return state, d, nil
	}

	// The Secret comes before the record, since the Secret is the witness that Keelson itself admitted the revision.
	spec := state.Observation.Spec
	err := state.History.Admit(ctx, r.client, state.KCP, state.Cluster.Name, state.Revision(d.Record.Admitted))
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot store a revision")
	}
	// Machines were built from any other revision already, and repair must not wait for its Secret. Upkeep tries again.
	if err == nil || d.Record.Admitted != spec.Name || spec.Unstorable != "" {
		return state, d, nil
	}
	m.unstored = failedStore{revision: spec.Name, at: state.Observation.Now}
	state, d = decide(state, m)
	return r.prepare(ctx, state, d, m)
}

// failedStore is the last revision whose Secret could not be written. Trying again at once would have a control plane
// claim a slot and withdraw the claim over and over, since each of those writes wakes the loop.
type failedStore struct {
	revision string
	at       time.Time
}

// decide asks the planner, telling it of a store that has just failed.
func decide(state *observe.State, memory *memory) (*observe.State, plan.Decision) {
	const pause = 10 * time.Second
	if failed := memory.unstored; failed.revision == state.Spec.Name && state.Observation.Now.Sub(failed.at) < pause {
		state = state.Copy()
		state.Observation.Spec.Unstorable = "Secret " + revision.SecretName(state.KCP.Name, failed.revision) +
			" cannot be written, and a later repair would need it: the manager's log has the cause"
	}
	return state, plan.Next(state.Observation)
}

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=list;watch

// upstreamWatch is what this manager knows of upstream's.
type upstreamWatch struct {
	leases observe.LeaseFinder
	// yieldedTo is the Lease that last kept this manager from acting.
	yieldedTo atomic.Pointer[client.ObjectKey]
}

// endsYielding reports whether a deleted Lease is worth waking every control plane for. A tenant could otherwise keep the
// whole fleet busy, by creating and deleting one.
func (w *upstreamWatch) endsYielding(deleted event.DeleteEvent) bool {
	lease := w.yieldedTo.Load()
	return lease != nil && *lease == client.ObjectKeyFromObject(deleted.Object)
}

// yieldToUpstream stands down for as long as upstream's manager is running.
// It says so in an event: a condition would have the two controllers overwrite each other's status.
func (r *reconciler) yieldToUpstream(ctx context.Context, reader client.Reader, kcp client.Object, last *lastEvent) error {
	lease, active, err := r.upstream.leases.Active(ctx, reader, observe.UpstreamLease)
	if !active {
		return err
	}
	r.upstream.yieldedTo.Store(&lease.Key)
	r.say(ctx, kcp, last, corev1.EventTypeWarning, v1alpha1.OtherControllerReason, fmt.Sprintf(
		"Keelson acts on nothing while Cluster API's own control-plane manager renews the Lease %s: remove one of the two providers", lease.Key))
	return standDown{max(soon, lease.Expires.Sub(r.clock.Now()))}
}
