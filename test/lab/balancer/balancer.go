// Package balancer is a TCP load balancer for API servers, which it checks through /readyz.
package balancer

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	checkInterval = 500 * time.Millisecond
	checkTimeout  = 2 * time.Second
	// failuresToDrop failed checks in a row close a backend's connections, so that their clients move on.
	failuresToDrop = 2
)

// Balancer spreads connections over the backends that are ready.
type Balancer struct {
	listener net.Listener
	checks   *http.Client

	mu       sync.Mutex
	backends []*backend
	turn     int
	broken   bool
}

type backend struct {
	address netip.AddrPort
	// present ends with remove.
	present context.Context
	remove  context.CancelFunc
	ready   bool
	// serving ends when the backend's current connections must close.
	serving context.Context
	drop    context.CancelFunc
}

// Listen starts a Balancer on a free port of an address.
func Listen(address netip.Addr) (*Balancer, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(address, 0).String())
	if err != nil {
		return nil, err
	}
	b := &Balancer{listener: listener, checks: &http.Client{
		Timeout: checkTimeout,
		// A check sends no credentials, and the balancer exists before its cluster's CA does.
		Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(conn)
		}
	}()
	return b, nil
}

// Address returns where the Balancer listens.
func (b *Balancer) Address() netip.AddrPort {
	return netip.MustParseAddrPort(b.listener.Addr().String())
}

// Add starts checking a backend, and uses it whenever it is ready.
func (b *Balancer) Add(address netip.AddrPort) {
	ctx, remove := context.WithCancel(context.Background())
	added := &backend{address: address, present: ctx, remove: remove}
	added.serving, added.drop = context.WithCancel(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backends = append(b.backends, added)
	go b.watch(ctx, added)
}

// Remove forgets a backend and closes its connections.
func (b *Balancer) Remove(address netip.AddrPort) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.backends, func(s *backend) bool { return s.address == address }); i >= 0 {
		b.backends[i].remove()
		b.backends = slices.Delete(b.backends, i, i+1)
	}
}

// SetBroken has the Balancer drop every connection, as if it had lost its backends, or work again.
func (b *Balancer) SetBroken(broken bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.broken = broken
	for _, s := range b.backends {
		s.drop()
		s.serving, s.drop = context.WithCancel(s.present)
	}
}

// Close stops listening and closes all connections.
func (b *Balancer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.backends {
		s.remove()
	}
	b.backends = nil
	return b.listener.Close()
}

func (b *Balancer) watch(ctx context.Context, s *backend) {
	for failures := 0; ctx.Err() == nil; time.Sleep(checkInterval) {
		if failures++; b.isReady(s.address) {
			failures = 0
		}
		b.mu.Lock()
		s.ready = failures == 0
		if failures >= failuresToDrop && slices.ContainsFunc(b.backends, func(other *backend) bool { return other.ready }) {
			s.drop()
			s.serving, s.drop = context.WithCancel(ctx)
		}
		b.mu.Unlock()
	}
}

func (b *Balancer) isReady(address netip.AddrPort) bool {
	response, err := b.checks.Get("https://" + address.String() + "/readyz")
	if err != nil {
		return false
	}
	_, err = io.Copy(io.Discard, response.Body)
	return response.Body.Close() == nil && err == nil && response.StatusCode == http.StatusOK
}

// candidates returns the ready backends in turn or, with none ready, all: on a busy machine a check can fail where a request would not.
func (b *Balancer) candidates() []backend {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.broken {
		return nil
	}
	var all, ready []backend
	for _, s := range b.backends {
		all = append(all, *s)
		if s.ready {
			ready = append(ready, *s)
		}
	}
	if len(ready) == 0 {
		return all
	}
	b.turn = (b.turn + 1) % len(ready)
	return slices.Concat(ready[b.turn:], ready[:b.turn])
}

func (b *Balancer) forward(client net.Conn) {
	defer closeQuietly(client)
	for _, s := range b.candidates() {
		server, err := (&net.Dialer{Timeout: time.Second}).DialContext(s.serving, "tcp", s.address.String())
		if err == nil {
			splice(s.serving, client, server)
			return
		}
	}
}

// splice copies both ways until either side ends or the context does.
func splice(ctx context.Context, client, server net.Conn) {
	defer closeQuietly(server)
	ended := make(chan error, 2)
	pump := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pump(client, server)
	go pump(server, client)
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

// closeQuietly has nobody to tell: the peer learns of a broken connection by itself.
func closeQuietly(conn net.Conn) { _ = conn.Close() }
