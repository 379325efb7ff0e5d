package upkeep

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/filetemplate"
)

// matchUpstream leaves each Machine's KubeadmConfig and InfraMachine as Cluster API's own controller would want to find
// them after a swap, where Keelson knows better than they show.
func (k Keeper) matchUpstream(ctx context.Context, state *observe.State) (err error) {
	for _, m := range state.Machines {
		if !m.DeletionTimestamp.IsZero() {
			continue
		}
		if m.Config != nil && m.Bootstrapped() {
			err = errors.Join(err, filetemplate.Unpin(ctx, k.Live, m.Config))
		}
		if state.History.ClonedFromTwin(state.Cluster, m, state.Spec) {
			if failure := k.Client.Patch(ctx, m.AsIfClonedFrom(state.Spec).Infra, client.MergeFrom(m.Infra), client.FieldOwner("keelson")); failure != nil {
				err = errors.Join(err, fmt.Errorf("naming the identical template on the InfraMachine of Machine %s: %w", m.Name, failure))
			}
		}
	}
	return err
}
