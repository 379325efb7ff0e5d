package store

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/minio/minio-go/v7"
)

// partSize is what an upload holds in memory, and the least that S3 takes. It takes 10,000 parts, so a snapshot may have 48 GiB.
const partSize = 5 << 20

// upload has the store check each part against its MD5, which a bucket with object lock also insists on.
func (c *Catalogue) upload(ctx context.Context, object string, content io.Reader, size int64) error {
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true}
	if _, err := c.client.PutObject(ctx, c.bucket(), object, content, size, options); err != nil {
		return fmt.Errorf("writing to bucket %s: %w", c.bucket(), err)
	}
	return nil
}

func (c *Catalogue) read(ctx context.Context, object string, use func(io.Reader) error) error {
	content, _, _, err := minio.Core{Client: c.client}.GetObject(ctx, c.bucket(), object, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return ErrNoSnapshot
	} else if err != nil {
		return fmt.Errorf("reading from bucket %s: %w", c.bucket(), err)
	}
	defer content.Close() //nolint:errcheck // Nothing was written.
	body := &download{Reader: content}
	switch err := use(body); {
	case err == nil:
		return nil
	case body.failure != nil:
		return fmt.Errorf("reading from bucket %s: %w", c.bucket(), body.failure)
	default:
		return damage{err}
	}
}

// damage is a fault in what an object holds. Unlike a fault of the transfer, it would be there at the next reading too.
type damage struct{ error }

func (d damage) Unwrap() error { return d.error }

// download remembers why a transfer broke off.
type download struct {
	io.Reader
	failure error
}

func (d *download) Read(into []byte) (int, error) {
	n, err := d.Reader.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		d.failure = err
	}
	return n, err
}

// Names lists the cluster's snapshots.
func (c *Catalogue) Names(ctx context.Context) (names []string, _ error) {
	entries, err := c.List(ctx)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names, err
}

// Delete removes a snapshot for good.
func (c *Catalogue) Delete(ctx context.Context, name string) error {
	for _, suffix := range []string{manifestSuffix, databaseSuffix, detailsSuffix} {
		if err := c.client.RemoveObject(ctx, c.bucket(), c.dir+name+suffix, minio.RemoveObjectOptions{}); err != nil {
			return fmt.Errorf("deleting from bucket %s: %w", c.bucket(), err)
		}
	}
	return nil
}
