package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/keelson/keelson/test/lab"
)

const (
	clusterName = "demo"
	gate        = "NodeLocalCRISocket"
	gatePatch   = `{"spec":{"kubeadmConfigSpec":{"clusterConfiguration":{"featureGates":{"` + gate + `":true}}}}}`
	vipPatch    = `{"spec":{"kubeadmConfigSpec":{"files":[{"path":"/etc/kubernetes/manifests/kube-vip.yaml","content":"# a newer kube-vip"}]}}}`

	policy = `
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata: {name: demo}
spec:
  clusterSelector: {}
  start: WithVersionChange
`
)

type chapter struct {
	title string
	tell  func(context.Context, *stage) error
}

// chapters run in order, each on the cluster as the one before left it.
var chapters = []chapter{
	{"A control plane of three", createCluster},
	{"A feature gate is one patch", changeFeatureGate},
	{"A new kube-vip manifest waits", holdNewManifest},
	{"A flag that Kubernetes has removed", refuseRemovedFlag},
	{"An upgrade with no spare machine", upgradeWithoutSurge},
	{"An edit that would break the cluster", refuseScaleToOne},
	{"A management cluster stays off a blocked minor", refuseBlockedMinor},
	{"A change goes through dev before production", promoteChange},
}

func demo(ctx context.Context, l *lab.Lab) error {
	if _, err := exec.LookPath("kubectl-keelson"); err != nil {
		return errors.New("the demo needs kubectl-keelson on PATH: run it with make demo")
	}
	s := &stage{lab: l}
	story := chapters
	if l.Nodes() == lab.Kubeadm {
		story = slices.Insert(slices.Clone(story), 1, chapter{"A flag changes in place, with no new Machine", changeInPlace})
		story = append(story, chapter{"A way back when etcd is lost", restoreProduction})
	}
	for i, chapter := range story {
		s.say("=== %d. %s ===", i+1, chapter.title)
		if err := chapter.tell(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", chapter.title, err)
		}
	}
	s.say("That is the end. To try it yourself: make lab NODES=%s", l.Nodes())
	return nil
}

func createCluster(ctx context.Context, s *stage) error {
	machines := "simulated machines"
	if s.lab.Nodes() == lab.Kubeadm {
		machines = "real kubeadm nodes"
	}
	s.say("Creating the cluster %q: 3 replicas of %s on %s.", clusterName, lab.OldVersion, machines)
	spec := lab.ClusterSpec{Namespace: "default", Name: clusterName, Version: lab.OldVersion, Replicas: 3}
	if s.lab.Nodes() == lab.Kubeadm {
		spec.Images = []string{s.lab.NodeHelperArchive()}
	}
	s.cluster = s.lab.Cluster(spec.Namespace, spec.Name)
	if _, err := s.follow(ctx, func() error {
		_, err := s.lab.CreateCluster(ctx, spec)
		return err
	}); err != nil {
		return err
	}
	return s.kubectl(ctx, "get", "machines", "-o", "custom-columns=NAME:.metadata.name,VERSION:.spec.version,PHASE:.status.phase")
}

func changeFeatureGate(ctx context.Context, s *stage) error {
	s.say("Turning on a kubeadm feature gate replaces the Machines. By default a new one joins before an old one goes.")
	history, err := s.follow(ctx, func() error { return s.patchKCP(ctx, gatePatch) })
	if err != nil {
		return err
	}
	sayBounds(s, history)

	s.say("The gate is now in kubeadm-config, which kubeadm reads from the workload cluster when a node joins:")
	kubeconfig, err := s.cluster.WorkloadKubeconfig(ctx)
	if err != nil {
		return err
	}
	if err := s.kubectl(ctx, "--kubeconfig", kubeconfig, "-n", "kube-system", "get", "configmap", "kubeadm-config",
		"-o", "jsonpath={.data.ClusterConfiguration}"); err != nil {
		return err
	}
	config, err := s.cluster.KubeadmConfig(ctx)
	if err == nil && !config.FeatureGates[gate] {
		return fmt.Errorf("kubeadm-config lacks the gate %s", gate)
	}
	return err
}

func holdNewManifest(ctx context.Context, s *stage) error {
	s.say("Under this policy, a change that is no upgrade waits for the next one that is:\n\n%s", strings.TrimSpace(policy))
	if err := s.kubectlWithInput(ctx, policy, "apply", "-f", "-"); err != nil {
		return err
	}
	return s.kubectlEach(ctx, [][]string{
		{"wait", "rolloutpolicy/demo", "--for=jsonpath={.status.current}=1", "--timeout=1m"},
		{"patch", "kcp", clusterName, "--type=merge", "-p", vipPatch},
		{"wait", "kcp/" + clusterName, "--for=condition=RolloutHeld", "--timeout=1m"},
		{"keelson", "status", clusterName},
		{"get", "rolloutpolicies"},
	})
}

func upgradeWithoutSurge(ctx context.Context, s *stage) error {
	s.say("With maxSurge 0 an old Machine goes first, so the upgrade never needs a fourth. The held manifest rides along.")
	patch := `{"spec":{"version":"` + lab.NewVersion + `","rollout":{"strategy":{"type":"RollingUpdate","rollingUpdate":{"maxSurge":0}}}}}`
	history, err := s.follow(ctx, func() error { return s.patchKCP(ctx, patch) })
	if err != nil {
		return err
	}
	sayBounds(s, history)
	if err := s.kubectl(ctx, "keelson", "history", clusterName); err != nil {
		return err
	}
	return s.kubectl(ctx, "keelson", "status", clusterName)
}

func refuseScaleToOne(ctx context.Context, s *stage) error {
	s.say("With one replica and maxSurge 0, the next rollout would have to delete the only Machine. Keelson refuses:")
	return refusedFor("maxSurge", s.kubectl(ctx, "scale", "kcp", clusterName, "--replicas=1"))
}

func sayBounds(s *stage, history lab.History) {
	s.say("%d Machines were created and %d deleted. There were never more than %d, nor fewer than %d.",
		len(history.Created), len(history.Deleted), history.Max, history.Min)
}
