// Package provider is the Cluster API infrastructure provider for real nodes. It runs inside the lab's own process.
package provider

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson/keelson/test/lab/balancer"
	"github.com/keelson/keelson/test/lab/manifests"
	"github.com/keelson/keelson/test/lab/node"
)

// Provider gives each LabCluster a load balancer and each LabMachine a real node.
type Provider struct {
	client client.Client
	host   *node.Host
	cancel context.CancelFunc
	done   chan error

	mu sync.Mutex
	// balancers is keyed by LabCluster, machines by LabMachine and heldEtcd by Cluster.
	balancers map[client.ObjectKey]*balancer.Balancer
	machines  map[client.ObjectKey]*machine
	heldEtcd  map[client.ObjectKey]bool
}

// machine is a LabMachine that has a node, or whose boot failed.
type machine struct {
	node    *node.Node
	bootErr error
	// balancer is nil for a worker.
	balancer *balancer.Balancer
}

func (m *machine) apiServer() netip.AddrPort { return netip.AddrPortFrom(m.node.Address, 6443) }

// Start installs the provider's CRDs and serves them until Stop.
func Start(ctx context.Context, restConfig *rest.Config, admin client.Client, host *node.Host, log io.Writer) (*Provider, error) {
	if err := manifests.InstallCRDs(ctx, admin, crds()...); err != nil {
		return nil, err
	}
	manager, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme:     admin.Scheme(),
		Logger:     logr.FromSlogHandler(slog.NewTextHandler(log, nil)),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: ptr.To(true)},
		Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true, DisableFor: []client.Object{&corev1.Secret{}}}},
	})
	if err != nil {
		return nil, err
	}
	p := &Provider{
		client: manager.GetClient(), host: host, done: make(chan error, 1),
		balancers: map[client.ObjectKey]*balancer.Balancer{},
		machines:  map[client.ObjectKey]*machine{},
		heldEtcd:  map[client.ObjectKey]bool{},
	}
	if err := errors.Join(
		ctrl.NewControllerManagedBy(manager).For(newObject(ClusterKind)).Complete(reconcile.Func(p.reconcileCluster)),
		ctrl.NewControllerManagedBy(manager).For(newObject(MachineKind)).Complete(reconcile.Func(p.reconcileMachine)),
	); err != nil {
		return nil, err
	}
	ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() { p.done <- manager.Start(ctx) }()
	return p, nil
}

// Stop ends the provider, and all its nodes and load balancers.
func (p *Provider) Stop() error {
	p.cancel()
	err := <-p.done
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.machines {
		if m.node != nil {
			err = errors.Join(err, m.node.Kill())
		}
	}
	for _, b := range p.balancers {
		err = errors.Join(err, b.Close())
	}
	return err
}

// Node returns the node of a LabMachine.
func (p *Provider) Node(labMachine client.ObjectKey) (*node.Node, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.machines[labMachine]
	if m == nil {
		return nil, fmt.Errorf("%s has no node: it has not booted yet, or is gone", labMachine)
	}
	return m.node, m.bootErr
}

// HoldEtcdOfNextNode makes the next control-plane node of a Cluster boot with its etcd held.
func (p *Provider) HoldEtcdOfNextNode(cluster client.ObjectKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heldEtcd[cluster] = true
}

// Crashed returns an error for each node that could not boot or has halted by itself.
func (p *Provider) Crashed() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for key, m := range p.machines {
		err := m.bootErr
		if err == nil {
			err = m.node.Crashed()
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the node of %s: %w", key, err))
		}
	}
	return errors.Join(errs...)
}
