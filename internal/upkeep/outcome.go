package upkeep

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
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

// NoteHealthy marks each replacement of a remediated Machine that works, since only such a one starts the count of retries afresh.
func (k Keeper) NoteHealthy(ctx context.Context, state *observe.State, d plan.Decision) {
	for i, seen := range state.Observation.Machines {
		if seen.Replaces == (plan.Remediation{}) || seen.WasHealthy || !d.Machines[i].Serving || !d.Machines[i].Ready {
			continue
		}
		marked := state.Machines[i].DeepCopy()
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, v1alpha1.WasHealthyAnnotation, "true")
		if err := k.Client.Patch(ctx, marked, client.MergeFrom(state.Machines[i].Machine)); client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Cannot note that a Machine is healthy", "machine", seen.Name)
		}
	}
}
