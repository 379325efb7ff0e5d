package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/store"
)

const (
	// looksAtOnce is how many clusters of one policy have their catalogue looked at, at a time.
	looksAtOnce = 10
	// lookTimeout bounds all that one look asks of the store.
	lookTimeout = 5 * time.Minute
	// pruneTimeout keeps a deletion that stalls from holding up the list.
	pruneTimeout = 30 * time.Second
	// pruneRetry is the pause after a store has refused to delete.
	pruneRetry = 10 * time.Minute
)

// housekeeper applies one cluster's retention, and keeps an EtcdSnapshot for each snapshot in the bucket.
type housekeeper struct {
	etcdjob.Runner
	looks turns
	// memories has a *memory for each cluster.
	memories sync.Map
}

// memory lets a look go on where the last one stopped. Losing it costs only time.
type memory struct {
	listing, ofOrigin store.Listing
	pruneAfter        time.Time
}

func newHousekeeper(runner etcdjob.Runner) *housekeeper {
	return &housekeeper{Runner: runner, looks: turns{atOnce: looksAtOnce}}
}

func (h *housekeeper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	subject, err := subjectOf(ctx, h.Runner, request.NamespacedName)
	switch {
	case err != nil:
		return ctrl.Result{}, err
	case subject.policy.Snapshots == nil:
		h.memories.Delete(request)
		return ctrl.Result{}, nil
	case subject.paused:
		return ctrl.Result{RequeueAfter: time.Minute}, nil
	}
	defer h.looks.await(ctx, subject.policy)()
	known, _ := h.memories.LoadOrStore(request, &memory{})
	after := lookEvery
	for _, err := range h.look(ctx, subject.cluster, known.(*memory)) {
		if errors.Is(err, store.ErrUnfinished) {
			after = time.Second
		} else if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot keep a cluster's catalogue of snapshots")
			after = min(after, time.Minute)
		}
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// look returns how each of its steps ended. Once the bucket is listed, each does what it can whatever became of the others.
func (h *housekeeper) look(ctx context.Context, cluster *clusterv1.Cluster, known *memory) []error {
	// The objects are read before the bucket, or a new snapshot would seem to be gone.
	objects, err := objectsOf(ctx, h.Runner, cluster)
	if err != nil {
		return []error{err}
	}
	bounded, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	catalogue, err := openCatalogue(bounded, h.Runner, cluster)
	if err != nil {
		return []error{err}
	}
	if err := catalogue.Refresh(bounded, &known.listing); err != nil {
		return []error{err}
	}
	reading := catalogue.ReadManifests(bounded, known.listing.Entries)
	pruning := h.prune(bounded, cluster, catalogue, known)
	inherited, err := catalogue.Inherited(bounded, &known.ofOrigin)
	if err != nil && !errors.Is(err, store.ErrUnfinished) {
		return []error{reading, pruning, err}
	}
	return []error{reading, pruning, err, mirror{h.Cached, cluster, objects}.follow(ctx, slices.Concat(known.listing.Entries, inherited))}
}

// prune goes by the bucket alone, since a tenant may write an object's status. It leaves alone a snapshot whose manifest
// it has not read. That is safe, since what has expired among some snapshots has also expired among more.
func (h *housekeeper) prune(ctx context.Context, cluster *clusterv1.Cluster, catalogue *store.Catalogue, known *memory) error {
	now := time.Now()
	retention := plan.Retention{Keep: catalogue.Policy.Snapshots.Keep, Now: now, Orphans: known.listing.Orphans}
	retention.ClusterOf = map[string]string{}
	for _, entry := range known.listing.Entries {
		if m := entry.Manifest; entry.IsGood(now) {
			retention.Good = append(retention.Good, plan.Snapshot{Name: entry.Name, Taken: m.TakenAt, TakenFor: m.TakenFor})
			retention.ClusterOf[entry.Name] = m.ClusterID
		}
	}
	if !catalogue.Pinned() || now.Before(known.pruneAfter) || len(retention.Expired()) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pruneTimeout)
	defer cancel()
	// Last, and past the cache. A restore that is asked for after this finds its snapshot gone before it destroys anything.
	var restores v1alpha1.EtcdRestoreList
	if err := h.Live.List(ctx, &restores, client.InNamespace(cluster.Namespace)); err != nil {
		return fmt.Errorf("listing EtcdRestores: %w", err)
	}
	for _, restore := range restores.Items {
		if restore.Spec.ClusterName == cluster.Name && plan.NeedsSnapshot(restore.Status.Phase) {
			retention.InUse = append(retention.InUse, restore.Spec.Snapshot)
		}
	}
	err := catalogue.Prune(ctx, &known.listing, retention.Expired())
	if err != nil && !errors.Is(err, store.ErrUnfinished) {
		known.pruneAfter = now.Add(pruneRetry)
	}
	return err
}
