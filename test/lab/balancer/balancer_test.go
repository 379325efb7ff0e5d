package balancer

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onsi/gomega"
)

func TestAClientIsMovedOffABackendThatStopsBeingReady(t *testing.T) {
	g := gomega.NewWithT(t)
	b, err := Listen(netip.MustParseAddr("127.0.0.1"))
	g.Expect(err).NotTo(gomega.HaveOccurred())
	t.Cleanup(func() { g.Expect(b.Close()).To(gomega.Succeed()) })

	var ready atomic.Value
	ready.Store("a")
	var client *http.Client
	for _, name := range []string{"a", "b"} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/readyz" && ready.Load() != name {
				w.WriteHeader(http.StatusInternalServerError)
				return
			}
			http.ServeContent(w, r, name, time.Time{}, strings.NewReader(name))
		}))
		t.Cleanup(server.Close)
		b.Add(netip.MustParseAddrPort(server.Listener.Addr().String()))
		client = server.Client()
	}
	// The client keeps its connection, so only the balancer can move it.
	servedBy := func() (string, error) {
		response, err := client.Get("https://" + b.Address().String())
		if err != nil {
			return "", err
		}
		name, err := io.ReadAll(response.Body)
		return string(name), errors.Join(err, response.Body.Close())
	}

	g.Eventually(servedBy, 20*time.Second, 50*time.Millisecond).Should(gomega.Equal("a"))
	ready.Store("b")
	g.Eventually(servedBy, 20*time.Second, 50*time.Millisecond).Should(gomega.Equal("b"))
}
