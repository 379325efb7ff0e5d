package lab

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"sync/atomic"

	"github.com/keelson/keelson/test/lab/sandbox"
)

// StoreFront stands before a Store, as a network does that treats nodes otherwise than the manager.
// It also refuses their plain uploads, as a bucket with object lock would.
type StoreFront struct {
	*httptest.Server
	forNodes atomic.Pointer[func(*http.Request) bool]
}

// StartFront returns a StoreFront that admits every node. Its URL is for a policy's endpoint.
func (s *Store) StartFront() (*StoreFront, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(sandbox.Gateway.Addr(), 0).String())
	if err != nil {
		return nil, err
	}
	// A signature covers the Host, which this proxy leaves as it is.
	proxy, front := httputil.NewSingleHostReverseProxy(s.EndpointURL()), &StoreFront{}
	front.AdmitNodes(func(*http.Request) bool { return true })
	front.Server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fromNode := netip.MustParseAddrPort(r.RemoteAddr).Addr() != sandbox.Gateway.Addr()
		if fromNode && !(*front.forNodes.Load())(r) {
			panic(http.ErrAbortHandler)
		}
		if fromNode && r.Method == http.MethodPut {
			http.Error(w, "Content-MD5 is required, as it is by S3 under object lock", http.StatusBadRequest)
			return
		}
		proxy.ServeHTTP(w, r)
	})}}
	front.Start()
	return front, nil
}

// AdmitNodes sets what is asked about each request of a node. It may wait, and false drops the connection.
func (f *StoreFront) AdmitNodes(admit func(*http.Request) bool) { f.forNodes.Store(&admit) }
