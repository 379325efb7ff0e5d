package main

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
)

// kubeletPort is open on every node that is up.
const kubeletPort = "10250"

// silence explains why a member does not answer. A timeout explains nothing: a firewall gives the same as a dead host.
type silence struct {
	kubeletPort string
	// proc is where the kernel shows its table of neighbours.
	proc string
}

// isDown reports whether there is evidence that no etcd runs at a URL.
func (s silence) isDown(ctx context.Context, member string) bool {
	address, err := url.Parse(member)
	if err != nil {
		return false
	}
	if errors.Is(connect(ctx, address.Host), syscall.ECONNREFUSED) {
		// A firewall that rejects everything refuses the kubelet's port too.
		return connect(ctx, net.JoinHostPort(address.Hostname(), s.kubeletPort)) == nil
	}
	return s.isOffTheLink(net.ParseIP(address.Hostname()))
}

func connect(ctx context.Context, address string) error {
	conn, err := (&net.Dialer{Timeout: statusTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// isOffTheLink reports whether an address on this node's own network has just failed to answer ARP, which no firewall keeps a host from.
// A cloud's network answers for every address, so there this is never true.
func (s silence) isOffTheLink(address net.IP) bool {
	kernel, err := procfs.NewFS(s.proc)
	if err != nil {
		return false
	}
	neighbours, _ := kernel.GatherARPEntries() // A table that cannot be read is no evidence.
	neighbours = slices.DeleteFunc(neighbours, func(n procfs.ARPEntry) bool { return !n.IPAddr.Equal(address) })
	return len(neighbours) > 0 && !slices.ContainsFunc(neighbours, func(n procfs.ARPEntry) bool { return n.IsComplete() })
}
