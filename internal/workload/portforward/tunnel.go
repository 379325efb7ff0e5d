package portforward

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moby/spdystream/spdy"
	corev1 "k8s.io/api/core/v1"
)

const (
	// A port is forwarded over a pair of streams. The server uses the first only to say that it has failed.
	errorStream spdy.StreamId = 1
	dataStream  spdy.StreamId = 3

	// pingEvery keeps a load balancer from taking the connection for idle.
	pingEvery = 15 * time.Second
	// handshakeTimeout ends a dial that net/http carries on with after its context has ended.
	handshakeTimeout = 30 * time.Second
)

// tunnel is the caller's end of a pipe, whose far end is copied to and from the data stream.
type tunnel struct {
	net.Conn
	far  net.Conn
	wire io.Closer
	// framer is read by one goroutine, and written under mu.
	framer *spdy.Framer
	mu     sync.Mutex
	out    *bufio.Writer
}

func open(wire io.ReadWriteCloser, port int) (net.Conn, error) {
	t := &tunnel{wire: wire, out: bufio.NewWriter(wire)}
	var err error
	if t.framer, err = spdy.NewFramer(t.out, bufio.NewReader(wire)); err != nil {
		return nil, err
	}
	if err := requestStreams(t.out, port); err != nil {
		return nil, err
	}
	// The server drops data that comes before its reply.
	for accepted := false; !accepted; {
		frame, err := t.next()
		if err != nil {
			return nil, err
		}
		reply, ok := frame.(*spdy.SynReplyFrame)
		accepted = ok && reply.StreamId == dataStream
	}
	t.Conn, t.far = net.Pipe()
	go t.receive()
	go t.transmit()
	return t, nil
}

// streamRequests has the first bytes of a tunnel, for each port. They never differ, and to compress them takes a megabyte.
var streamRequests sync.Map

func requestStreams(out *bufio.Writer, port int) error {
	frames, known := streamRequests.Load(port)
	if !known {
		var written strings.Builder
		if err := writeStreamRequests(&written, port); err != nil {
			return err
		}
		frames, _ = streamRequests.LoadOrStore(port, written.String())
	}
	_, err := fmt.Fprint(out, frames)
	return errors.Join(err, out.Flush())
}

// writeStreamRequests has a framer of its own, as these are the only frames with headers to compress.
func writeStreamRequests(out io.Writer, port int) error {
	framer, err := spdy.NewFramer(out, nil)
	if err != nil {
		return err
	}
	request := func(id spdy.StreamId, kind string) error {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return framer.WriteFrame(&spdy.SynStreamFrame{StreamId: id, Headers: headers})
	}
	return errors.Join(request(errorStream, corev1.StreamTypeError), request(dataStream, corev1.StreamTypeData))
}

// next returns the next frame, or an error if it ends the tunnel.
func (t *tunnel) next() (spdy.Frame, error) {
	frame, err := t.framer.ReadFrame()
	if err != nil {
		return nil, err // The frame can be a nil pointer of any type.
	}
	switch frame := frame.(type) {
	case *spdy.PingFrame:
		// Odd ones are the echoes of ours.
		if frame.Id%2 == 0 {
			err = t.send(frame)
		}
	case *spdy.RstStreamFrame, *spdy.GoAwayFrame:
		err = errors.New("the server ended the stream")
	case *spdy.DataFrame:
		if frame.StreamId == errorStream && len(frame.Data) > 0 {
			err = errors.New("the kubelet cannot reach the port")
		}
	}
	return frame, err
}

func (t *tunnel) send(frame spdy.Frame) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(t.framer.WriteFrame(frame), t.out.Flush())
}

func (t *tunnel) receive() {
	defer t.end()
	for {
		frame, err := t.next()
		if err != nil {
			return
		}
		data, ok := frame.(*spdy.DataFrame)
		if !ok || data.StreamId != dataStream {
			continue
		}
		if len(data.Data) > 0 {
			_, err = t.far.Write(data.Data)
		}
		if err != nil || data.Flags&spdy.DataFlagFin != 0 {
			return
		}
	}
}

func (t *tunnel) transmit() {
	defer t.end()
	buffer := make([]byte, 4000)
	for err := error(nil); err == nil; {
		var n int
		_ = t.far.SetReadDeadline(time.Now().Add(pingEvery)) // If the pipe is closed, the read says so.
		switch n, err = t.far.Read(buffer); {
		case err == nil:
			err = t.send(&spdy.DataFrame{StreamId: dataStream, Data: buffer[:n]})
		case errors.Is(err, os.ErrDeadlineExceeded):
			err = t.send(&spdy.PingFrame{Id: 1})
		}
	}
}

// end has nobody to tell: the caller finds the pipe closed.
func (t *tunnel) end() { _, _ = t.far.Close(), t.wire.Close() }

// Close also frees a send that waits on a dead peer.
func (t *tunnel) Close() error {
	err := t.Conn.Close()
	t.end()
	return err
}
