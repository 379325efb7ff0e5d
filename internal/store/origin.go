package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
)

// restoredID names a directory that no other Cluster writes to.
func (c *Catalogue) restoredID() string {
	id := shortHash("restored " + string(c.cluster.UID))
	if c.isGivenUp(id) {
		return shortHash(id)
	}
	return id
}

// beginLife gives a Cluster a directory of its own, and has it read from another.
func (c *Catalogue) beginLife(ctx context.Context, live client.Client, origin string) error {
	own := c.Of(c.restoredID())
	if origin != own.id {
		own.origin = plan.LifeOrigin{ID: origin}
	}
	// A backup tool may have brought the original's pin along.
	return own.pinInPlaceOf(ctx, live, c.id)
}

// isUndecided reports whether the Cluster could still turn out to be any of those that have had its name.
func (c *Catalogue) isUndecided() bool {
	return !c.pinned || c.origin.ID != "" && c.origin.Until.IsZero()
}

// PartFromOrigin notes where the origin's snapshots end and its own begin, once a restored cluster has run.
func (c *Catalogue) PartFromOrigin(ctx context.Context, live client.Client) error {
	if !c.pinned || !c.isUndecided() || !c.hasRun() {
		return nil
	}
	origin := c.Of(c.origin.ID)
	life, err := origin.Life(ctx)
	if err == nil && life.Deleted {
		err = origin.writeMark(ctx, life.Snapshot+" "+c.id)
	}
	if err != nil {
		return err
	}
	c.origin.Until = cmp.Or(life.Taken, time.Now())
	return c.Pin(ctx, live)
}

// Inherited refreshes a listing of the origin, and returns the snapshots of the cluster's past. With ErrUnfinished, some are unread.
// What the origin has taken since is another cluster's, and would stand in for this one's own if it were listed.
func (c *Catalogue) Inherited(ctx context.Context, ofOrigin *Listing) ([]Entry, error) {
	if c.origin.ID == "" {
		return nil, nil
	}
	origin := c.Of(c.origin.ID)
	if err := origin.Refresh(ctx, ofOrigin); err != nil {
		return nil, err
	}
	err := origin.ReadManifests(ctx, ofOrigin.Entries)
	return slices.DeleteFunc(slices.Clone(ofOrigin.Entries), func(entry Entry) bool {
		return entry.Manifest != nil && !c.origin.Precedes(entry.Manifest.TakenAt)
	}), err
}

// Holding returns the catalogue that has a snapshot, or else c. Only a Cluster that is undecided looks further than its origin.
func (c *Catalogue) Holding(ctx context.Context, name string) (*Catalogue, error) {
	if c.origin.ID == "" && c.pinned {
		return c, nil
	}
	holder, err := c.firstWith(ctx, name, c.id, cmp.Or(c.origin.ID, c.id))
	if holder != nil || err != nil || !c.isUndecided() {
		return cmp.Or(holder, c), err
	}
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, life := range lives {
		ids = append(ids, life.ID)
	}
	holder, err = c.firstWith(ctx, name, ids...)
	return cmp.Or(holder, c), err
}

// firstWith counts a snapshot whose manifest is damaged, since a restore goes by the details.
func (c *Catalogue) firstWith(ctx context.Context, name string, ids ...string) (*Catalogue, error) {
	for _, id := range slices.Compact(ids) {
		switch _, err := c.Of(id).Manifest(ctx, name); {
		case errors.Is(err, ErrNoSnapshot):
		case err == nil, IsLasting(err):
			return c.Of(id), nil
		default:
			return nil, err
		}
	}
	return nil, nil
}

// checkLatestIsClear refuses to choose between the clusters that have had one name, such as an original and its copy.
func (c *Catalogue) checkLatestIsClear(ctx context.Context) error {
	if !c.isUndecided() {
		return nil
	}
	lives, err := c.Lives(ctx)
	likeliest := lives.Find(cmp.Or(c.origin.ID, c.id))
	rivals := lives.Rivals(likeliest)
	if err != nil || likeliest.ID == "" || len(rivals) == 0 {
		return err
	}
	var choices []string
	for _, life := range append(plan.Lives{likeliest}, rivals...) {
		choice := fmt.Sprintf("%s, of cluster %s", life.Snapshot, life.ID)
		if life.Origin.ID != "" {
			choice += ", which was restored from " + life.Origin.ID
		}
		choices = append(choices, choice)
	}
	return fmt.Errorf("latest could mean several clusters that have had this name: name a snapshot instead. The newest of each is %s",
		strings.Join(choices, "; "))
}
