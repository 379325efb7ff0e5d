package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/keelson/keelson/internal/inplace/order"
)

const (
	// drainFor is how long an API server that takes no more connections gets to finish its requests. After that it only holds
	// its watches open, until the kubelet kills it half a minute later.
	drainFor = 3 * time.Second
	// kubeletLag is how long the kubelet takes to see that a Pod has ended. One of the same name that comes sooner waits ten seconds.
	kubeletLag = time.Second
)

func (n *nodePods) endAPIServer(ctx context.Context, fullGrace bool) error {
	manifest := order.ManifestOf(order.APIServer)
	old, _ := readStaticPod(n.disk.path(manifest)) // With no manifest, there is no server to wait for.
	server := findProcess(old.commandLine())
	if err := n.disk.write(manifest, nil); err != nil {
		return err
	}
	defer sleep(ctx, kubeletLag)
	if server == nil {
		return nil
	}
	_, address := probeAddress(old)
	var closed time.Time
	for ; ctx.Err() == nil && !errors.Is(server.Signal(syscall.Signal(0)), os.ErrProcessDone); sleep(ctx, glance/2) {
		switch {
		case fullGrace || address == "":
		case closed.IsZero() && errors.Is(connect(ctx, address), syscall.ECONNREFUSED):
			closed = time.Now()
		case !closed.IsZero() && time.Since(closed) >= drainFor:
			// The kubelet has sent the first such signal, and the second makes it exit. If that is not allowed, it only takes longer.
			_ = server.Signal(syscall.SIGTERM)
		}
	}
	return nil
}

// findProcess goes by the whole command line, since the node may run the API servers of other clusters as ordinary Pods.
func findProcess(commandLine []string) *os.Process {
	all, _ := procfs.AllProcs() // A server that is not found is left to the kubelet.
	for _, candidate := range all {
		if its, _ := candidate.CmdLine(); len(commandLine) > 1 && slices.Equal(its, commandLine) {
			process, _ := os.FindProcess(candidate.PID) // That cannot fail on Linux.
			return process
		}
	}
	return nil
}
