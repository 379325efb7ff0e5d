package snapshot

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Import makes the EtcdSnapshot for one that has just been put in the bucket, ahead of the next look there.
func Import(ctx context.Context, writer client.Writer, cluster *clusterv1.Cluster, name, takenFor string) error {
	imported := newSnapshot(cluster, name)
	imported.Annotations = map[string]string{v1alpha1.OriginAnnotation: "bucket", v1alpha1.TakenForAnnotation: takenFor}
	return client.IgnoreAlreadyExists(writer.Create(ctx, imported))
}
