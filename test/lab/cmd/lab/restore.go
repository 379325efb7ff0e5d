package main

import (
	"context"
	"errors"
)

// restoreProduction needs real nodes, since a simulated etcd has no data.
func restoreProduction(ctx context.Context, s *stage) error {
	s.say("An EtcdPolicy names an S3 server and a key. Production gets a ConfigMap, and then a snapshot.")
	production := s.lab.Cluster("default", "production")
	kubeconfig, err := production.WorkloadKubeconfig(ctx)
	if err := errors.Join(err, saveSnapshots(ctx, s.lab)); err != nil {
		return err
	}
	if err := s.kubectlEach(ctx, [][]string{
		{"delete", "cluster/dev", "--wait=false"},
		{"--kubeconfig", kubeconfig, "create", "configmap", "precious"},
		{"keelson", "snapshot", production.Name},
		{"keelson", "snapshots", production.Name},
	}); err != nil {
		return err
	}
	s.say("Now its only node loses power, for good.")
	if err := production.PowerOff(); err != nil {
		return err
	}
	return s.kubectlEach(ctx, [][]string{
		{"keelson", "restore", production.Name, "--latest", "--confirm", production.Name},
		{"--kubeconfig", kubeconfig, "get", "configmap", "precious"},
	})
}
