package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	// partSize is what an upload holds in memory, and the least that S3 takes. It takes 10,000 parts, so a snapshot may have 48 GiB.
	partSize = 5 << 20
	// abortTimeout bounds the one request that outlives a failed upload.
	abortTimeout = 10 * time.Second
)

// upload has the store check what it gets against an MD5, which a bucket with object lock also insists on.
// A size of -1 is for a stream.
func (c *Catalogue) upload(ctx context.Context, object string, content io.Reader, size int64) (err error) {
	if size < 0 {
		err = c.uploadStream(ctx, object, content)
	} else {
		_, err = c.client.PutObject(ctx, c.bucket(), object, content, size, minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true})
	}
	if err != nil {
		return fmt.Errorf("writing to bucket %s: %w", c.bucket(), err)
	}
	return nil
}

// uploadStream does not use minio-go's PutObject. That refuses to checksum a stream for Google's store, takes an unexpected
// EOF for the end, and leaves the parts behind when its context ends.
func (c *Catalogue) uploadStream(ctx context.Context, object string, stream io.Reader) error {
	core := minio.Core{Client: c.client}
	id, err := core.NewMultipartUpload(ctx, c.bucket(), object, minio.PutObjectOptions{})
	if err != nil {
		return err
	}
	parts, err := c.uploadParts(ctx, object, id, stream)
	if err == nil {
		_, err = core.CompleteMultipartUpload(ctx, c.bucket(), object, id, parts, minio.PutObjectOptions{})
	}
	if err != nil {
		c.abort(ctx, object, id)
	}
	return err
}

// abort leaves the parts to the bucket's lifecycle rule if it fails.
func (c *Catalogue) abort(ctx context.Context, object, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_ = minio.Core{Client: c.client}.AbortMultipartUpload(ctx, c.bucket(), object, id)
}

func (c *Catalogue) uploadParts(ctx context.Context, object, id string, stream io.Reader) (parts []minio.CompletePart, _ error) {
	core := minio.Core{Client: c.client}
	buffer := bytes.NewBuffer(make([]byte, 0, partSize+bytes.MinRead))
	for number := 1; ; number++ {
		buffer.Reset()
		size, err := buffer.ReadFrom(io.LimitReader(stream, partSize))
		if err != nil || size == 0 && number > 1 {
			return parts, err
		}
		sum := md5.Sum(buffer.Bytes())
		options := minio.PutObjectPartOptions{Md5Base64: base64.StdEncoding.EncodeToString(sum[:])}
		part, err := core.PutObjectPart(ctx, c.bucket(), object, id, number, bytes.NewReader(buffer.Bytes()), size, options)
		if err != nil {
			return nil, err
		}
		parts = append(parts, minio.CompletePart{PartNumber: number, ETag: part.ETag})
	}
}

// tryWriting leaves one small object, and reads it back. Google's store replaces an object only for one who may delete it,
// so where that object is there already, an upload that is never completed is proof enough.
func (c *Catalogue) tryWriting(ctx context.Context, object string) error {
	const text = "Keelson writes this to check its credentials.\n"
	writing := c.upload(ctx, object, strings.NewReader(text), int64(len(text)))
	reading := c.read(ctx, object, func(io.Reader) error { return nil })
	if writing == nil || reading != nil {
		return cmp.Or(writing, reading)
	}
	core, unfinished := minio.Core{Client: c.client}, object+"-unfinished"
	id, err := core.NewMultipartUpload(ctx, c.bucket(), unfinished, minio.PutObjectOptions{})
	if err == nil {
		defer c.abort(ctx, unfinished, id)
		_, err = c.uploadParts(ctx, unfinished, id, strings.NewReader(text))
	}
	if err != nil {
		return writing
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
		// S3 deletes what is not there without complaint, and Google's store does not.
		err := c.client.RemoveObject(ctx, c.bucket(), c.dir+name+suffix, minio.RemoveObjectOptions{})
		if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
			return fmt.Errorf("deleting from bucket %s: %w", c.bucket(), err)
		}
	}
	return nil
}
