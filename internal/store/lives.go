package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// deletedMark names the snapshot that was the newest when its cluster was deleted. So it lapses if that cluster goes on,
// as when what was deleted was only a copy, restored elsewhere for a drill.
const deletedMark = "deleted"

// Life is one of the clusters that have had a namespace and name, and have left snapshots.
type Life struct {
	ID string
	// Newest has only a name if none of its manifests can be read.
	Newest Manifest
	// Deleted is true if its Cluster was deleted on purpose, and it has taken no snapshot since.
	Deleted bool
}

// Lives returns every life of the Cluster's namespace and name, the one with the newest snapshot first.
func (c *Catalogue) Lives(ctx context.Context) ([]Life, error) {
	var ids []string
	for object := range c.client.ListObjectsIter(ctx, c.bucket(), minio.ListObjectsOptions{Prefix: c.parent()}) {
		if object.Err != nil {
			return nil, fmt.Errorf("listing bucket %s: %w", c.bucket(), object.Err)
		}
		if id, _, _ := strings.Cut(strings.TrimPrefix(object.Key, c.parent()), "/"); isIdentity(id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	lives := make([]Life, len(ids))
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for i, id := range ids {
		reads.Go(func() (err error) {
			lives[i], err = c.Of(id).Life(ctx)
			return err
		})
	}
	// A list that was cut short by its context ends with no error, and must not pass for an empty one.
	if err := errors.Join(reads.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	slices.SortStableFunc(lives, func(a, b Life) int { return b.Newest.TakenAt.Compare(a.Newest.TakenAt) })
	return slices.DeleteFunc(lives, func(life Life) bool { return life.Newest.Name == "" }), nil
}

// Life describes the catalogue's own cluster. Its Newest is the zero value if it has no snapshot.
func (c *Catalogue) Life(ctx context.Context) (life Life, err error) {
	life.ID = c.id
	if life.Newest, err = c.newestManifest(ctx); err != nil || life.Newest.Name == "" {
		return life, err
	}
	err = c.read(ctx, c.dir+deletedMark, func(mark io.Reader) error {
		name, err := io.ReadAll(io.LimitReader(mark, maxManifestSize))
		life.Deleted = string(name) == life.Newest.Name
		return err
	})
	if errors.Is(err, ErrNoSnapshot) {
		return life, nil
	}
	return life, err
}

func (c *Catalogue) newestManifest(ctx context.Context) (Manifest, error) {
	switch name, err := c.Newest(ctx); {
	case err == nil:
		return c.Manifest(ctx, name)
	case !errors.Is(err, ErrNoSnapshot):
		return Manifest{}, err
	}
	// A snapshot that cannot be read, such as one in a later format, still shows that there was a cluster.
	entries, err := c.List(ctx)
	if err != nil || len(entries) == 0 {
		return Manifest{}, err
	}
	return Manifest{Name: entries[0].Name}, nil
}

// MarkDeleted notes whether the cluster was deleted on purpose. It removes no object, since a bucket may refuse that.
func (c *Catalogue) MarkDeleted(ctx context.Context, deleted bool) error {
	life, err := c.Life(ctx)
	if err != nil || life.Newest.Name == "" || life.Deleted == deleted {
		return err
	}
	mark := "-"
	if deleted {
		mark = life.Newest.Name
	}
	return c.upload(ctx, c.dir+deletedMark, strings.NewReader(mark), int64(len(mark)))
}

// Predecessor returns the life that a new, empty cluster would take the place of, unless its owner has let that life go.
// The zero value is none. One that is pinned counts even if it was deleted, since a restore has begun to bring it back.
func (c *Catalogue) Predecessor(ctx context.Context) (Life, error) {
	lives, err := c.Lives(ctx)
	if err != nil {
		return Life{}, err
	}
	if i := slices.IndexFunc(lives, func(life Life) bool { return c.pinned && life.ID == c.id }); i >= 0 {
		return lives[i], nil
	}
	i := slices.IndexFunc(lives, func(life Life) bool { return !life.Deleted })
	if i < 0 || c.isGivenUp(lives[i].ID) {
		return Life{}, nil
	}
	return lives[i], nil
}

// holding returns the catalogue that has a snapshot. Only a cluster with no identity yet may look beyond its own.
func (c *Catalogue) holding(ctx context.Context, name string) (*Catalogue, error) {
	if _, err := c.Manifest(ctx, name); c.pinned || !errors.Is(err, ErrNoSnapshot) {
		return c, err
	}
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	for _, life := range lives {
		if _, err := c.Of(life.ID).Manifest(ctx, name); !errors.Is(err, ErrNoSnapshot) {
			return c.Of(life.ID), err
		}
	}
	return nil, ErrNoSnapshot
}
