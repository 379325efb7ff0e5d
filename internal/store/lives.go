package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/keelson/keelson/internal/plan"
)

// deletedMark names the snapshot that was the newest when its cluster was deleted. So it lapses if that cluster goes on.
// A restore adds, after a space, the identity under which the cluster has come back.
const deletedMark = "deleted"

// Lives returns every life of the Cluster's namespace and name.
func (c *Catalogue) Lives(ctx context.Context) (plan.Lives, error) {
	var ids []string
	for object := range c.client.ListObjectsIter(ctx, c.bucket(), minio.ListObjectsOptions{Prefix: c.parent()}) {
		if object.Err != nil {
			return nil, fmt.Errorf("listing bucket %s: %w", c.bucket(), object.Err)
		}
		if id, _, _ := strings.Cut(strings.TrimPrefix(object.Key, c.parent()), "/"); isIdentity(id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	lives := make(plan.Lives, len(ids))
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
	return slices.DeleteFunc(lives, func(life plan.Life) bool { return life.Snapshot == "" }), nil
}

// Life describes the catalogue's own cluster. Its Snapshot is empty if it has none.
func (c *Catalogue) Life(ctx context.Context) (plan.Life, error) {
	newest, err := c.newestManifest(ctx)
	life := plan.Life{
		ID: c.id, Snapshot: newest.Name, Taken: newest.TakenAt, EtcdRevision: newest.EtcdRevision, Origin: newest.Origin,
		FitsKeys: c.id == c.keys.digest() || len(c.otherSecrets(newest.Keys)) == 0, GivenUp: c.isGivenUp(c.id),
	}
	if err != nil || life.Snapshot == "" {
		return life, err
	}
	err = c.read(ctx, c.dir+deletedMark, func(mark io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(mark, maxManifestSize))
		if name, successor, _ := strings.Cut(string(text), " "); name == life.Snapshot {
			life.Deleted, life.RestoredAs = true, successor
		}
		return err
	})
	if errors.Is(err, ErrNoSnapshot) {
		return life, nil
	}
	return life, err
}

func (c *Catalogue) newestManifest(ctx context.Context) (Manifest, error) {
	switch name, err := c.newestWhere(ctx, anyTime); {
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
	if err != nil || life.Snapshot == "" || life.Deleted == deleted {
		return err
	}
	mark := "-"
	if deleted {
		mark = life.Snapshot
	}
	return c.writeMark(ctx, mark)
}

func (c *Catalogue) writeMark(ctx context.Context, mark string) error {
	return c.upload(ctx, c.dir+deletedMark, strings.NewReader(mark), int64(len(mark)))
}

// Predecessor returns the life that a new, empty cluster would take the place of. The zero value is none.
// One that is pinned counts even if it was deleted, since a restore has begun to bring it back.
func (c *Catalogue) Predecessor(ctx context.Context) (plan.Life, error) {
	lives, err := c.Lives(ctx)
	if pinned := cmp.Or(lives.Find(c.id), lives.Find(c.origin.ID)); c.pinned && pinned.ID != "" {
		return pinned, nil
	}
	return lives.Predecessor(), err
}
