package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record"
)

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
func ownerNames(object metav1.Object, kind string) (names []string) {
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

func controlPlaneKey(cluster *clusterv1.Cluster) client.ObjectKey {
	return client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}
}

func clustersIn(ctx context.Context, reader client.Reader, namespace string) ([]clusterv1.Cluster, error) {
	var clusters clusterv1.ClusterList
	if err := reader.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing Clusters: %w", err)
	}
	return clusters.Items, nil
}

func (w *handlers) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	namespace := &corev1.Namespace{}
	if err := w.live.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	return namespace, nil
}

// policies reads past the cache, so that a policy counts from the moment that it is stored.
func (w *handlers) policies(ctx context.Context) ([]v1alpha1.RolloutPolicy, error) {
	var policies v1alpha1.RolloutPolicyList
	if err := w.live.List(ctx, &policies); err != nil {
		return nil, fmt.Errorf("listing RolloutPolicies: %w", err)
	}
	return policies.Items, nil
}

// veleroRestoreLabel is on every object that Velero restores.
const veleroRestoreLabel = "velero.io/restore-name"

// isCopy reports whether a new control plane has what a controller or a backup tool wrote, which a manifest has not.
// Its Cluster, and any override on that, may be restored only later. The planner judges it again once that is there.
func isCopy(kcp *controlPlane) bool {
	return slices.ContainsFunc(lastingRecord, func(key string) bool { return kcp.Annotations[key] != "" }) ||
		slices.Contains(kcp.Finalizers, controlplanev1.KubeadmControlPlaneFinalizer) ||
		metav1.HasLabel(kcp.ObjectMeta, veleroRestoreLabel)
}

// lastingRecord is the part of Keelson's record that a control plane has from its first pass on. The rest comes and goes.
var lastingRecord = []string{v1alpha1.OriginAnnotation, v1alpha1.AdmittedRevisionAnnotation}

// isEstablished reports whether Keelson has recorded this very object. A copy is not, until all its Machines are back.
func isEstablished(kcp metav1.Object) bool {
	return record.Read(kcp).Origin.UID == string(kcp.GetUID())
}
