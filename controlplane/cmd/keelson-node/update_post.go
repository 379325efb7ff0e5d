package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson/keelson/internal/inplace/order"
)

const systemNamespace = metav1.NamespaceSystem

// cluster is the node's cluster, through its endpoint. A node whose own API server is down can so still report.
type cluster struct {
	core   coreclient.CoreV1Interface
	leases coordinationclient.LeasesGetter
}

func connectAsAdmin(node disk) (c cluster, _ error) {
	config, err := clientcmd.BuildConfigFromFlags("", node.path(order.KubernetesDir+"/admin.conf"))
	if err != nil {
		return c, fmt.Errorf("reading admin.conf: %w", err)
	}
	// With HTTP/1.1, a request that times out takes its dead connection with it.
	config.NextProtos, config.Timeout, config.QPS = []string{"http/1.1"}, 3*time.Second, -1
	if c.core, err = coreclient.NewForConfig(config); err != nil {
		return c, err
	}
	c.leases, err = coordinationclient.NewForConfig(config)
	return c, err
}

// secrets is the part of the API that the post needs.
type secrets interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (*corev1.Secret, error)
	Update(ctx context.Context, secret *corev1.Secret, options metav1.UpdateOptions) (*corev1.Secret, error)
}

// post reads and writes the Secret in the background, so that no step of an update waits for an API server.
type post struct {
	id      string
	secrets secrets

	mu     sync.Mutex
	report order.Report
	// data is the Secret's as last read, which is empty if there is none. heard is false until the first reading.
	data  map[string][]byte
	heard bool
}

func (p *post) keepInTouch(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, glance) {
		secret, err := p.secrets.Get(ctx, order.SecretName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			secret, err = &corev1.Secret{}, nil
		}
		if err != nil {
			continue
		}
		p.mu.Lock()
		report := p.report
		p.data, p.heard = secret.Data, true
		p.mu.Unlock()
		if letters := order.Read(secret.Data); letters.ID == p.id && report.Phase != order.Unheard && report != letters.Report {
			secret = secret.DeepCopy()
			secret.Data[order.ReportKey] = report.Encode()
			_, _ = p.secrets.Update(ctx, secret, metav1.UpdateOptions{}) // The next reading shows whether that worked.
		}
	}
}

func (p *post) send(report order.Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = report
}

func (p *post) last() (_ order.Letters, heard bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return order.Read(p.data), p.heard
}

// await returns the Letters, and the sealed Order beside them, once they are as wanted.
func (p *post) await(ctx context.Context, wanted func(order.Letters) bool) (letters order.Letters, sealed []byte) {
	for ; ctx.Err() == nil; sleep(ctx, glance/10) {
		p.mu.Lock()
		data, heard := p.data, p.heard
		p.mu.Unlock()
		if heard && wanted(order.Read(data)) {
			return order.Read(data), data[order.OrderKey]
		}
	}
	return order.Letters{}, nil
}

// sendLast returns once the Secret has a Report, or is no longer this Order's.
func (p *post) sendLast(ctx context.Context, report order.Report) error {
	p.send(report)
	p.await(ctx, func(l order.Letters) bool { return l.ID != p.id || l.Report == report })
	return ctx.Err()
}
