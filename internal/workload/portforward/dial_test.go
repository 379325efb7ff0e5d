package portforward

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	frames "github.com/moby/spdystream/spdy"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	tunneling "k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// dialServer dials a server that is built on the kubelet's own stream library, and that offers HTTP/2 and sends pings.
func dialServer(ctx context.Context, t *testing.T, pod string, accept httpstream.NewStreamHandler) (net.Conn, error) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix/api/v1/namespaces/kube-system/pods/etcd-a/portforward" || r.Header.Get("Authorization") != "Bearer token" {
			http.Error(w, "no such Pod", http.StatusNotFound)
		} else if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err == nil {
			spdy.NewResponseUpgraderWithPings(time.Millisecond).UpgradeResponse(w, r, accept)
		}
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL + "/prefix", BearerToken: "token", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	return Dial(ctx, config, client.ObjectKey{Namespace: "kube-system", Name: pod}, 2379)
}

// serving runs serve on the stream of one kind for port 2379.
func serving(kind string, serve func(httpstream.Stream)) httpstream.NewStreamHandler {
	return func(stream httpstream.Stream, replied <-chan struct{}) error {
		if stream.Headers().Get("streamType") == kind && stream.Headers().Get("port") == "2379" {
			go func() {
				<-replied
				serve(stream)
			}()
		}
		return nil
	}
}

func TestDataFlowsBothWaysAfterTheDialsContextHasEnded(t *testing.T) {
	g, sent := NewWithT(t), bytes.Repeat([]byte("0123456"), 100_000)
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := dialServer(ctx, t, "etcd-a", serving("data", func(stream httpstream.Stream) {
		_, _ = io.CopyN(stream, stream, int64(len(sent)))
		_ = stream.Close()
	}))
	cancel()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(conn.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
	go func() { _, _ = conn.Write(sent) }()
	g.Expect(io.ReadAll(conn)).To(Equal(sent))
	g.Expect(conn.Close()).To(Succeed())
}

func TestAnErrorFromTheKubeletEndsTheConnection(t *testing.T) {
	conn, err := dialServer(t.Context(), t, "etcd-a", serving("error", func(stream httpstream.Stream) { _, _ = io.WriteString(stream, "connection refused") }))
	if err != nil {
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("cannot reach the port")))
		return
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // It fails if the connection has ended already.
	NewWithT(t).Expect(io.ReadAll(conn)).To(BeEmpty())
}

func TestAProxyThatAllowsOnlyWebSockets(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := (&websocket.Upgrader{Subprotocols: []string{"SPDY/3.1+portforward.k8s.io"}}).Upgrade(w, r, nil); err == nil {
			_, _ = spdy.NewServerConnection(tunneling.NewTunnelingConnection("server", conn), serving("data", func(stream httpstream.Stream) {
				_, _ = io.WriteString(stream, "hello")
				_ = stream.Close()
			}))
		}
	}))
	defer server.Close()
	conn, err := Dial(t.Context(), &rest.Config{Host: server.URL}, client.ObjectKey{Namespace: "kube-system", Name: "etcd-a"}, 2379)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(io.ReadAll(conn)).To(BeEquivalentTo("hello"))
}

type recording struct {
	io.Reader
	io.Writer
}

func (recording) Close() error { return nil }

func TestAConnectionMayBreakAtAnyByte(t *testing.T) {
	g, said := NewWithT(t), &bytes.Buffer{}
	framer, err := frames.NewFramer(said, nil)
	g.Expect(err).NotTo(HaveOccurred())
	for _, frame := range []frames.Frame{
		&frames.SynReplyFrame{StreamId: errorStream}, &frames.PingFrame{Id: 2}, &frames.SynReplyFrame{StreamId: dataStream},
		&frames.DataFrame{StreamId: dataStream, Data: []byte("hello")},
	} {
		g.Expect(framer.WriteFrame(frame)).To(Succeed())
	}
	for length := range said.Len() + 1 {
		var heard []byte
		if conn, err := open(recording{bytes.NewReader(said.Bytes()[:length]), io.Discard}, 2379); err == nil {
			heard, _ = io.ReadAll(conn)
		}
		g.Expect(string(heard) == "hello").To(Equal(length == said.Len()), "with %d bytes", length)
	}
}

func TestDialFails(t *testing.T) {
	g := NewWithT(t)
	_, err := dialServer(t.Context(), t, "etcd-b", nil)
	g.Expect(err).To(MatchError(ContainSubstring(`404: "no such Pod`)))

	_, err = dialServer(t.Context(), t, "etcd-b/../etcd-a", nil)
	g.Expect(err).To(MatchError(ContainSubstring("not a Pod's name")))

	_, err = dialServer(t.Context(), t, "etcd-a", func(httpstream.Stream, <-chan struct{}) error { return io.EOF })
	g.Expect(err).To(MatchError(ContainSubstring("ended the stream")))

	ctx, cancel := context.WithCancel(t.Context())
	_, err = dialServer(ctx, t, "etcd-a", func(httpstream.Stream, <-chan struct{}) error {
		cancel()
		<-t.Context().Done()
		return nil
	})
	g.Expect(err).To(MatchError(context.Canceled))
}
