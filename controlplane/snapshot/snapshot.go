// Package snapshot takes etcd's snapshots, keeps their schedule and retention, and mirrors the bucket as EtcdSnapshots.
package snapshot

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdsnapshots,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdsnapshots/status,verbs=patch

// lookEvery is the longest time between two looks at a cluster's schedule, or at its catalogue.
const lookEvery = time.Hour

// Setup adds the controllers that take snapshots, keep their schedule, and keep their catalogue.
func Setup(mgr ctrl.Manager, runner etcdjob.Runner) error {
	return errors.Join(
		etcdjob.Run(mgr, &v1alpha1.EtcdSnapshot{}, newTaker(runner)),
		perCluster(mgr, runner.Cached, 10).Named("etcdschedule").Complete(scheduler{runner}),
		perCluster(mgr, runner.Cached, etcdjob.Workers).Named("etcdcatalogue").Complete(newHousekeeper(runner)),
	)
}

// perCluster builds a controller of Clusters that wakes for whatever bears on their snapshots.
func perCluster(mgr ctrl.Manager, cached client.Reader, workers int) *builder.Builder {
	ofCluster := func(_ context.Context, object client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: etcdjob.ClusterOf(object)}}
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&clusterv1.Cluster{}, wake.OnChange(func(a, b *clusterv1.Cluster) bool {
			return a.Generation != b.Generation || !maps.Equal(a.Labels, b.Labels) ||
				!equality.Semantic.DeepEqual(a.Status.Initialization, b.Status.Initialization)
		})).
		Watches(&v1alpha1.EtcdPolicy{}, handler.EnqueueRequestsFromMapFunc(wake.All(cached, &clusterv1.ClusterList{}))).
		Watches(&corev1.Namespace{}, wake.Relabelled(cached, &clusterv1.ClusterList{})).
		Watches(&v1alpha1.EtcdSnapshot{}, handler.EnqueueRequestsFromMapFunc(ofCluster), wake.OnChange(Finished)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
}

// Finished reports whether an update is the end of a snapshot, or changes how it ended.
func Finished(before, after *v1alpha1.EtcdSnapshot) bool {
	was, is := before.Status, after.Status
	return !was.FinishedAt.Equal(&is.FinishedAt) || !is.FinishedAt.IsZero() && was.Phase != is.Phase
}

// subject is a Cluster and what its policies ask for. They ask for nothing if it is going, or is not this manager's to save.
type subject struct {
	cluster *clusterv1.Cluster
	policy  policy.Etcd
	paused  bool
}

func subjectOf(ctx context.Context, runner etcdjob.Runner, key client.ObjectKey) (found subject, err error) {
	cluster, kcp, notOurs := runner.ControlPlaneOf(ctx, runner.Cached, key)
	if notOurs == nil && cluster.DeletionTimestamp.IsZero() {
		found.cluster, found.paused = cluster, annotations.IsPaused(cluster, kcp)
		found.policy, err = fleet.EtcdPolicyOf(ctx, runner.Cached, cluster)
	}
	return found, err
}

// objects is one cluster's EtcdSnapshots, as the cache has them and as the planner sees them. Copy one before changing it.
type objects struct {
	named     map[string]*v1alpha1.EtcdSnapshot
	snapshots []plan.Snapshot
}

func objectsOf(ctx context.Context, runner etcdjob.Runner, cluster *clusterv1.Cluster) (objects, error) {
	list, err := runner.SnapshotsOf(ctx, cluster)
	found, now := objects{named: map[string]*v1alpha1.EtcdSnapshot{}}, time.Now()
	for i := range list {
		found.named[list[i].Name] = &list[i]
		found.snapshots = append(found.snapshots, observe.Snapshot(&list[i]).AsOf(now))
	}
	return found, err
}

// newSnapshot has the Cluster as its owner, so that the object goes with the Cluster. The data stays.
func newSnapshot(cluster *clusterv1.Cluster, name string) *v1alpha1.EtcdSnapshot {
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster.Name, UID: cluster.UID}
	return &v1alpha1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       v1alpha1.EtcdSnapshotSpec{ClusterName: cluster.Name},
	}
}

func remove(ctx context.Context, writer client.Writer, object *v1alpha1.EtcdSnapshot) error {
	return client.IgnoreNotFound(writer.Delete(ctx, object.DeepCopy(), client.Preconditions{UID: &object.UID}))
}

// turns bounds how many clusters of each policy do something at once. So memory does not grow with the fleet, and a store
// that stalls holds up only the clusters that use it.
type turns struct {
	atOnce int
	taken  sync.Map
}

// await returns when the turn has come or the context has ended. Call done in either case.
func (t *turns) await(ctx context.Context, of policy.Etcd) (done func()) {
	stored, _ := t.taken.LoadOrStore(of.SnapshotsBy, make(chan struct{}, t.atOnce))
	taken := stored.(chan struct{})
	select {
	case taken <- struct{}{}:
		return func() { <-taken }
	case <-ctx.Done():
		return func() {}
	}
}
