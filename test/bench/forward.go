package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/keelson/keelson/test/lab"
)

// forwardEtcd runs kubectl port-forward to the etcd of a cluster's first Machine, and returns the address to use.
func (b bench) forwardEtcd(ctx context.Context, cluster *lab.Cluster) (address string, stop func(), _ error) {
	machines, machinesErr := cluster.Machines(ctx)
	kubeconfig, kubeconfigErr := cluster.WorkloadKubeconfig(ctx)
	programs, err := b.BinDir(ctx, b.DefaultVersion())
	if err := errors.Join(machinesErr, kubeconfigErr, err); err != nil {
		return "", nil, err
	}
	pod := "etcd-" + machines[0].Status.NodeRef.Name
	cmd := exec.CommandContext(ctx, filepath.Join(programs, "kubectl"), "--kubeconfig", kubeconfig, "-n", "kube-system", "port-forward", "--address=127.0.0.1", pod, ":2379")
	// Keelson speaks plain SPDY. kubectl's default wraps that in a WebSocket, which would cost etcdctl more.
	cmd.Env = append(cmd.Environ(), "KUBECTL_PORT_FORWARD_WEBSOCKETS=false")
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, err
	}
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() } // It ends only when it is killed.
	if _, err := fmt.Fscanf(bufio.NewReader(output), "Forwarding from %s", &address); err != nil {
		stop()
		return "", nil, fmt.Errorf("kubectl port-forward names no address: %w", err)
	}
	return address, stop, nil
}
