package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/keelson/keelson/internal/store/mailbox"
)

// urlLifetime leaves a host hours to come. Temporary credentials can end a URL sooner.
const urlLifetime = 24 * time.Hour

// Staging is the part of a bucket in which one restore's node and the manager leave each other their letters.
type Staging struct {
	*Catalogue
	// Restore is the UID of the request.
	Restore string
	Key     mailbox.Key
}

// Letters and requests lie beside the directories of snapshots, since a restore can give its Cluster a new one of those.
func (c *Catalogue) lettersDir() string { return c.parent() + "restores/letters/" }
func (s Staging) receiptObject() string { return s.lettersDir() + s.Restore + ".receipt" }
func (s Staging) wordObject() string    { return s.lettersDir() + s.Restore + ".word" }

// Ticket lets a node fetch one snapshot and save another, with neither the store's credentials nor the key to any other.
// Either name may be empty.
func (s Staging) Ticket(ctx context.Context, snapshot, saveAs string) (ticket mailbox.Ticket, err error) {
	ticket = mailbox.Ticket{Restore: s.Restore, Key: s.Key, CABundle: s.Policy.Snapshots.Store.CABundle}
	ticket.WordURL, err = s.signedURL(ctx, http.MethodGet, s.wordObject())
	if err == nil {
		ticket.Receipt, err = s.signedUpload(ctx, s.receiptObject())
	}
	if err == nil && saveAs != "" {
		ticket.Save, err = s.signedUpload(ctx, s.DatabaseObject(saveAs))
		recipient, unusable := s.recipient()
		ticket.Recipient, err = fmt.Sprint(recipient), cmp.Or(err, unusable)
	}
	if err != nil || snapshot == "" {
		return ticket, err
	}
	holder, err := s.Holding(ctx, snapshot)
	if err != nil {
		return ticket, err
	}
	if ticket.Stored.URL, err = s.signedURL(ctx, http.MethodGet, holder.DatabaseObject(snapshot)); err != nil {
		return ticket, err
	}
	err = s.read(ctx, holder.DatabaseObject(snapshot), func(object io.Reader) error {
		header, err := age.ExtractHeader(object)
		if err == nil {
			ticket.Stored.FileKey, err = age.DecryptHeader(header, s.identities...)
		}
		return err
	})
	return ticket, err
}

func (c *Catalogue) signedURL(ctx context.Context, method, object string) (string, error) {
	signed, err := c.client.Presign(ctx, method, c.bucket(), object, urlLifetime, nil)
	if err != nil {
		return "", fmt.Errorf("signing a URL: %w", err)
	}
	return signed.String(), nil
}

func (c *Catalogue) signedUpload(ctx context.Context, object string) (upload mailbox.Upload, err error) {
	policy, expires := minio.NewPostPolicy(), time.Now().UTC().Add(urlLifetime)
	if err := errors.Join(policy.SetBucket(c.bucket()), policy.SetKey(object), policy.SetExpires(expires)); err != nil {
		return upload, err
	}
	target, form, err := c.client.PresignedPostPolicy(ctx, policy)
	keys, keysErr := c.client.GetCreds()
	if err := errors.Join(err, keysErr); err != nil {
		return upload, fmt.Errorf("signing a form: %w", err)
	}
	// minio-go cannot leave a field open, so its policy gets one more condition and is signed again.
	text := strings.Replace(policy.String(), `"conditions":[`, `"conditions":[["starts-with","$Content-MD5",""],`, 1)
	signedAt, _ := time.Parse("20060102T150405Z", form["x-amz-date"]) // minio-go has just written both.
	scope := strings.Split(form["x-amz-credential"], "/")
	form["policy"] = base64.StdEncoding.EncodeToString([]byte(text))
	form["x-amz-signature"] = signer.PostPresignSignatureV4(form["policy"], signedAt, keys.SecretAccessKey, scope[max(0, len(scope)-3)])
	upload = mailbox.Upload{FormURL: target.String(), Form: form}
	upload.URL, err = c.signedURL(ctx, http.MethodPut, object)
	return upload, err
}

// Receipt returns the node's last receipt and its age. That is the zero Receipt if the node has left none.
func (s Staging) Receipt(ctx context.Context) (receipt mailbox.Receipt, age time.Duration, _ error) {
	storeTime, err := s.readLetter(ctx, s.receiptObject(), &receipt)
	return receipt, storeTime.Sub(receipt.Written), err
}

// WordGiven reports whether GiveWord has succeeded.
func (s Staging) WordGiven(ctx context.Context) (bool, error) {
	var word mailbox.Word
	_, err := s.readLetter(ctx, s.wordObject(), &word)
	return word.Start, err
}

// GiveWord lets the node start its etcd and its API server.
func (s Staging) GiveWord(ctx context.Context) error {
	signed := s.Key.Sign(mailbox.Word{Start: true})
	return s.upload(ctx, s.wordObject(), bytes.NewReader(signed), int64(len(signed)))
}

// readLetter takes a letter that is not signed with the Key for none. It returns the store's time.
func (s Staging) readLetter(ctx context.Context, object string, letter any) (time.Time, error) {
	var options minio.GetObjectOptions
	options.Set("Cache-Control", "no-cache")
	content, _, header, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket(), object, options)
	if err == nil {
		err = errors.Join(s.Key.Open(content, letter), content.Close())
	}
	switch {
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey, errors.Is(err, mailbox.ErrForeign):
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, fmt.Errorf("reading from bucket %s: %w", s.bucket(), err)
	}
	return http.ParseTime(header.Get("Date"))
}

// ErrAskedBefore is the answer for a request whose name another has had.
var ErrAskedBefore = errors.New("a request with this name and snapshot has been made before: to restore again, give it another name")

// NoteRequest keeps a request from running twice. The bucket remembers it for good, and for any later management cluster too.
func (c *Catalogue) NoteRequest(ctx context.Context, identity, uid string) error {
	const mostBytes = 256
	object, noted := c.parent()+"restores/requests/"+identity, []byte(uid)
	err := c.read(ctx, object, func(r io.Reader) (err error) {
		noted, err = io.ReadAll(io.LimitReader(r, mostBytes))
		return err
	})
	switch {
	case errors.Is(err, ErrNoSnapshot):
		return c.upload(ctx, object, bytes.NewReader(noted), int64(len(noted)))
	case err == nil && string(noted) != uid:
		return ErrAskedBefore
	}
	return err
}

// DropOldLetters deletes those that no node can use any more. A bucket that refuses only keeps a few bytes too many.
func (c *Catalogue) DropOldLetters(ctx context.Context) {
	for object := range c.client.ListObjectsIter(ctx, c.bucket(), minio.ListObjectsOptions{Prefix: c.lettersDir()}) {
		if object.Err != nil {
			return
		}
		expired := time.Since(object.LastModified) > urlLifetime
		if expired && c.client.RemoveObject(ctx, c.bucket(), object.Key, minio.RemoveObjectOptions{}) != nil {
			return
		}
	}
}
