package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch

// clusterOf returns the Cluster of a control plane, or nil if it has none yet.
func (w *controlPlaneWebhook) clusterOf(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (*clusterv1.Cluster, error) {
	name := kcp.Labels[clusterv1.ClusterNameLabel]
	if owners := ownerNames(kcp, "Cluster"); len(owners) > 0 {
		name = owners[0]
	}
	// Core sets the owner and the label only after the create. The cache goes first because a fleet's list is long,
	// but it may lag, or not cover this namespace.
	if name == "" {
		var err error
		if name, err = referringCluster(ctx, w.cache, kcp); name == "" {
			name, err = referringCluster(ctx, w.reader, kcp)
		}
		if err != nil {
			return nil, err
		}
	}
	return getCluster(ctx, w.reader, kcp.Namespace, name)
}

// referringCluster returns the name of the Cluster that points at a control plane, or "".
func referringCluster(ctx context.Context, reader client.Reader, kcp *controlplanev1.KubeadmControlPlane) (string, error) {
	clusters := &clusterv1.ClusterList{}
	if err := reader.List(ctx, clusters, client.InNamespace(kcp.Namespace)); err != nil {
		return "", fmt.Errorf("listing Clusters: %w", err)
	}
	for i := range clusters.Items {
		if cluster := &clusters.Items[i]; refersTo(cluster, kcp.Name) {
			return cluster.Name, nil
		}
	}
	return "", nil
}

func refersTo(cluster *clusterv1.Cluster, kcp string) bool {
	return hasKubeadmControlPlane(cluster) && cluster.Spec.ControlPlaneRef.Name == kcp
}

// belongsTo reports whether a Cluster refers to a control plane or owns it. Either can be so without the other: Cluster
// API sets the owner only later, and leaves it when the reference is changed.
func belongsTo(kcp metav1.Object, cluster *clusterv1.Cluster) bool {
	return refersTo(cluster, kcp.GetName()) || slices.Contains(ownerNames(kcp, "Cluster"), cluster.Name)
}

// metadataOf decodes only the metadata of an object in a request. One that the request lacks comes out empty.
func metadataOf(object runtime.RawExtension) (*metav1.PartialObjectMetadata, error) {
	metadata := &metav1.PartialObjectMetadata{}
	if len(object.Raw) == 0 {
		return metadata, nil
	}
	return metadata, json.Unmarshal(object.Raw, metadata)
}

// getCluster returns nil for a Cluster that does not exist.
func getCluster(ctx context.Context, reader client.Reader, namespace, name string) (*clusterv1.Cluster, error) {
	if name == "" {
		return nil, nil
	}
	cluster := &clusterv1.Cluster{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, cluster); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return cluster, nil
}

// ownerNames returns the names of an object's owners of one core Cluster API kind.
func ownerNames(object metav1.Object, kind string) []string {
	var names []string
	for _, owner := range object.GetOwnerReferences() {
		if schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == coreKind(kind) {
			names = append(names, owner.Name)
		}
	}
	return names
}

func coreKind(kind string) schema.GroupKind {
	return schema.GroupKind{Group: clusterv1.GroupVersion.Group, Kind: kind}
}

func hasKubeadmControlPlane(cluster *clusterv1.Cluster) bool {
	return cluster.Spec.ControlPlaneRef.GroupKind() == controlPlaneKind
}

func isPaused(cluster *clusterv1.Cluster) bool {
	return cluster != nil && ptr.Deref(cluster.Spec.Paused, false)
}
