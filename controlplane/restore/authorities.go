package restore

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/store"
)

// bringBackAuthorities gives a Cluster the identity and the missing Secrets of a snapshot, or of the newest if none is named.
// That is all that a new management cluster lacks.
func (c checker) bringBackAuthorities(ctx context.Context, cluster *clusterv1.Cluster, snapshot string) error {
	return store.BringBack(ctx, c.Live, cluster, snapshot)
}
