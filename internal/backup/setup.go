package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/observe"
)

// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdsnapshots,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdrestores,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdsnapshots/status;etcdrestores/status,verbs=patch

// streams is how many snapshots are taken at once, and how many restores are checked.
const streams = 3

// Options configures Setup.
type Options struct {
	// Observer must have an etcd Pool of its own, since the control plane's loop closes the connections of its Pool.
	Observer    *observe.Observer
	WatchFilter string
	// Rehearse makes a dry run of the Machine that a restore would create.
	Rehearse func(context.Context, *observe.State, *v1alpha1.EtcdRestore) error
}

// Setup adds the controllers that take snapshots, keep their schedule and catalogue, and check restores.
func Setup(mgr ctrl.Manager, opts Options) error {
	s := service{Options: opts, client: opts.Observer.Cached, live: opts.Observer.Live}
	once, few := builder.WithPredicates(predicate.GenerationChangedPredicate{}), controller.Options{MaxConcurrentReconciles: streams}
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.EtcdSnapshot{}, once).WithOptions(few).Complete(taker{s}),
		ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.EtcdRestore{}, once).WithOptions(few).Complete(checker{s}),
		ctrl.NewControllerManagedBy(mgr).Named("etcdcatalogue").
			For(&clusterv1.Cluster{}, wake.OnChange(func(a, b *clusterv1.Cluster) bool {
				return a.Generation != b.Generation || !maps.Equal(a.Labels, b.Labels) || !equality.Semantic.DeepEqual(a.Status.Initialization, b.Status.Initialization)
			})).
			Watches(&v1alpha1.EtcdPolicy{}, handler.EnqueueRequestsFromMapFunc(wake.All(s.client, &clusterv1.ClusterList{}))).
			Watches(&corev1.Namespace{}, wake.Relabelled(s.client, &clusterv1.ClusterList{})).
			Watches(&v1alpha1.EtcdSnapshot{}, handler.EnqueueRequestsFromMapFunc(ClusterOf), wake.OnChange(SnapshotFinished)).
			WithOptions(controller.Options{MaxConcurrentReconciles: 10}).Complete(librarian{s}),
	)
}

// SnapshotFinished reports whether an update is the end of a snapshot.
func SnapshotFinished(before, after *v1alpha1.EtcdSnapshot) bool {
	return !before.Status.FinishedAt.Equal(&after.Status.FinishedAt)
}

// ClusterOf maps an EtcdSnapshot or an EtcdRestore to its Cluster.
func ClusterOf(_ context.Context, object client.Object) []ctrl.Request {
	key := client.ObjectKey{Namespace: object.GetNamespace()}
	switch object := object.(type) {
	case *v1alpha1.EtcdSnapshot:
		key.Name = object.Spec.ClusterName
	case *v1alpha1.EtcdRestore:
		key.Name = object.Spec.ClusterName
	}
	return []ctrl.Request{{NamespacedName: key}}
}

// service is what the three controllers share. Client reads from the cache.
type service struct {
	Options
	client, live client.Client
}

// markOrigin lets observe.IsOriginal tell a request from its copies.
func (s service) markOrigin(ctx context.Context, request client.Object, meta *metav1.ObjectMeta) error {
	if metav1.HasAnnotation(*meta, v1alpha1.OriginAnnotation) {
		return nil
	}
	patch := client.MergeFromWithOptions(request.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	metav1.SetMetaDataAnnotation(meta, v1alpha1.OriginAnnotation, string(meta.UID))
	return s.client.Patch(ctx, request, patch)
}

// errOtherShard is the answer about a cluster that another manager serves.
var errOtherShard = errors.New("another shard serves this cluster")

// controlPlaneOf returns a Cluster and its control plane, which must have an etcd of its own.
func (s service) controlPlaneOf(ctx context.Context, reader client.Reader, key client.ObjectKey) (*clusterv1.Cluster, *controlplanev1.KubeadmControlPlane, error) {
	cluster, kcp := &clusterv1.Cluster{}, &controlplanev1.KubeadmControlPlane{}
	if err := reader.Get(ctx, key, cluster); err != nil {
		return nil, nil, fmt.Errorf("spec.clusterName: %w", err)
	}
	if s.WatchFilter != "" && !labels.HasWatchLabel(cluster, s.WatchFilter) {
		return nil, nil, errOtherShard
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

// sentence makes an error fit for a status.
func sentence(err error) string {
	return limit.Message(strings.ReplaceAll(err.Error(), "\n", "; "))
}
