// Package portforward connects to a port of a Pod through its API server.
//
// client-go's dialer keeps a megabyte of header compression for the life of each connection, which would be most of the
// manager's memory while a fleet rolls. This one uses the same framing library, and lets that go once the streams are open.
package portforward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	protocols "k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/client-go/rest"
	tunneling "k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/websocket"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Dial connects to a Pod's port. The context bounds only the dial.
func Dial(ctx context.Context, config *rest.Config, pod client.ObjectKey, port int) (net.Conn, error) {
	wire, err := upgrade(ctx, config, pod)
	if err != nil {
		return nil, fmt.Errorf("port-forward to %q: %w", pod.Name, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = wire.Close() })
	conn, err := open(wire, port)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = wire.Close()
		return nil, fmt.Errorf("port-forward to %q: %w", pod.Name, err)
	}
	return conn, nil
}

// upgrade returns a connection to the API server that has switched to SPDY.
func upgrade(ctx context.Context, config *rest.Config, pod client.ObjectKey) (io.ReadWriteCloser, error) {
	// The name can come from etcd's member list.
	if len(rest.IsValidPathSegmentName(pod.Name)) > 0 {
		return nil, errors.New("that is not a Pod's name")
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := http1Transport(config)
	if err != nil {
		return nil, err
	}
	url := server.JoinPath("api/v1/namespaces", pod.Namespace, "pods", pod.Name, "portforward").String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	request.Header.Set("X-Stream-Protocol-Version", protocols.PortForwardV1Name)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if wire, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
		return wire, nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 400)) // The status alone will do.
	refusal := errors.Join(fmt.Errorf("the API server answers %d: %q", response.StatusCode, reason), response.Body.Close())
	if response.StatusCode == http.StatusNotFound {
		return nil, refusal
	}
	wire, err := insideWebSocket(ctx, config, url)
	if err != nil {
		return nil, errors.Join(refusal, err)
	}
	return wire, nil
}

// insideWebSocket gets past a proxy that allows no other upgrade.
func insideWebSocket(ctx context.Context, config *rest.Config, url string) (io.ReadWriteCloser, error) {
	transport, holder, err := websocket.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	conn, err := websocket.Negotiate(transport, holder, request, protocols.WebsocketsSPDYTunnelingPortForwardV1)
	if err != nil {
		return nil, fmt.Errorf("as a WebSocket: %w", err)
	}
	return tunneling.NewTunnelingConnection("client", conn), nil
}

// http1Transport is for one request. HTTP/2 cannot switch protocols.
func http1Transport(config *rest.Config) (http.RoundTripper, error) {
	clientTLS, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	if clientTLS != nil {
		clientTLS.NextProtos = nil
	}
	transport := &http.Transport{
		TLSClientConfig: clientTLS, Proxy: config.Proxy, DisableKeepAlives: true, Protocols: new(http.Protocols),
		DialContext: (&net.Dialer{Timeout: handshakeTimeout}).DialContext, TLSHandshakeTimeout: handshakeTimeout,
	}
	transport.Protocols.SetHTTP1(true)
	if transport.Proxy == nil {
		transport.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	return rest.HTTPWrappersForConfig(config, transport)
}
