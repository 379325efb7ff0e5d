package store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
)

// parts takes one upload in parts. It stands in for a client's transport, so no request leaves the process.
type parts struct {
	sizes              []int
	content            []byte
	completed, aborted bool
}

func (p *parts) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	answer := httptest.NewRecorder()
	switch request.Method {
	case http.MethodPost:
		p.completed = request.URL.Query().Has("uploadId")
		_, _ = answer.WriteString("<Result><Bucket>bucket</Bucket><UploadId>1</UploadId></Result>")
	case http.MethodPut:
		part, _ := io.ReadAll(request.Body)
		p.sizes, p.content = append(p.sizes, len(part)), append(p.content, part...)
		if sum := md5.Sum(part); request.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) {
			answer.WriteHeader(http.StatusBadRequest)
		}
	case http.MethodDelete:
		p.aborted = true
		answer.WriteHeader(http.StatusNoContent)
	}
	return answer.Result(), nil
}

func catalogueOn(t *testing.T, host string, transport http.RoundTripper) *Catalogue {
	client, err := minio.New(host, &minio.Options{
		Secure: true, Region: "here", Creds: credentials.NewStaticV4("id", "key", ""), Transport: transport, MaxRetries: 1,
	})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	c := &Catalogue{client: client}
	c.Policy.Snapshots = &v1alpha1.Snapshots{Store: v1alpha1.Store{Bucket: "bucket"}}
	return c
}

// The client library goes by the endpoint's name, and has other ways for Google's.
func TestAStreamIsUploadedInCheckedParts(t *testing.T) {
	g := NewWithT(t)
	for _, host := range []string{"s3.example", "storage.googleapis.com"} {
		for size, sizes := range map[int][]int{9: {9}, partSize: {partSize}, partSize + 1: {partSize, 1}} {
			bucket, content := &parts{}, bytes.Repeat([]byte("abc"), size)[:size]
			g.Expect(catalogueOn(t, host, bucket).upload(t.Context(), "object", bytes.NewReader(content), -1)).To(Succeed(), host)
			g.Expect(bucket.sizes).To(Equal(sizes))
			g.Expect(bucket.completed && !bucket.aborted && bytes.Equal(bucket.content, content)).To(BeTrue())
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(into []byte) (int, error) { return f(into) }

func TestAnUploadThatBreaksOffIsAborted(t *testing.T) {
	g := NewWithT(t)
	ctx, withdraw := context.WithCancel(t.Context())
	defer withdraw()
	for _, end := range []io.Reader{iotest.ErrReader(io.ErrUnexpectedEOF), readerFunc(func([]byte) (int, error) {
		withdraw()
		return 0, ctx.Err()
	})} {
		bucket, content := &parts{}, io.MultiReader(bytes.NewReader(make([]byte, partSize+1)), end)
		g.Expect(catalogueOn(t, "s3.example", bucket).upload(ctx, "object", content, -1)).NotTo(Succeed())
		g.Expect(bucket.aborted && !bucket.completed).To(BeTrue())
	}
}

type transportFunc func(*http.Request) *http.Response

func (f transportFunc) RoundTrip(request *http.Request) (*http.Response, error) {
	return f(request), nil
}

func TestTheManifestsOfASlowStoreAreAllReadOnce(t *testing.T) {
	for count, each := range map[int]time.Duration{720: 90 * time.Millisecond, 10_000: 10 * time.Millisecond, 100: 20 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			g, entries := NewWithT(t), make([]Entry, count)
			for i := range entries {
				entries[i].Name = fmt.Sprint(i)
			}
			var requests atomic.Int64
			c := catalogueOn(t, "s3.example", transportFunc(func(request *http.Request) *http.Response {
				requests.Add(1)
				// This clock is simulated.
				time.Sleep(each)
				answer := httptest.NewRecorder()
				answer.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
				_, _ = fmt.Fprintf(answer, `{"format": 1, "name": %q}`, strings.TrimSuffix(path.Base(request.URL.Path), manifestSuffix))
				return answer.Result()
			}))
			for range count {
				err := c.ReadManifests(t.Context(), entries)
				if err == nil {
					break
				}
				g.Expect(err).To(MatchError(ErrUnfinished))
				g.Expect(entries[0].Manifest).NotTo(BeNil())
			}
			g.Expect(slices.ContainsFunc(entries, func(entry Entry) bool { return entry.Manifest == nil })).To(BeFalse())
			g.Expect(requests.Load()).To(BeEquivalentTo(count))
		})
	}
}

func TestABucketThatReplacesNothingStillPassesTheProbe(t *testing.T) {
	for _, mayCreate := range []bool{true, false} {
		bucket := &parts{}
		c := catalogueOn(t, "s3.example", transportFunc(func(request *http.Request) *http.Response {
			answer := httptest.NewRecorder()
			answer.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			if request.Method == http.MethodGet {
				return answer.Result()
			}
			if !mayCreate || path.Base(request.URL.Path) == "probe" {
				answer.WriteHeader(http.StatusForbidden)
				return answer.Result()
			}
			response, _ := bucket.RoundTrip(request)
			return response
		}))
		g := NewWithT(t)
		g.Expect(c.tryWriting(t.Context(), "probe") == nil).To(Equal(mayCreate))
		g.Expect(bucket.aborted).To(Equal(mayCreate))
		g.Expect(bucket.completed).To(BeFalse())
	}
}
