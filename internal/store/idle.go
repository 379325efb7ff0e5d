package store

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// idleTimeout is how long a transfer may go without moving a byte.
const idleTimeout = time.Minute

var errStalled = errors.New("no byte has moved for a minute: check the store, and the network to it")

// endWhenIdle has a transport give up on a connection that stalls, however long a transfer that moves may take.
func endWhenIdle(transport *http.Transport) *http.Transport {
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &impatient{Conn: conn}, nil
	}
	return transport
}

// impatient is a connection that fails once nothing has moved in either direction.
type impatient struct {
	net.Conn
	stalled atomic.Bool
}

func (c *impatient) Read(into []byte) (int, error)  { return c.move(c.Conn.Read, into) }
func (c *impatient) Write(data []byte) (int, error) { return c.move(c.Conn.Write, data) }

// move puts off both deadlines, since the read of an answer is already waiting while the request is written.
func (c *impatient) move(call func([]byte) (int, error), data []byte) (int, error) {
	// This fails only on a closed connection, which the call then reports.
	_ = c.SetDeadline(time.Now().Add(idleTimeout))
	n, err := call(data)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.stalled.Store(true)
	}
	// The direction that notices second sees only a closed connection.
	if err != nil && c.stalled.Load() {
		err = errStalled
	}
	return n, err
}
