package store

import (
	"context"
	"fmt"
	"io"
	"time"

	"filippo.io/age"

	"github.com/keelson/keelson/internal/store/archive"
)

// urlLifetime leaves a host hours to come. Temporary credentials can end a URL sooner.
const urlLifetime = 24 * time.Hour

// Ticket lets a node fetch one snapshot, with neither the store's credentials nor the key to any other.
func (c *Catalogue) Ticket(ctx context.Context, name string) (ticket archive.Ticket, err error) {
	if err := c.read(ctx, c.DatabaseObject(name), func(object io.Reader) error {
		header, err := age.ExtractHeader(object)
		if err == nil {
			ticket.FileKey, err = age.DecryptHeader(header, c.identities...)
		}
		return err
	}); err != nil {
		return ticket, err
	}
	signed, err := c.client.PresignedGetObject(ctx, c.bucket(), c.DatabaseObject(name), urlLifetime, nil)
	if err != nil {
		return ticket, fmt.Errorf("signing a URL: %w", err)
	}
	ticket.URL, ticket.CABundle = signed.String(), c.Policy.Snapshots.Store.CABundle
	return ticket, nil
}
