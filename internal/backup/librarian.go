package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

const (
	// failuresKept is how many failed EtcdSnapshots a cluster keeps, for their messages.
	failuresKept = 3
	// syncEvery is the longest time between two looks at a cluster's catalogue, and syncTimeout bounds one look.
	syncEvery, syncTimeout = time.Hour, time.Minute
)

// librarian keeps one cluster's schedule and retention, and an EtcdSnapshot for each snapshot in the bucket.
type librarian struct{ service }

// Reconcile implements reconcile.Reconciler.
func (l librarian) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var policies v1alpha1.EtcdPolicyList
	if err := l.client.List(ctx, &policies); err != nil {
		return ctrl.Result{}, err
	}
	cluster, kcp, err := l.controlPlaneOf(ctx, l.client, request.NamespacedName)
	var wanted policy.Etcd
	if err == nil && cluster.DeletionTimestamp.IsZero() {
		subject, err := fleet.SubjectOf(ctx, l.client, cluster)
		if err != nil {
			return ctrl.Result{}, err
		}
		wanted = policy.EtcdFor(policies.Items, subject)
	}
	if wanted.Snapshots == nil {
		metrics.ForgetSnapshots(request.NamespacedName)
		return ctrl.Result{}, nil
	}

	var list v1alpha1.EtcdSnapshotList
	if err := l.client.List(ctx, &list, client.InNamespace(cluster.Namespace)); err != nil {
		return ctrl.Result{}, err
	}
	objects := slices.DeleteFunc(list.Items, func(s v1alpha1.EtcdSnapshot) bool { return s.Spec.ClusterName != cluster.Name })
	snapshots, lastGood := make([]plan.Snapshot, len(objects)), time.Time{}
	for i := range objects {
		if snapshots[i] = observe.Snapshot(&objects[i]); snapshots[i].Phase == v1alpha1.SnapshotReady && snapshots[i].Taken.After(lastGood) {
			lastGood = snapshots[i].Taken
		}
	}
	if wanted.Every > 0 {
		metrics.NoteSnapshots(request.NamespacedName, cmp.Or(lastGood, cluster.CreationTimestamp.Time))
	} else {
		metrics.ForgetSnapshots(request.NamespacedName)
	}
	if annotations.IsPaused(cluster, kcp) {
		return ctrl.Result{RequeueAfter: time.Minute}, nil
	}

	// A store that fails is no reason to skip a snapshot, whose own failure is what people get to see.
	after, now := syncEvery, time.Now()
	if wanted.Every > 0 && ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) {
		due := plan.NextSnapshot(request.String(), wanted.Every, snapshots, now)
		if after = min(after, due.Sub(now)); after <= 0 {
			after, err = time.Minute, Request(ctx, l.client, cluster, "", now)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if err := errors.Join(err, l.forgetFailures(ctx, objects), l.sync(ctx, cluster, objects)); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot keep a cluster's catalogue of snapshots")
		after = min(after, time.Minute)
	}
	return ctrl.Result{RequeueAfter: after}, nil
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
	return &v1alpha1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cluster.Namespace, Name: name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster.Name, UID: cluster.UID}},
		},
		Spec: v1alpha1.EtcdSnapshotSpec{ClusterName: cluster.Name},
	}
}

func (l librarian) forgetFailures(ctx context.Context, objects []v1alpha1.EtcdSnapshot) (err error) {
	failed := slices.DeleteFunc(slices.Clone(objects), func(s v1alpha1.EtcdSnapshot) bool { return s.Status.Phase != v1alpha1.SnapshotFailed })
	slices.SortFunc(failed, func(a, b v1alpha1.EtcdSnapshot) int { return b.Status.FinishedAt.Compare(a.Status.FinishedAt.Time) })
	for i := failuresKept; i < len(failed); i++ {
		err = errors.Join(err, client.IgnoreNotFound(l.client.Delete(ctx, &failed[i])))
	}
	return err
}

// sync applies retention, and brings the objects in line with the bucket. Retention goes by the bucket alone, since a
// tenant may write an object's status. The objects were read before the bucket is, so a Ready one that it lacks is gone.
func (l librarian) sync(ctx context.Context, cluster *clusterv1.Cluster, objects []v1alpha1.EtcdSnapshot) error {
	catalogue, err := OpenCatalogue(ctx, l.live, cluster)
	if err != nil {
		return err
	}
	names, err := catalogue.Names(ctx)
	if err != nil {
		return err
	}
	expired, err := l.expired(ctx, cluster, catalogue, names)
	for _, name := range expired {
		if err := catalogue.Delete(ctx, name); err != nil {
			return err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(expired, name) })

	for i := range objects {
		if object := &objects[i]; object.Status.Phase == v1alpha1.SnapshotReady && !slices.Contains(names, object.Name) {
			err = errors.Join(err, client.IgnoreNotFound(l.client.Delete(ctx, object, client.Preconditions{UID: &object.UID})))
		}
	}
	for _, name := range names {
		i := slices.IndexFunc(objects, func(s v1alpha1.EtcdSnapshot) bool { return s.Name == name })
		if len(validation.IsDNS1123Subdomain(name)) > 0 || (i >= 0 && objects[i].Status.Phase != v1alpha1.SnapshotFailed) {
			continue
		}
		switch _, unreadable := catalogue.Manifest(ctx, name); {
		case unreadable != nil:
			err = errors.Join(err, fmt.Errorf("snapshot %s: %w", name, unreadable))
		case i >= 0:
			// Its object failed while the bucket was out of reach, as just after a move. The next pass makes another.
			err = errors.Join(err, client.IgnoreNotFound(l.client.Delete(ctx, &objects[i], client.Preconditions{UID: &objects[i].UID})))
		default:
			imported := newSnapshot(cluster, name)
			metav1.SetMetaDataAnnotation(&imported.ObjectMeta, v1alpha1.OriginAnnotation, "bucket")
			err = errors.Join(err, client.IgnoreAlreadyExists(l.client.Create(ctx, imported)))
		}
	}
	return err
}

// expired leaves alone a snapshot whose manifest it cannot read, such as one in a later format.
func (l librarian) expired(ctx context.Context, cluster *clusterv1.Cluster, catalogue *Catalogue, names []string) ([]string, error) {
	keep := catalogue.Policy.Snapshots.Keep
	if keep == (v1alpha1.Keep{}) || len(names) <= int(keep.Last) {
		return nil, nil
	}
	var good []plan.Snapshot
	for _, name := range names {
		if manifest, err := catalogue.Manifest(ctx, name); err == nil {
			good = append(good, plan.Snapshot{Name: name, Taken: manifest.TakenAt, TakenFor: manifest.TakenFor})
		}
	}
	// Last, and past the cache. A restore that is asked for after this finds its snapshot gone before it destroys anything.
	var restores v1alpha1.EtcdRestoreList
	if err := l.live.List(ctx, &restores, client.InNamespace(cluster.Namespace)); err != nil {
		return nil, fmt.Errorf("listing EtcdRestores: %w", err)
	}
	var inUse []string
	for _, restore := range restores.Items {
		// A restore that has failed will be tried again.
		if phase := restore.Status.Phase; restore.Spec.ClusterName == cluster.Name && (!phase.Final() || phase == v1alpha1.RestoreFailed) {
			inUse = append(inUse, restore.Spec.Snapshot)
		}
	}
	return plan.ExpiredSnapshots(good, keep, inUse), nil
}
