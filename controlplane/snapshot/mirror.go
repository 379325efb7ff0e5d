package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/store"
)

const (
	// fromBucket is the origin of an object that was made for a stored snapshot.
	fromBucket = "bucket"
	// mirrorTime is how long one look goes on importing, before it checks on the Cluster and the bucket again.
	mirrorTime = time.Minute
)

// mirror brings one cluster's EtcdSnapshots in line with the bucket.
type mirror struct {
	writer  client.Client
	cluster *clusterv1.Cluster
	objects
}

// follow goes in the order of the entries, and returns the first failure.
func (m mirror) follow(ctx context.Context, all []store.Entry) (failure error) {
	// A name stands for the first entry that has it, as in a restore.
	stored := sets.New[string]()
	var entries []store.Entry
	for _, entry := range all {
		if !stored.Has(entry.Name) {
			stored.Insert(entry.Name)
			entries = append(entries, entry)
		}
	}
	for _, name := range plan.GoneFromBucket(m.snapshots, stored.UnsortedList()) {
		failure = cmp.Or(failure, remove(ctx, m.writer, m.named[name]))
	}
	until := time.Now().Add(mirrorTime)
	for _, entry := range entries {
		if time.Now().After(until) {
			return cmp.Or(failure, store.ErrUnfinished)
		}
		// Each of these means that the cache is behind, and its catching up brings another look.
		if err := m.show(ctx, entry); !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
			failure = cmp.Or(failure, client.IgnoreNotFound(err))
		}
	}
	return failure
}

// show gives a stored snapshot an object, and that object the status which the bucket bears out.
func (m mirror) show(ctx context.Context, entry store.Entry) error {
	if entry.Manifest == nil || len(validation.IsDNS1123Subdomain(entry.Name)) > 0 {
		return nil
	}
	object := m.named[entry.Name]
	if object == nil {
		object = newSnapshot(m.cluster, entry.Name)
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, v1alpha1.OriginAnnotation, fromBucket)
		if err := m.writer.Create(ctx, object); err != nil {
			return err
		}
	}
	status, was := m.statusOf(entry, object), object.Status
	beingTaken := was.FinishedAt.IsZero() && object.Annotations[v1alpha1.OriginAnnotation] != fromBucket
	if beingTaken || was.Phase == status.Phase && was.TakenAt.Unix() == status.TakenAt.Unix() {
		return nil
	}
	shown := object.DeepCopy()
	shown.Status = status
	return m.writer.Status().Patch(ctx, shown, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
}

func (m mirror) statusOf(entry store.Entry, object *v1alpha1.EtcdSnapshot) v1alpha1.EtcdSnapshotStatus {
	status := readyStatus(entry.Database, *entry.Manifest, entry.Manifest.TakenAt)
	if entry.IsGood(time.Now()) {
		return status
	}
	status.Phase = v1alpha1.SnapshotSetAside
	status.Message = fmt.Sprintf("It is dated ahead of the manager's clock, or of the store's, which received it at %s: check both clocks. "+
		"It does not count as a good snapshot, and stays until you delete it from the bucket", entry.Written.UTC().Format(time.RFC3339))
	// The schedule goes by this time, so one that this manager has just taken keeps its own.
	status.FinishedAt = metav1.NewTime(cmp.Or(entry.Written, time.Now()))
	if observe.IsOriginal(object) && object.Status.FinishedAt.Time.Before(time.Now()) {
		status.FinishedAt = object.Status.FinishedAt
	}
	return status
}
