package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/keelson/keelson/internal/plan"
)

// readsAtOnce is how many manifests of one cluster are read at a time.
const readsAtOnce = 8

// Entry is one snapshot of a listing.
type Entry struct {
	Name string
	// Written is when the manifest was stored, by the store's clock.
	Written time.Time
	// Manifest is nil until it has been read. It stays so if Damage says why it is of no use.
	Manifest *Manifest
	Damage   error
}

// List returns the cluster's snapshots, the last written first. It reads no manifest.
func (c *Catalogue) List(ctx context.Context) (entries []Entry, _ error) {
	for object := range c.client.ListObjectsIter(ctx, c.bucket(), minio.ListObjectsOptions{Prefix: c.dir}) {
		if object.Err != nil {
			return nil, fmt.Errorf("listing bucket %s: %w", c.bucket(), object.Err)
		}
		name, isManifest := strings.CutSuffix(strings.TrimPrefix(object.Key, c.dir), manifestSuffix)
		if isManifest && !strings.Contains(name, "/") {
			entries = append(entries, Entry{Name: name, Written: object.LastModified})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(b.Written.Compare(a.Written), cmp.Compare(b.Name, a.Name)) })
	// A list that was cut short by its context ends with no error.
	return entries, ctx.Err()
}

// ReadManifests fills in the entries that have not been read, in order. What it has read when it fails stays.
func (c *Catalogue) ReadManifests(ctx context.Context, entries []Entry) error {
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for i := range entries {
		if entry := &entries[i]; entry.Manifest == nil && entry.Damage == nil && ctx.Err() == nil {
			reads.Go(func() error { return c.readManifest(ctx, entry) })
		}
	}
	return cmp.Or(reads.Wait(), ctx.Err())
}

func (c *Catalogue) readManifest(ctx context.Context, entry *Entry) error {
	manifest, err := c.Manifest(ctx, entry.Name)
	switch _, damaged := errors.AsType[damage](err); {
	case damaged:
		entry.Damage = err
	case err == nil:
		entry.Manifest = &manifest
	case !errors.Is(err, ErrNoSnapshot):
		return fmt.Errorf("snapshot %s: %w", entry.Name, err)
	}
	return nil
}

// Newest names the newest snapshot that can be read and is not set aside, or returns ErrNoSnapshot.
// If the store fails to deliver a manifest, so does Newest, since an older snapshot would lose more than need be.
func (c *Catalogue) Newest(ctx context.Context) (name string, err error) {
	entries, err := c.List(ctx)
	if err != nil {
		return "", err
	}
	var newest time.Time
	for batch := range slices.Chunk(entries, readsAtOnce) {
		// Whatever was written before this could be newer only by being dated ahead.
		if name != "" && plan.DatedAhead(newest, batch[0].Written, time.Now()) {
			break
		}
		if err := c.ReadManifests(ctx, batch); err != nil {
			return "", err
		}
		for _, entry := range batch {
			if m := entry.Manifest; m != nil && m.TakenAt.After(newest) && !plan.DatedAhead(m.TakenAt, entry.Written, time.Now()) {
				name, newest = entry.Name, m.TakenAt
			}
		}
	}
	if name == "" {
		return "", ErrNoSnapshot
	}
	return name, nil
}
