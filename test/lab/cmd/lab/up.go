package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/keelson/keelson/test/lab"
)

const welcome = `
The lab is up. In another terminal:

  export PATH=%[1]s/lab:%[1]s:$PATH

  kubectl get kubeadmcontrolplanes,machines
  kubectl keelson status
  kubectl patch kcp %[2]s --type=merge -p '%[3]s'
  workload get nodes

docs/tutorial.md goes on from here. Ctrl-C stops the lab and removes everything.
`

func up(ctx context.Context, l *lab.Lab) error {
	s := &stage{lab: l}
	if err := createCluster(ctx, s); err != nil {
		return err
	}
	if l.Nodes() == lab.Kubeadm {
		if err := saveSnapshots(ctx, l); err != nil {
			return err
		}
	}
	workload, err := s.cluster.WorkloadKubeconfig(ctx)
	if err != nil {
		return err
	}
	bin := filepath.Join(l.RepoDir(), "bin")
	scripts := filepath.Join(bin, "lab")
	defer func() { _ = os.RemoveAll(scripts) }()
	if err := errors.Join(writeKubectl(l, scripts, "kubectl", l.Kubeconfig), writeKubectl(l, scripts, "workload", workload)); err != nil {
		return err
	}
	fmt.Printf(welcome, bin, clusterName, gatePatch)
	for tick := time.Tick(time.Second); l.Crashed() == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
	return l.Crashed()
}

// saveSnapshots gives every Cluster an EtcdPolicy, with a store behind it.
func saveSnapshots(ctx context.Context, l *lab.Lab) error {
	store, err := l.StartStore(ctx)
	if err != nil {
		return err
	}
	return l.Client.Create(ctx, store.NewPolicy("demo"))
}

// writeKubectl writes a script that is kubectl for one cluster of the lab.
func writeKubectl(l *lab.Lab, dir, name, kubeconfig string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // A lab that runs as root is used from a terminal that does not.
		return err
	}
	script := "#!/bin/sh\nexec " + l.KubectlForShell(kubeconfig) + ` "$@"` + "\n"
	return os.WriteFile(filepath.Join(dir, name), []byte(script), 0o755) //nolint:gosec // A script must be executable.
}
