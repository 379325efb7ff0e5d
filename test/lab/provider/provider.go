// Package provider is the Cluster API infrastructure provider for real nodes. It runs inside the lab's own process.
package provider

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson/keelson/test/lab/balancer"
	"github.com/keelson/keelson/test/lab/node"
)

// Provider gives each LabCluster a load balancer and each LabMachine a real node.
type Provider struct {
	host *node.Host

	mu sync.Mutex
	// balancers is keyed by LabCluster, machines by LabMachine, and heldEtcd and scarce by Cluster.
	balancers map[client.ObjectKey]*balancer.Balancer
	machines  map[client.ObjectKey]*machine
	heldEtcd  map[client.ObjectKey]bool
	// scarce has the most control-plane hosts that a Cluster may have. Zero is no limit.
	scarce map[client.ObjectKey]int
	// HostDelay is how long each new host takes to come, as a time.Duration.
	HostDelay atomic.Int64
}

// machine is a LabMachine that has a node, or whose boot failed.
type machine struct {
	cluster client.ObjectKey
	node    *node.Node
	bootErr error
	// balancer is nil for a worker.
	balancer *balancer.Balancer
}

func (m *machine) apiServer() netip.AddrPort { return netip.AddrPortFrom(m.node.Address, 6443) }

// New returns a Provider that boots its nodes on host.
func New(host *node.Host) *Provider {
	return &Provider{
		host:      host,
		balancers: map[client.ObjectKey]*balancer.Balancer{},
		machines:  map[client.ObjectKey]*machine{},
		heldEtcd:  map[client.ObjectKey]bool{},
		scarce:    map[client.ObjectKey]int{},
	}
}

// Setup adds the provider's controllers to the manager of one management cluster. All share its nodes, as they would a cloud.
func (p *Provider) Setup(manager ctrl.Manager) error {
	r := reconciler{Provider: p, client: manager.GetClient()}
	return errors.Join(
		ctrl.NewControllerManagedBy(manager).For(newObject(ClusterKind)).Complete(reconcile.Func(r.reconcileCluster)),
		ctrl.NewControllerManagedBy(manager).For(newObject(MachineKind)).Complete(reconcile.Func(r.reconcileMachine)),
	)
}

// PowerOff kills the nodes of a Cluster.
func (p *Provider) PowerOff(cluster client.ObjectKey) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.machines {
		if m.cluster == cluster && m.node != nil {
			err = errors.Join(err, m.node.Kill())
		}
	}
	return err
}

// Stop ends all nodes and load balancers.
func (p *Provider) Stop() (err error) {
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

// LimitHosts gives a Cluster at most so many control-plane hosts, as on bare metal. A host is free once its Machine is deleted.
func (p *Provider) LimitHosts(cluster client.ObjectKey, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scarce[cluster] = most
}

// lacksHost reports whether a control-plane LabMachine has to wait for another to go.
func (p *Provider) lacksHost(cluster, labMachine client.ObjectKey) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var used int
	for key, m := range p.machines {
		if key != labMachine && m.cluster == cluster && m.balancer != nil {
			used++
		}
	}
	return p.scarce[cluster] > 0 && used >= p.scarce[cluster]
}

// SetBalancerBroken breaks or mends the load balancer of a Cluster that has control-plane nodes.
func (p *Provider) SetBalancerBroken(cluster client.ObjectKey, broken bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.machines {
		if m.cluster == cluster && m.balancer != nil {
			m.balancer.SetBroken(broken)
		}
	}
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
