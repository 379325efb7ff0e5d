package upkeep

import (
	"context"
	"errors"

	"github.com/keelson/keelson/internal/keptsecret"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/revision"
)

// Secrets returns the keeper of the Secrets that a control plane refers to.
func (k Keeper) Secrets(state *observe.State) keptsecret.Keeper {
	return keptsecret.Keeper{Live: k.Live, KCP: state.KCP, Cluster: state.Cluster.Name, Set: state.Secrets}
}

// keepSecrets holds on to a copy for as long as any stored revision refers to its original, so that undo works too.
func (k Keeper) keepSecrets(ctx context.Context, state *observe.State) error {
	secrets := k.Secrets(state)
	err := secrets.Keep(ctx, state.Machines)
	if s := &state.Observation; !s.RecordStands() || s.Admitted.Damage != "" {
		// What the revisions refer to is not known for certain.
		return err
	}
	revisions := []revision.Revision{state.Spec, state.Admitted, state.Fallback}
	for _, stored := range state.History {
		revisions = append(revisions, stored.Revision)
	}
	return errors.Join(err, secrets.Prune(ctx, revisions))
}
