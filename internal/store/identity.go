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

// standing says how a Cluster stands to a catalogue.
type standing int

const (
	// guessed goes by the keys alone, which an earlier cluster may have had too.
	guessed standing = iota
	// borrowed is a catalogue that a Cluster which has yet to run is being restored from.
	borrowed
	// owned is the only standing in which snapshots are taken and expired.
	owned
)

// ID is the identity of the cluster whose snapshots the catalogue has.
func (c *Catalogue) ID() string { return c.id }

// IsOwned reports whether the Cluster has that identity on record as its own.
func (c *Catalogue) IsOwned() bool { return c.standing == owned }

// parent has a directory for each cluster that has had this namespace and name. The namespace keeps tenants apart.
func (c *Catalogue) parent() string {
	return strings.TrimPrefix(path.Join(c.Policy.Snapshots.Store.Prefix, c.cluster.Namespace, c.cluster.Name), "/") + "/"
}

// Of returns the catalogue of one of the clusters that have had this namespace and name.
func (c *Catalogue) Of(id string) *Catalogue {
	other := *c
	other.id, other.dir = id, c.parent()+id+"/"
	if id != c.id {
		other.standing, other.origin = guessed, plan.LifeOrigin{}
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
		c.id, c.standing, c.origin = pinned.id, owned, pinned.origin
		return c.Of(c.id), nil
	case pinned.origin.ID != "":
		c.id, c.standing = pinned.origin.ID, borrowed
		return c.Of(c.id), nil
	}
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	return c.Of(cmp.Or(lives.Guess(c.hasRun()).ID, c.newID(lives))), nil
}

// AwaitsClaim reports whether the cluster has all its keys, but no catalogue of its own.
func (c *Catalogue) AwaitsClaim() bool { return !c.IsOwned() && c.HasAuthorities() }

// newID is the digest where that is free. A manager that is rolled back to format 1 writes there, whatever is pinned.
func (c *Catalogue) newID(lives plan.Lives) string {
	digest := c.keys.digest()
	// An owner may give a new cluster the authorities of an earlier one, and a restore always does.
	if c.isGivenUp(digest) || lives.Find(digest).ID != "" || c.standing == borrowed {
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

// Claim pins and returns the catalogue that a running cluster owns from now on.
func (c *Catalogue) Claim(ctx context.Context, live client.Client, cluster Running) (*Catalogue, error) {
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	var life plan.Life
	if c.standing == borrowed {
		life.Origin = plan.LifeOrigin{ID: c.id, Until: lives.Find(c.id).Taken}
		// Until the new life has a snapshot, only its origin keeps the next Cluster of this name from starting empty.
		err = c.MarkDeleted(ctx, false)
	} else {
		life, err = c.continuedBy(ctx, lives, cluster)
	}
	if err != nil {
		return nil, err
	}
	own := c.Of(cmp.Or(life.ID, c.newID(lives)))
	own.standing, own.origin = owned, life.Origin
	if err := own.Pin(ctx, live); err != nil {
		return nil, err
	}
	return own, nil
}

func (c *Catalogue) continuedBy(ctx context.Context, lives plan.Lives, cluster Running) (plan.Life, error) {
	var withItsData plan.Lives
	for _, life := range lives {
		found, err := c.Of(life.ID).hasSnapshotOf(ctx, cluster.ClusterID)
		if err != nil {
			return plan.Life{}, err
		}
		if found && !life.GivenUp {
			withItsData = append(withItsData, life)
		}
	}
	return withItsData.ContinuedAt(cluster.EtcdRevision), nil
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
