// Package etcd probes and changes a stacked etcd cluster, through port-forwards to its static Pods.
package etcd

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/util/certs"

	"github.com/keelson/keelson/internal/workload/portforward"
)

const (
	clientPort = 2379
	// Requests and answers are a few hundred bytes.
	window, buffer = 64 << 10, 4 << 10
	// idleAfter keeps connections through an operation, and linger through the last passes that it causes.
	idleAfter = 2 * time.Minute
	linger    = time.Second
)

// Pool keeps connections to the members of the clusters that are being worked on.
type Pool struct {
	// DialTimeout bounds a new connection with its first answer. CallTimeout bounds any later request.
	DialTimeout, CallTimeout time.Duration

	mu       sync.Mutex
	clusters map[types.UID]*Cluster
}

// Cluster is a handle on one etcd cluster.
type Cluster struct {
	pool   *Pool
	caCert []byte
	tls    *tls.Config
	idle   *time.Timer
	// forwarded has the Nodes whose last port-forward opened, so that a later failure is the member's own.
	forwarded sync.Map

	mu     sync.Mutex
	config *rest.Config
	conns  map[string]*grpc.ClientConn
}

// Cluster returns the handle on a Cluster's etcd, given its API server and its etcd CA.
func (p *Pool) Cluster(uid types.UID, config *rest.Config, ca *certs.KeyPair) (*Cluster, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.clusters[uid]
	if c == nil || !bytes.Equal(c.caCert, ca.Cert) || !c.idle.Stop() {
		clientTLS, err := clientConfig(ca)
		if err != nil {
			return nil, err
		}
		c = &Cluster{pool: p, caCert: ca.Cert, tls: clientTLS, conns: map[string]*grpc.ClientConn{}}
		c.idle = time.AfterFunc(idleAfter, func() { p.release(uid, c) })
		if p.clusters == nil {
			p.clusters = map[types.UID]*Cluster{}
		}
		p.clusters[uid] = c
	}
	c.idle.Reset(idleAfter)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.config = config
	return c, nil
}

// Done has a Cluster's connections closed, unless it is asked for again at once.
func (p *Pool) Done(uid types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.clusters[uid]; c != nil && c.idle.Stop() {
		c.idle.Reset(linger)
	}
}

func (p *Pool) release(uid types.UID, c *Cluster) {
	p.mu.Lock()
	if p.clusters[uid] == c {
		delete(p.clusters, uid)
	}
	p.mu.Unlock()
	c.disconnect(func(string) bool { return true })
}

// connection returns the connection to the member on a Node, and whether it has been used before.
func (c *Cluster) connection(node string) (*grpc.ClientConn, bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn, ok := c.conns[node]; ok {
		return conn, true, nil
	}
	conn, err := c.dial(c.config, node, window, buffer)
	if err != nil {
		return nil, false, err
	}
	c.conns[node] = conn
	return conn, false, nil
}

func (c *Cluster) dial(config *rest.Config, node string, window int32, buffer int) (*grpc.ClientConn, error) {
	conn, err := grpc.NewClient("passthrough:///etcd-"+node,
		grpc.WithTransportCredentials(credentials.NewTLS(c.tls)),
		// A fixed window spares each answer the ping that would measure the link.
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(buffer), grpc.WithWriteBufferSize(buffer),
		grpc.WithContextDialer(func(ctx context.Context, pod string) (net.Conn, error) {
			c.forwarded.Delete(node)
			conn, err := portforward.Dial(ctx, config, types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: pod}, clientPort)
			if err == nil {
				c.forwarded.Store(node, true)
			}
			return conn, err
		}))
	if err != nil {
		return nil, fmt.Errorf("connecting to etcd on Node %s: %w", node, err)
	}
	return conn, nil
}

func (c *Cluster) disconnect(match func(node string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for node, conn := range c.conns {
		if match(node) {
			// Closing can wait on a dead peer.
			go func() { _ = conn.Close() }()
			delete(c.conns, node)
		}
	}
}

// request asks one member something.
type request func(context.Context, *grpc.ClientConn) error

// call makes one request of the member on a Node. A connection that fails is not used again.
func (c *Cluster) call(ctx context.Context, node string, timeout time.Duration, ask request) error {
	conn, _, err := c.connection(node)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err = ask(ctx, conn); err != nil {
		c.disconnect(func(other string) bool { return other == node })
	}
	return err
}

// clientConfig makes a client certificate that lives only in memory. Its errors never quote the CA.
func clientConfig(ca *certs.KeyPair) (*tls.Config, error) {
	issuer, certErr := certs.DecodeCertPEM(ca.Cert)
	signer, keyErr := certs.DecodePrivateKeyPEM(ca.Key)
	if certErr != nil || keyErr != nil || issuer == nil || signer == nil {
		return nil, errors.New("the etcd CA's Secret lacks a PEM certificate in tls.crt or its key in tls.key: restore it")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making an etcd client key: %w", err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		// Clusters with etcd authentication turned on already grant this name.
		Subject:     pkix.Name{CommonName: "cluster-api.x-k8s.io"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    issuer.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, issuer, key.Public(), signer)
	if err != nil {
		return nil, fmt.Errorf("signing an etcd client certificate: %w", err)
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Cert)
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		// A member is dialed by its Pod's name, which its certificate does not carry, so only the chain is checked.
		InsecureSkipVerify: true, //nolint:gosec // See VerifyConnection.
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates {
				options.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		},
	}, nil
}
