package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // S3 checks an upload by it.
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no files but the programs.

	"github.com/keelson/keelson/internal/store/mailbox"
)

const (
	// letterTimeout bounds the request for a receipt or the word.
	letterTimeout = 10 * time.Second
	// transferIdle ends a transfer in which nothing moves, so that it is tried again. A slow one may take as long as it needs.
	transferIdle = 3 * time.Minute
)

// bucket reaches the store by signed URLs.
type bucket struct {
	client *http.Client
	// wantsForm is true once the store has refused a PUT and taken a form, so that no large file is sent twice.
	wantsForm atomic.Bool
}

func newBucket(caBundle string) *bucket {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if caBundle != "" {
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM([]byte(caBundle))
	}
	return &bucket{client: &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust}}}
}

// watchedReader puts off a timer for as long as it is being read.
type watchedReader struct {
	io.Reader
	idle *time.Timer
}

func (r watchedReader) Read(into []byte) (int, error) {
	r.idle.Reset(transferIdle)
	return r.Reader.Read(into)
}

// exchange makes one request, and hands its answer to use. No error quotes the URL.
func (b *bucket) exchange(request *http.Request, use func(*http.Response, io.Reader) error) error {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	idle := time.AfterFunc(transferIdle, cancel)
	defer idle.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil {
		request.Body = io.NopCloser(watchedReader{request.Body, idle})
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := b.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	return errors.Join(use(response, watchedReader{response.Body, idle}), response.Body.Close())
}

func withoutURL(err error) error {
	if failure, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return failure.Err
	}
	return err
}

func refusal(response *http.Response) error {
	switch response.StatusCode {
	case http.StatusOK, http.StatusNoContent:
		return nil
	case http.StatusNotFound:
		return hopeless{errors.New("the store no longer has it")}
	}
	return fmt.Errorf("the store answers %d: if its URL has expired, create another restore", response.StatusCode)
}

func (b *bucket) get(ctx context.Context, signedURL string, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, signedURL, nil)
	if err != nil {
		return withoutURL(err)
	}
	return b.exchange(request, func(response *http.Response, body io.Reader) error {
		if err := refusal(response); err != nil {
			return err
		}
		return read(body)
	})
}

// upload is an object that the store has taken, at a time by its own clock.
type upload struct {
	size   int64
	sha256 string
	at     time.Time
}

// put writes one object.
func (b *bucket) put(ctx context.Context, to mailbox.Upload, content io.ReaderAt) (stored upload, err error) {
	const all = 1 << 62
	forStore, forManifest := md5.New(), sha256.New() //nolint:gosec // S3 checks an upload by it.
	if stored.size, err = io.Copy(io.MultiWriter(forStore, forManifest), io.NewSectionReader(content, 0, all)); err != nil {
		return stored, err
	}
	stored.sha256 = fmt.Sprintf("%x", forManifest.Sum(nil))
	// send puts the content between two texts, and returns the store's answer.
	send := func(method, url, contentType, before, after string) (status int, _ error) {
		body := io.MultiReader(strings.NewReader(before), io.NewSectionReader(content, 0, stored.size), strings.NewReader(after))
		request, err := http.NewRequestWithContext(ctx, method, url, body)
		if err != nil {
			return 0, withoutURL(err)
		}
		request.ContentLength = int64(len(before)+len(after)) + stored.size
		if contentType != "" {
			request.Header.Set("Content-Type", contentType)
		}
		err = b.exchange(request, func(response *http.Response, _ io.Reader) (err error) {
			status = response.StatusCode
			stored.at, err = http.ParseTime(response.Header.Get("Date"))
			return cmp.Or(refusal(response), err)
		})
		return status, err
	}
	if !b.wantsForm.Load() {
		if status, err := send(http.MethodPut, to.URL, "", "", ""); status != http.StatusBadRequest {
			return stored, err
		}
	}
	contentType, before, after := formAround(to.Form, base64.StdEncoding.EncodeToString(forStore.Sum(nil)))
	_, err = send(http.MethodPost, to.FormURL, contentType, before, after)
	b.wantsForm.Store(err == nil)
	return stored, err
}

// formAround returns what goes before and after the file in a form. S3 needs the form's length, so it cannot be streamed as it is made.
func formAround(fields map[string]string, checksum string) (contentType, before, after string) {
	// Writing to memory does not fail.
	var text bytes.Buffer
	form := multipart.NewWriter(&text)
	for name, value := range fields {
		_ = form.WriteField(name, value)
	}
	_ = form.WriteField("Content-MD5", checksum)
	_, _ = form.CreateFormFile("file", "file")
	before = text.String()
	_ = form.Close()
	return form.FormDataContentType(), before, text.String()[len(before):]
}

// readWord also returns the store's time. A word that is missing, or is not this node's, is no error and starts nothing.
func (b *bucket) readWord(ctx context.Context, ticket mailbox.Ticket) (word mailbox.Word, storeTime time.Time, _ error) {
	ctx, cancel := context.WithTimeout(ctx, letterTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, ticket.WordURL, nil)
	if err != nil {
		return word, storeTime, withoutURL(err)
	}
	err = b.exchange(request, func(response *http.Response, body io.Reader) (err error) {
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
			return refusal(response)
		}
		if err := ticket.Key.Open(body, &word); err != nil && !errors.Is(err, mailbox.ErrForeign) {
			return err
		}
		storeTime, err = http.ParseTime(response.Header.Get("Date"))
		return err
	})
	return word, storeTime, err
}

func (b *bucket) leaveReceipt(ctx context.Context, ticket mailbox.Ticket, receipt mailbox.Receipt) error {
	ctx, cancel := context.WithTimeout(ctx, letterTimeout)
	defer cancel()
	_, err := b.put(ctx, ticket.Receipt, bytes.NewReader(ticket.Key.Sign(receipt)))
	return err
}
