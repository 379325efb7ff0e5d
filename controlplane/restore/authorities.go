package restore

import (
	"context"
	"errors"
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/store"
)

// bringBackAuthorities gives a Cluster the identity and the missing Secrets of a snapshot, or of the newest if none is named.
// That is all that a new management cluster lacks.
func (c checker) bringBackAuthorities(ctx context.Context, cluster *clusterv1.Cluster, snapshot string) error {
	catalogue, err := store.Open(ctx, c.Live, cluster)
	if err != nil || (catalogue.Pinned() && catalogue.HasAuthorities()) {
		return err
	}
	if snapshot == "" {
		// With nothing stored, a member that has survived may still be the source.
		if snapshot, err = catalogue.Newest(ctx); errors.Is(err, store.ErrNoSnapshot) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if catalogue, err = catalogue.Holding(ctx, snapshot); err == nil {
		err = catalogue.BringBack(ctx, c.Live, snapshot)
	}
	if err != nil {
		return fmt.Errorf("snapshot %s: %w", snapshot, err)
	}
	return nil
}
