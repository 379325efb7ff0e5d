package upkeep

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// NoteOutcome records how the admitted revision's rollout has fared. Only people read that, so a failure fails no pass.
func (k Keeper) NoteOutcome(ctx context.Context, state *observe.State, d plan.Decision) {
	outcome, at := state.Observation.Outcome(d)
	if err := state.History.NoteOutcome(ctx, k.Client, state.Admitted.Name, outcome, at); err != nil {
		log.FromContext(ctx).Error(err, "Cannot note the outcome of a rollout")
	}
}
