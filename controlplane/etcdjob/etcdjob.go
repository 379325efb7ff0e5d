// Package etcdjob has what the controllers of EtcdSnapshot and EtcdRestore share. Each object of those kinds asks for one slow job.
package etcdjob

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/observe"
)

// Timeout bounds one snapshot, or one check of a snapshot.
const Timeout = time.Hour

// ErrOtherShard is the answer about a cluster that another manager serves.
var ErrOtherShard = errors.New("another shard serves this cluster")

// Runner reads what a job needs.
type Runner struct {
	// Observer must have an etcd Pool of its own, since the control plane's loop closes the connections of its Pool.
	*observe.Observer
	WatchFilter string
}

// ClusterOf maps an EtcdSnapshot or an EtcdRestore to its Cluster.
func ClusterOf(job client.Object) client.ObjectKey {
	key := client.ObjectKey{Namespace: job.GetNamespace()}
	switch job := job.(type) {
	case *v1alpha1.EtcdSnapshot:
		key.Name = job.Spec.ClusterName
	case *v1alpha1.EtcdRestore:
		key.Name = job.Spec.ClusterName
	}
	return key
}

// MarkOrigin lets observe.IsOriginal tell a job from its copies.
func (r Runner) MarkOrigin(ctx context.Context, job client.Object, meta *metav1.ObjectMeta) error {
	if metav1.HasAnnotation(*meta, v1alpha1.OriginAnnotation) {
		return nil
	}
	patch := client.MergeFromWithOptions(job.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	metav1.SetMetaDataAnnotation(meta, v1alpha1.OriginAnnotation, string(meta.UID))
	return r.Cached.Patch(ctx, job, patch)
}

// ControlPlaneOf returns a Cluster and its control plane, which must have an etcd of its own.
func (r Runner) ControlPlaneOf(ctx context.Context, reader client.Reader, key client.ObjectKey) (
	*clusterv1.Cluster, *controlplanev1.KubeadmControlPlane, error) {
	cluster, kcp := &clusterv1.Cluster{}, &controlplanev1.KubeadmControlPlane{}
	if err := reader.Get(ctx, key, cluster); err != nil {
		return nil, nil, fmt.Errorf("spec.clusterName: %w", err)
	}
	if r.WatchFilter != "" && !labels.HasWatchLabel(cluster, r.WatchFilter) {
		return nil, nil, ErrOtherShard
	}
	owned := wake.ControlPlaneOf(ctx, cluster)
	if len(owned) == 0 {
		return nil, nil, fmt.Errorf("spec.clusterName: Cluster %s has no KubeadmControlPlane", cluster.Name)
	}
	if err := reader.Get(ctx, owned[0].NamespacedName, kcp); err != nil {
		return nil, nil, fmt.Errorf("the control plane of Cluster %s: %w", cluster.Name, err)
	}
	if kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.IsDefined() {
		return nil, nil, fmt.Errorf("the etcd of Cluster %s is external, and so left to its owner", cluster.Name)
	}
	return cluster, kcp, nil
}

// Message makes an error fit for a status.
func Message(err error) string {
	return limit.Message(strings.ReplaceAll(err.Error(), "\n", "; "))
}
