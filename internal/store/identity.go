package store

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

const startEmpty = v1alpha1.StartEmptyAnnotation

// ID is the identity of the cluster whose snapshots the catalogue has.
func (c *Catalogue) ID() string { return c.id }

// Pinned reports whether the Cluster has that identity on record.
func (c *Catalogue) Pinned() bool { return c.pinned }

// parent has a directory for each cluster that has had this namespace and name. The namespace keeps tenants apart.
func (c *Catalogue) parent() string {
	return strings.TrimPrefix(path.Join(c.Policy.Snapshots.Store.Prefix, c.cluster.Namespace, c.cluster.Name), "/") + "/"
}

// Of returns the catalogue of one of the clusters that have had this namespace and name.
func (c *Catalogue) Of(id string) *Catalogue {
	other := *c
	other.id, other.dir = id, c.parent()+id+"/"
	if id != c.id {
		other.pinned, other.origin = false, plan.LifeOrigin{}
	}
	return &other
}

func (c *Catalogue) isGivenUp(id string) bool {
	return id != "" && strings.TrimSpace(c.cluster.Annotations[startEmpty]) == id
}

func (c *Catalogue) hasRun() bool {
	return ptr.Deref(c.cluster.Status.Initialization.ControlPlaneInitialized, false)
}

// identify returns the cluster's own catalogue. It asks the store only if no identity is pinned.
func (c *Catalogue) identify(ctx context.Context, live client.Reader) (*Catalogue, error) {
	pinned, err := c.readPin(ctx, live)
	switch {
	case err != nil:
		return nil, err
	case pinned.id != "":
		c.id, c.pinned, c.origin = pinned.id, true, pinned.origin
		return c.Of(c.id), nil
	}
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	return c.Of(cmp.Or(lives.Guess(c.hasRun()).ID, c.newID(lives))), nil
}

// AwaitsClaim reports whether the catalogue was only guessed from the keys, which an earlier cluster may have had too.
func (c *Catalogue) AwaitsClaim() bool { return !c.pinned && c.HasAuthorities() }

// newID is the digest where that is free. A manager that is rolled back to format 1 writes there, whatever is pinned.
func (c *Catalogue) newID(lives plan.Lives) string {
	digest := c.keys.digest()
	// An owner may give a new cluster the authorities of an earlier one.
	if c.isGivenUp(digest) || lives.Find(digest).ID != "" {
		return shortHash(digest + string(c.cluster.UID))
	}
	return digest
}

// Running is what a cluster that answers says of itself.
type Running struct {
	// ClusterID is the UID of its kube-system namespace. A restore keeps that, and kubeadm init makes a new one.
	ClusterID    string
	EtcdRevision int64
}

// Claim pins and returns the catalogue of a running cluster.
func (c *Catalogue) Claim(ctx context.Context, live client.Client, cluster Running) (*Catalogue, error) {
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	var withItsData plan.Lives
	for _, life := range lives {
		found, err := c.Of(life.ID).hasSnapshotOf(ctx, cluster.ClusterID)
		if err != nil {
			return nil, err
		}
		if found && !life.GivenUp {
			withItsData = append(withItsData, life)
		}
	}
	life, isOwn := withItsData.ContinuedAt(cluster.EtcdRevision)
	if life.ID != "" && !isOwn {
		successor := plan.Life{ID: c.restoredID(), Origin: plan.LifeOrigin{ID: life.ID}}
		life = cmp.Or(lives.Find(successor.ID), successor)
	}
	own := c.Of(cmp.Or(life.ID, c.newID(lives)))
	own.origin = life.Origin
	if err := own.Pin(ctx, live); err != nil {
		return nil, err
	}
	return own, nil
}

// hasSnapshotOf looks beyond the newest, which may be of an empty cluster that a restore has since replaced.
func (c *Catalogue) hasSnapshotOf(ctx context.Context, clusterID string) (bool, error) {
	entries, err := c.List(ctx)
	if err != nil {
		return false, err
	}
	for next := range slices.Chunk(entries, readsAtOnce) {
		if err := c.ReadManifests(ctx, next); err != nil {
			return false, err
		}
		if slices.ContainsFunc(next, func(entry Entry) bool { return entry.Manifest != nil && entry.Manifest.ClusterID == clusterID }) {
			return true, nil
		}
	}
	return false, nil
}
