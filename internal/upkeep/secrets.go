package upkeep

import (
	"context"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/keptsecret"
)

// Secrets returns the keeper of the Secrets that a control plane refers to.
func (k Keeper) Secrets(state *observe.State) keptsecret.Keeper {
	return keptsecret.Keeper{Live: k.Live, KCP: state.KCP, Cluster: state.Cluster.Name, Set: state.Secrets}
}

func (k Keeper) keepSecrets(ctx context.Context, state *observe.State) error {
	secrets := k.Secrets(state)
	secrets.KnowsAllUses = state.Observation.RecordStands() && state.Observation.Admitted.Damage == ""
	return secrets.Keep(ctx, state.Machines)
}
