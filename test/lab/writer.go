package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	writeInterval = 200 * time.Millisecond
	writeTimeout  = 5 * time.Second
	writerLabel   = "keelson.cluster.x-k8s.io/lab-writer"
)

// KubernetesServiceAddress is where Pods reach their API servers: the first address of kubeadm's default range.
const KubernetesServiceAddress = "10.96.0.1:443"

// Writer creates a ConfigMap five times a second through a cluster's load balancer, and remembers which were acknowledged.
// It has a connection of its own. It does not wait for one answer to send the next write, or a long stall would count as one failure.
type Writer struct {
	cluster  *Cluster
	workload client.Client
	id       string
	cancel   context.CancelFunc
	done     chan struct{}

	mu           sync.Mutex
	lastSuccess  time.Time
	acknowledged sets.Set[string]
	report       WriteReport
}

// WriteReport is what a Writer saw.
type WriteReport struct {
	Acknowledged int
	// Failed writes may still have been stored.
	Failed []FailedWrite
	// LongestGap is the longest time with no acknowledgement.
	LongestGap time.Duration
	// Lost names the acknowledged writes that the cluster no longer has.
	Lost []string
}

// FailedWrite is a write that was not acknowledged.
type FailedWrite struct {
	Sent, GivenUp time.Time
	Err           error
}

// StartWriter starts a Writer, which runs until Stop or the end of the context.
func (c *Cluster) StartWriter(ctx context.Context) (*Writer, error) {
	config, err := c.WorkloadRESTConfig(ctx)
	if err != nil {
		return nil, err
	}
	// client-go shares a connection among clients that have no dialer of their own.
	config.Dial = (&net.Dialer{}).DialContext
	return c.startWriter(ctx, config)
}

// StartServiceWriter starts a Writer that goes through the kubernetes Service, from a Machine's node. It needs ClusterSpec.KubeProxy.
func (c *Cluster) StartServiceWriter(ctx context.Context, machineName string) (*Writer, error) {
	config, err := c.WorkloadRESTConfig(ctx)
	if err != nil {
		return nil, err
	}
	from, err := c.Node(ctx, machineName)
	if err != nil {
		return nil, err
	}
	config.Host, config.Dial = "https://"+KubernetesServiceAddress, from.Dial
	return c.startWriter(ctx, config)
}

// StartWriterAt starts a Writer that goes to the API server at an address. It makes a new connection for each write, since one
// that is open cannot follow an address to another node.
func (c *Cluster) StartWriterAt(ctx context.Context, address string) (*Writer, error) {
	config, err := c.WorkloadRESTConfig(ctx)
	if err != nil {
		return nil, err
	}
	config.Host, config.ServerName = "https://"+address, "kubernetes"
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	return c.startWriter(ctx, &rest.Config{Host: config.Host, QPS: -1, Transport: &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}})
}

func (c *Cluster) startWriter(ctx context.Context, config *rest.Config) (*Writer, error) {
	workload, err := client.New(config, client.Options{Scheme: c.home.Client.Scheme()})
	if err != nil {
		return nil, err
	}
	w := &Writer{cluster: c, workload: workload, id: rand.String(8), done: make(chan struct{}), acknowledged: sets.New[string]()}
	ctx, w.cancel = context.WithCancel(ctx)
	go w.run(ctx)
	return w, nil
}

func (w *Writer) run(ctx context.Context) {
	defer close(w.done)
	var writes sync.WaitGroup
	defer writes.Wait()
	w.lastSuccess = time.Now()
	for i, tick := 0, time.Tick(writeInterval); ctx.Err() == nil; i++ {
		writes.Go(func() { w.attempt(ctx, fmt.Sprintf("write-%s-%d", w.id, i)) })
		<-tick
	}
}

func (w *Writer) attempt(ctx context.Context, name string) {
	sent := time.Now()
	err := w.write(ctx, name)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.report.LongestGap = max(w.report.LongestGap, time.Since(w.lastSuccess))
	if err == nil {
		w.acknowledged.Insert(name)
		w.lastSuccess = time.Now()
	} else if ctx.Err() == nil {
		w.report.Failed = append(w.report.Failed, FailedWrite{Sent: sent, GivenUp: time.Now(), Err: err})
	}
}

func (w *Writer) write(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return w.workload.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{writerLabel: w.id}},
	})
}

// Stop ends the writing and reads everything back, to find what was lost.
func (w *Writer) Stop(ctx context.Context) (WriteReport, error) {
	w.cancel()
	<-w.done
	var stored corev1.ConfigMapList
	if err := w.cluster.waitFor(ctx, "serve its writes back", func(ctx context.Context) error {
		return w.workload.List(ctx, &stored, client.InNamespace(metav1.NamespaceDefault), client.MatchingLabels{writerLabel: w.id})
	}); err != nil {
		return w.report, err
	}
	lost := w.acknowledged.Clone()
	for _, configMap := range stored.Items {
		lost.Delete(configMap.Name)
	}
	w.report.Acknowledged, w.report.Lost = w.acknowledged.Len(), sets.List(lost)
	return w.report, nil
}
