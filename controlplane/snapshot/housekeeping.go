// Package snapshot takes etcd's snapshots, keeps their schedule and retention, and mirrors the bucket as EtcdSnapshots.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/store"
)

// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdpolicies,verbs=get;list;watch
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdsnapshots,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdsnapshots/status,verbs=patch

// syncEvery is the longest time between two looks at a cluster's catalogue, and syncTimeout bounds one look.
const syncEvery, syncTimeout = time.Hour, time.Minute

// Setup adds the controller that takes snapshots, and the one that keeps their schedule and catalogue.
func Setup(mgr ctrl.Manager, runner etcdjob.Runner) error {
	ofCluster := func(_ context.Context, object client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: etcdjob.ClusterOf(object)}}
	}
	return errors.Join(
		etcdjob.Run(mgr, &v1alpha1.EtcdSnapshot{}, taker{runner}),
		ctrl.NewControllerManagedBy(mgr).Named("etcdcatalogue").
			For(&clusterv1.Cluster{}, wake.OnChange(func(a, b *clusterv1.Cluster) bool {
				return a.Generation != b.Generation || !maps.Equal(a.Labels, b.Labels) ||
					!equality.Semantic.DeepEqual(a.Status.Initialization, b.Status.Initialization)
			})).
			Watches(&v1alpha1.EtcdPolicy{}, handler.EnqueueRequestsFromMapFunc(wake.All(runner.Cached, &clusterv1.ClusterList{}))).
			Watches(&corev1.Namespace{}, wake.Relabelled(runner.Cached, &clusterv1.ClusterList{})).
			Watches(&v1alpha1.EtcdSnapshot{}, handler.EnqueueRequestsFromMapFunc(ofCluster), wake.OnChange(Finished)).
			WithOptions(controller.Options{MaxConcurrentReconciles: 10}).Complete(housekeeper{runner}),
	)
}

// Finished reports whether an update is the end of a snapshot.
func Finished(before, after *v1alpha1.EtcdSnapshot) bool {
	return !before.Status.FinishedAt.Equal(&after.Status.FinishedAt)
}

// housekeeper keeps one cluster's schedule and retention, and an EtcdSnapshot for each snapshot in the bucket.
type housekeeper struct{ etcdjob.Runner }

func (h housekeeper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	cluster, kcp, err := h.ControlPlaneOf(ctx, h.Cached, request.NamespacedName)
	var wanted policy.Etcd
	if err == nil && cluster.DeletionTimestamp.IsZero() {
		if wanted, err = fleet.EtcdPolicyOf(ctx, h.Cached, cluster); err != nil {
			return ctrl.Result{}, err
		}
	}
	if wanted.Every <= 0 {
		metrics.ForgetSnapshots(request.NamespacedName)
	}
	if wanted.Snapshots == nil {
		return ctrl.Result{}, nil
	}
	objects, err := h.objectsOf(ctx, cluster)
	if err != nil {
		return ctrl.Result{}, err
	}
	if wanted.Every > 0 {
		metrics.NoteSnapshots(request.NamespacedName, cmp.Or(objects.lastGood, cluster.CreationTimestamp.Time))
	}
	if annotations.IsPaused(cluster, kcp) {
		return ctrl.Result{RequeueAfter: time.Minute}, nil
	}

	// A store that fails is no reason to skip a snapshot, whose own failure is what people get to see.
	after, err := h.schedule(ctx, cluster, wanted.Every, objects.snapshots)
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for _, failure := range plan.OldFailures(objects.snapshots) {
		err = errors.Join(err, client.IgnoreNotFound(h.Cached.Delete(ctx, objects.named[failure.Name])))
	}
	if err := errors.Join(err, h.sync(ctx, cluster, objects)); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot keep a cluster's catalogue of snapshots")
		after = min(after, time.Minute)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// listing is one cluster's EtcdSnapshots, as objects and as the planner sees them.
type listing struct {
	named     map[string]*v1alpha1.EtcdSnapshot
	snapshots []plan.Snapshot
	lastGood  time.Time
}

func (h housekeeper) objectsOf(ctx context.Context, cluster *clusterv1.Cluster) (listing, error) {
	var list v1alpha1.EtcdSnapshotList
	err := h.Cached.List(ctx, &list, client.InNamespace(cluster.Namespace))
	found := listing{named: map[string]*v1alpha1.EtcdSnapshot{}}
	for _, object := range list.Items {
		if object.Spec.ClusterName != cluster.Name {
			continue
		}
		found.named[object.Name] = &object
		found.snapshots = append(found.snapshots, observe.Snapshot(&object))
		if object.Status.Phase == v1alpha1.SnapshotReady && object.Status.TakenAt.After(found.lastGood) {
			found.lastGood = object.Status.TakenAt.Time
		}
	}
	return found, err
}

// schedule asks for a snapshot if one is due, and returns how soon to look again.
func (h housekeeper) schedule(ctx context.Context, cluster *clusterv1.Cluster, every time.Duration, had []plan.Snapshot) (
	time.Duration, error) {
	if every <= 0 || !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) {
		return syncEvery, nil
	}
	now := time.Now()
	if due := plan.NextSnapshot(client.ObjectKeyFromObject(cluster).String(), every, had, now); due.After(now) {
		return min(syncEvery, due.Sub(now)), nil
	}
	return time.Minute, Request(ctx, h.Cached, cluster, "", now)
}

// Request asks for a snapshot. Its name changes only every few seconds, so a stale cache asks for no second one.
func Request(ctx context.Context, writer client.Writer, cluster *clusterv1.Cluster, takenFor string, now time.Time) error {
	snapshot := newSnapshot(cluster, cluster.Name+now.UTC().Truncate(10*time.Second).Format("-20060102-150405"))
	if takenFor != "" {
		snapshot.Name += "-before"
		metav1.SetMetaDataAnnotation(&snapshot.ObjectMeta, v1alpha1.TakenForAnnotation, takenFor)
	}
	return client.IgnoreAlreadyExists(writer.Create(ctx, snapshot))
}

// newSnapshot has the Cluster as its owner, so that the object goes with the Cluster. The data stays.
func newSnapshot(cluster *clusterv1.Cluster, name string) *v1alpha1.EtcdSnapshot {
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster.Name, UID: cluster.UID}
	return &v1alpha1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{owner}},
		Spec:       v1alpha1.EtcdSnapshotSpec{ClusterName: cluster.Name},
	}
}

// sync applies retention, and brings the objects in line with the bucket.
func (h housekeeper) sync(ctx context.Context, cluster *clusterv1.Cluster, objects listing) error {
	catalogue, err := store.Open(ctx, h.Live, cluster)
	if err != nil {
		return err
	}
	names, err := catalogue.Names(ctx)
	if err != nil {
		return err
	}
	expired, err := h.expired(ctx, cluster, catalogue, names)
	for _, name := range expired {
		if err := catalogue.Delete(ctx, name); err != nil {
			return err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.Contains(expired, name) || len(validation.IsDNS1123Subdomain(name)) > 0
	})
	remove := func(object *v1alpha1.EtcdSnapshot) error {
		return client.IgnoreNotFound(h.Cached.Delete(ctx, object, client.Preconditions{UID: &object.UID}))
	}
	gone, unlisted := plan.CompareWithBucket(objects.snapshots, names)
	for _, name := range gone {
		err = errors.Join(err, remove(objects.named[name]))
	}
	for _, name := range unlisted {
		switch _, unreadable := catalogue.Manifest(ctx, name); {
		case unreadable != nil:
			err = errors.Join(err, fmt.Errorf("snapshot %s: %w", name, unreadable))
		case objects.named[name] != nil:
			// Its object failed while the bucket was out of reach, as just after a move. The next pass makes another.
			err = errors.Join(err, remove(objects.named[name]))
		default:
			imported := newSnapshot(cluster, name)
			metav1.SetMetaDataAnnotation(&imported.ObjectMeta, v1alpha1.OriginAnnotation, "bucket")
			err = errors.Join(err, client.IgnoreAlreadyExists(h.Cached.Create(ctx, imported)))
		}
	}
	return err
}

// expired goes by the bucket alone, since a tenant may write an object's status. It leaves alone a snapshot whose manifest
// it cannot read, such as one in a later format.
func (h housekeeper) expired(ctx context.Context, cluster *clusterv1.Cluster, bucket *store.Catalogue, names []string) ([]string, error) {
	keep := bucket.Policy.Snapshots.Keep
	if keep == (v1alpha1.Keep{}) || len(names) <= int(keep.Last) {
		return nil, nil
	}
	var good []plan.Snapshot
	for _, name := range names {
		if manifest, err := bucket.Manifest(ctx, name); err == nil {
			good = append(good, plan.Snapshot{Name: name, Taken: manifest.TakenAt, TakenFor: manifest.TakenFor})
		}
	}
	// Last, and past the cache. A restore that is asked for after this finds its snapshot gone before it destroys anything.
	var restores v1alpha1.EtcdRestoreList
	if err := h.Live.List(ctx, &restores, client.InNamespace(cluster.Namespace)); err != nil {
		return nil, fmt.Errorf("listing EtcdRestores: %w", err)
	}
	var inUse []string
	for _, restore := range restores.Items {
		if restore.Spec.ClusterName == cluster.Name && plan.NeedsSnapshot(restore.Status.Phase) {
			inUse = append(inUse, restore.Spec.Snapshot)
		}
	}
	return plan.ExpiredSnapshots(good, keep, inUse), nil
}
