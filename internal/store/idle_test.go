package store

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

// slowStore moves one transfer in ten pieces, in whichever direction, with a pause before each.
func slowStore(pause time.Duration) *http.Transport {
	serve := func(conn net.Conn) {
		defer conn.Close() //nolint:errcheck // A pipe always closes.
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		move := func() { _, _ = io.CopyN(io.Discard, request.Body, request.ContentLength/10) }
		if request.Method == http.MethodGet {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nLast-Modified: Mon, 04 Jan 2027 03:00:00 GMT\r\nContent-Length: 10\r\n\r\n")
			move = func() { _, _ = io.WriteString(conn, ".") }
		}
		for range 10 {
			time.Sleep(pause)
			move()
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
	}
	transport := endWhenIdle(&http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go serve(far)
		return near, nil
	}})
	// The pipe takes the place of TLS too.
	transport.DialTLSContext = transport.DialContext
	return transport
}

func TestATransferEndsWhenItStallsButNotWhenItIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx, content := NewWithT(t), t.Context(), make([]byte, 1_000_000)
		// This clock is simulated. The stores get to their end.
		defer time.Sleep(time.Hour)
		drain := func(r io.Reader) error {
			_, err := io.Copy(io.Discard, r)
			return err
		}
		slow := catalogueOn(t, "s3.example", slowStore(idleTimeout/2))
		g.Expect(slow.read(ctx, "object", drain)).To(Succeed())
		g.Expect(slow.upload(ctx, "object", bytes.NewReader(content), int64(len(content)))).To(Succeed())

		stalled := catalogueOn(t, "s3.example", slowStore(2*idleTimeout))
		err := stalled.read(ctx, "object", drain)
		g.Expect(err).To(MatchError(errStalled))
		g.Expect(err).NotTo(BeAssignableToTypeOf(damage{}))
		g.Expect(stalled.upload(ctx, "object", bytes.NewReader(content), int64(len(content)))).To(MatchError(errStalled))
	})
}
