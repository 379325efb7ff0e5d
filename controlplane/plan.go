package controlplane

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// confirm reads again past the caches, and asks the planner again.
func (r *reconciler) confirm(ctx context.Context, state *observe.State, d plan.Decision, memory *memory) (*observe.State, plan.Decision, error) {
	from := observe.PastCache
	// While the stages cannot be listed, a claim would only be withdrawn, and each of those writes wakes the loop.
	if d.Admits || (d.Record.Claim && memory.stagesUnlisted) {
		from = observe.PastCacheWithStages
	}
	confirmed, err := r.observer.Confirm(ctx, state, from)
	if err != nil {
		return nil, d, err
	}
	switch d = decide(confirmed, memory); {
	case from == observe.PastCacheWithStages:
		memory.stagesUnlisted = confirmed.Observation.Fleet.Unreadable != ""
	case d.Admits:
		return r.confirm(ctx, confirmed, d, memory)
	}
	return confirmed, d, nil
}

// prepare does what plan.Next asks of its caller before a step. What fails becomes a fact in the Observation, and the
// planner is asked again, so the Decision that comes back may be another. An error means that this manager must not act.
func (r *reconciler) prepare(ctx context.Context, state *observe.State, d plan.Decision, memory *memory) (plan.Decision, error) {
	s := &state.Observation
	if deletion, _ := d.Action().(plan.DeleteMachine); deletion.NeedsSuccessor {
		r.rehearseCreate(ctx, state)
		d = plan.Next(*s)
	}
	// This is the last of the reads, since those before it can take seconds.
	if !d.Waits() || d.Skips.Changes() {
		if err := r.confirmLead(ctx); err != nil {
			return d, err
		}
	}

	// The Secret comes before the record, since the Secret is the witness that Keelson itself admitted the revision.
	name := d.Record.Admitted
	if !d.Admits {
		return d, nil
	}
	err := state.History.Admit(ctx, r.client, state.KCP, state.Cluster.Name, state.Revision(name))
	if err == nil {
		return d, nil
	}
	log.FromContext(ctx).Error(err, "Cannot store a revision")
	if name != s.Spec.Name || s.Spec.Unstorable != "" {
		// Machines were built from this revision already, and repair must not wait for its Secret. Upkeep tries again.
		return d, nil
	}
	memory.unstored = failedStore{revision: name, at: s.Now}
	return r.prepare(ctx, state, decide(state, memory), memory)
}

// failedStore is the last revision whose Secret could not be written. Trying again at once would have a control plane
// claim a slot and withdraw the claim over and over, since each of those writes wakes the loop.
type failedStore struct {
	revision string
	at       time.Time
}

// decide asks the planner, telling it of a store that has just failed.
func decide(state *observe.State, memory *memory) plan.Decision {
	const pause = 10 * time.Second
	if s := &state.Observation; memory.unstored.revision == s.Spec.Name && s.Now.Sub(memory.unstored.at) < pause {
		s.Spec.Unstorable = fmt.Sprintf("Secret %s cannot be written, and a later repair would need it: the manager's log has the cause", revision.SecretName(state.KCP.Name, s.Spec.Name))
	}
	return plan.Next(state.Observation)
}
