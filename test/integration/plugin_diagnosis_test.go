package integration_test

import (
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// swapAuthority puts an unrelated authority into one of the cluster's Secrets, and returns what puts the old one back.
func (s story) swapAuthority(purpose secret.Purpose) (restore func()) {
	stored, unrelated := get(s, secret.Name(s.cluster.Name, purpose), &corev1.Secret{}), &secret.Certificate{Purpose: purpose}
	s.must(unrelated.Generate())
	own := stored.Data
	s.change(stored, func() {
		stored.Data = map[string][]byte{secret.TLSCrtDataName: unrelated.KeyPair.Cert, secret.TLSKeyDataName: unrelated.KeyPair.Key}
	})
	return func() { s.change(stored, func() { stored.Data = own }) }
}

func TestPluginNamesTheCause(t *testing.T) {
	t.Parallel()
	const name = "plugin-cause"
	spec := lab.ClusterSpec{Name: name}
	s := newCluster(t, spec)
	step := s.steps()
	s.settle()

	step("the command line that the lab prints", func(s story) {
		dir, err := pluginDir()
		s.must(err)
		shell := exec.CommandContext(s.ctx, "sh", "-c", `PATH="$0:$PATH"; `+env.KubectlForShell(env.Kubeconfig)+" keelson status -n "+name, dir)
		s.Expect(shell.CombinedOutput()).To(ContainSubstring("1/1"))
	})
	step("an unrelated cluster CA", func(s story) {
		s.Eventually(func() bool { return s.machines()[0].Status.CertificatesExpiryDate.IsZero() }).Should(BeFalse())
		s.Expect(s.keelson("status", name)).To(exits(0, s.machines()[0].Status.CertificatesExpiryDate.UTC().Format("2006-01-02")))
		s.Expect(s.keelson("doctor", name)).To(exits(0))
		defer s.swapAuthority(secret.ClusterCA)()
		s.Expect(s.keelson("doctor", name, "--for=move")).To(exits(1, "WrongAuthority", "Secret "+name+"-ca is not the one"))
	})
	step("an unrelated etcd CA is no lost quorum", func(s story) {
		restore := s.swapAuthority(secret.EtcdCA)
		s.Eventually(s.condition(v1alpha1.OutageCondition)).Should(And(HavePrefix("True/EtcdUnreachable"), ContainSubstring("TLS fails")))
		s.Expect(s.keelson("status", name)).To(exits(0, "State: etcd-unreachable", "Outage: Since 2", "on Node "+s.names()[0]+", TLS fails"))
		s.Expect(s.keelson("doctor", name, "--for=health")).To(exits(1, "problem Outage"))
		s.Expect(s.kubectlApply(s.writeManifest(manifestOf(spec, withFile("new"))), "--dry-run=server")).To(ContainSubstring("as soon as it can: The cluster's API server answers, but its etcd"))
		s.Expect(s.metrics()).To(And(MatchRegexp(`keelson_control_planes_outage\{reason="EtcdUnreachable"\} [1-9]`), MatchRegexp(`keelson_control_planes\{phase="down"\} [1-9]`)))
		s.Eventually(func() (string, error) {
			return env.Kubectl(s.ctx, "get", "events", "-n", name, "--field-selector=type=Warning,source=keelson")
		}, "3m", "2s").Should(ContainSubstring(v1alpha1.EtcdUnreachableReason))
		restore()
		s.Expect(s.keelson("status", name, "--wait", "--timeout=2m")).To(exits(0))
	})
	step("a kubelet of another version", func(s story) {
		node := &corev1.Node{}
		s.must(s.workload().Get(s.ctx, client.ObjectKey{Name: s.names()[0]}, node))
		node.Status.NodeInfo.KubeletVersion = "v1.33.9"
		// A simulated cluster has no status subresource.
		s.must(s.workload().Update(s.ctx, node))
		s.Eventually(func() pluginRun { return s.keelson("status", name) }, "1m", "2s").Should(exits(0, "State: degraded", "Problem: "+node.Name+`: The kubelet is "v1.33.9"`))
	})
}
