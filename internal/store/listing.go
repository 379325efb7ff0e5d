package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/plan"
)

const (
	// readsAtOnce is how many requests about one cluster's snapshots run at a time.
	readsAtOnce = 8
	// batchTime is how long a batch of requests goes on starting new ones.
	batchTime = 15 * time.Second
)

// ErrUnfinished is the answer when the time for a batch is up. What is done stays done, so call again for the rest.
var ErrUnfinished = errors.New("the store is slow, and there is more to do")

// Listing is what a cluster's directory holds. Its subdirectories are no part of it.
type Listing struct {
	// Entries has the last written first.
	Entries []Entry
	// Orphans has, for each name that has data but no manifest, when that data was last written.
	Orphans map[string]time.Time
}

// Entry is one snapshot of a listing.
type Entry struct {
	Name string
	// Database is the name of its database in the bucket.
	Database string
	// Written is when the manifest was stored, by the store's clock.
	Written time.Time
	etag    string
	// Manifest is nil until it has been read. It stays so if Damage says why it is of no use.
	Manifest *Manifest
	Damage   error
}

// IsGood reports whether the snapshot's manifest has been read, and gives no reason to set it aside.
func (e Entry) IsGood(now time.Time) bool {
	return e.Manifest != nil && !plan.DatedAhead(e.Manifest.TakenAt, e.Written, now)
}

// List returns the cluster's snapshots, the last written first. It reads no manifest.
func (c *Catalogue) List(ctx context.Context) ([]Entry, error) {
	listing, err := c.list(ctx)
	return listing.Entries, err
}

// Refresh brings a listing up to date, and keeps what it has read of the manifests that are unchanged.
func (c *Catalogue) Refresh(ctx context.Context, listing *Listing) error {
	fresh, err := c.list(ctx)
	if err != nil {
		return err
	}
	known := map[string]Entry{}
	for _, entry := range listing.Entries {
		known[entry.Database] = entry
	}
	for i, entry := range fresh.Entries {
		if earlier, ok := known[entry.Database]; ok && earlier.etag == entry.etag && earlier.Written.Equal(entry.Written) {
			fresh.Entries[i] = earlier
		}
	}
	*listing = fresh
	return nil
}

func (c *Catalogue) list(ctx context.Context) (Listing, error) {
	listing := Listing{Orphans: map[string]time.Time{}}
	for object := range c.client.ListObjectsIter(ctx, c.bucket(), minio.ListObjectsOptions{Prefix: c.dir}) {
		if object.Err != nil {
			return Listing{}, fmt.Errorf("listing bucket %s: %w", c.bucket(), object.Err)
		}
		if file := strings.TrimPrefix(object.Key, c.dir); !strings.Contains(file, "/") {
			listing.add(c.dir, file, object)
		}
	}
	for _, entry := range listing.Entries {
		delete(listing.Orphans, entry.Name)
	}
	slices.SortFunc(listing.Entries, func(a, b Entry) int { return cmp.Or(b.Written.Compare(a.Written), cmp.Compare(b.Name, a.Name)) })
	// A list that was cut short by its context ends with no error.
	return listing, ctx.Err()
}

func (l *Listing) add(dir, file string, object minio.ObjectInfo) {
	if name, isManifest := strings.CutSuffix(file, manifestSuffix); isManifest {
		l.Entries = append(l.Entries, Entry{Name: name, Database: dir + name + databaseSuffix, Written: object.LastModified, etag: object.ETag})
	}
	for _, suffix := range []string{databaseSuffix, detailsSuffix} {
		if name, isData := strings.CutSuffix(file, suffix); isData && object.LastModified.After(l.Orphans[name]) {
			l.Orphans[name] = object.LastModified
		}
	}
}

// batch makes a request for each item, in order and a few at a time. One that fails does not stop the others.
func batch[T any](ctx context.Context, items []T, request func(T) error) error {
	var requests errgroup.Group
	requests.SetLimit(readsAtOnce)
	until := time.Now().Add(batchTime)
	for _, item := range items {
		if ctx.Err() != nil || time.Now().After(until) {
			return cmp.Or(requests.Wait(), ctx.Err(), ErrUnfinished)
		}
		requests.Go(func() error { return request(item) })
	}
	return requests.Wait()
}

// Prune deletes snapshots and orphans by name, and takes those that it has deleted out of the listing's entries.
func (c *Catalogue) Prune(ctx context.Context, listing *Listing, names []string) error {
	var deleted sync.Map
	err := batch(ctx, names, func(name string) error {
		if err := c.Delete(ctx, name); err != nil {
			return fmt.Errorf("snapshot %s: %w", name, err)
		}
		deleted.Store(name, true)
		return nil
	})
	listing.Entries = slices.DeleteFunc(listing.Entries, func(entry Entry) bool {
		_, gone := deleted.Load(entry.Name)
		return gone
	})
	return err
}

// ReadManifests fills in the entries that have not been read, in order. What it has read when it fails stays.
func (c *Catalogue) ReadManifests(ctx context.Context, entries []Entry) error {
	var unread []*Entry
	for i := range entries {
		if entry := &entries[i]; entry.Manifest == nil && entry.Damage == nil {
			unread = append(unread, entry)
		}
	}
	return batch(ctx, unread, func(entry *Entry) error { return c.readManifest(ctx, entry) })
}

func (c *Catalogue) readManifest(ctx context.Context, entry *Entry) error {
	manifest, err := c.Manifest(ctx, entry.Name)
	switch _, damaged := errors.AsType[damage](err); {
	case damaged:
		entry.Damage = err
		log.FromContext(ctx).Error(err, "A stored snapshot is left alone", "object", c.dir+entry.Name+manifestSuffix)
	case err == nil:
		entry.Manifest = &manifest
	case !errors.Is(err, ErrNoSnapshot):
		return fmt.Errorf("snapshot %s: %w", entry.Name, err)
	}
	return nil
}

// Newest names the newest snapshot that can be read and is not set aside, or returns ErrNoSnapshot.
// A restored cluster that has none of its own falls back on its origin's.
func (c *Catalogue) Newest(ctx context.Context) (string, error) {
	name, err := c.newestWhere(ctx, anyTime)
	if c.origin.ID != "" && errors.Is(err, ErrNoSnapshot) {
		return c.Of(c.origin.ID).newestWhere(ctx, c.origin.Precedes)
	}
	return name, err
}

func anyTime(time.Time) bool { return true }

// newestWhere fails if the store fails to deliver a manifest, since an older snapshot would lose more than need be.
func (c *Catalogue) newestWhere(ctx context.Context, counts func(taken time.Time) bool) (name string, err error) {
	entries, err := c.List(ctx)
	if err != nil {
		return "", err
	}
	var newest time.Time
	for next := range slices.Chunk(entries, readsAtOnce) {
		// Whatever was written before this could be newer only by being dated ahead.
		if name != "" && plan.DatedAhead(newest, next[0].Written, time.Now()) {
			break
		}
		if err := c.ReadManifests(ctx, next); err != nil {
			return "", err
		}
		for _, entry := range next {
			if entry.IsGood(time.Now()) && entry.Manifest.TakenAt.After(newest) && counts(entry.Manifest.TakenAt) {
				name, newest = entry.Name, entry.Manifest.TakenAt
			}
		}
	}
	if name == "" {
		return "", ErrNoSnapshot
	}
	return name, nil
}
