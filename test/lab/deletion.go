package lab

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

// AllowDeletion lets the Cluster be deleted even if it is held, and its control plane be deleted alone.
func (c *Cluster) AllowDeletion(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AllowDeletionAnnotation, c.Name)
	return c.home.Client.Patch(ctx, c.reference(), client.RawPatch(types.MergePatchType, patch))
}

// BeginDeletion deletes the Cluster, even if it is held or protected, and does not wait.
func (c *Cluster) BeginDeletion(ctx context.Context) error {
	err := c.home.Client.Delete(ctx, c.reference())
	if apierrors.IsForbidden(err) || apierrors.IsInternalError(err) {
		if err = c.AllowDeletion(ctx); err == nil {
			err = c.home.Client.Delete(ctx, c.reference())
		}
	}
	return client.IgnoreNotFound(err)
}

// DeleteClusters begins the deletion of every Cluster in a namespace, so that they go side by side.
func (m *Management) DeleteClusters(ctx context.Context, namespace string) error {
	var clusters clusterv1.ClusterList
	if err := m.Client.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return err
	}
	for _, cluster := range clusters.Items {
		if err := m.Cluster(namespace, cluster.Name).BeginDeletion(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) reference() *clusterv1.Cluster {
	return &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}
}
