package main

import (
	"context"
	"strings"

	"github.com/keelson/keelson/test/lab"
)

const (
	stages = `
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata: {name: dev}
spec:
  clusterSelector: {matchLabels: {env: dev}}
---
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata: {name: production}
spec:
  clusterSelector: {matchLabels: {env: production}}
  after: {policy: dev, bake: 20s}
`
	motdPatch = `{"spec":{"kubeadmConfigSpec":{"files":[{"path":"/etc/motd","content":"promoted"}]}}}`
)

func promoteChange(ctx context.Context, s *stage) error {
	s.say("Two small clusters take the place of the first, under these policies:\n\n%s", strings.TrimSpace(stages))
	if err := s.kubectl(ctx, "delete", "rolloutpolicy/demo", "cluster/"+clusterName, "--wait=false"); err != nil {
		return err
	}
	if err := s.kubectlWithInput(ctx, stages, "apply", "-f", "-"); err != nil {
		return err
	}
	var clusters []*lab.Cluster
	for _, name := range []string{"dev", "production"} {
		cluster, err := s.lab.CreateCluster(ctx, lab.ClusterSpec{Name: name, Labels: map[string]string{"env": name}, Images: []string{s.lab.NodeHelperArchive()}})
		if err != nil {
			return err
		}
		clusters = append(clusters, cluster)
	}
	for _, cluster := range clusters {
		if err := cluster.WaitSettled(ctx); err != nil {
			return err
		}
	}
	s.say("Both get the same change at once, as from a ClusterClass. Production waits until dev has had it, and has been well for the bake.")
	return s.kubectlEach(ctx, [][]string{
		{"patch", "kcp", "dev", "production", "--type=merge", "-p", motdPatch},
		{"wait", "kcp/production", "--for=condition=RolloutHeld", "--timeout=1m"},
		{"keelson", "status", "--by-policy", "-l", "env"},
		{"keelson", "status", "dev", "--wait", "--timeout=10m"},
		{"keelson", "status", "--by-policy", "-l", "env"},
		{"keelson", "status", "production", "--wait", "--timeout=10m"},
	})
}
