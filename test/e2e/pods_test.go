package e2e

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/clusterctl"
)

func repository(t *testing.T) *clusterctl.Repository {
	t.Helper()
	built, err := env.Repository(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return built
}

// forPods fits a cluster out to run providers.
func forPods(t *testing.T, spec lab.ClusterSpec) lab.ClusterSpec {
	spec.KubeProxy, spec.Images = true, repository(t).Images
	return spec
}

// newSeed returns a real cluster of one node that is ready for clusterctl init.
func newSeed(t *testing.T, name string) *lab.Management {
	t.Helper()
	s := newCluster(t, forPods(t, lab.ClusterSpec{Name: name}))
	s.settle()
	return s.promote(t)
}

// promote lasts as long as the given test, which may outlast the story's.
func (s story) promote(t *testing.T) *lab.Management {
	t.Helper()
	m, stop, err := s.cluster.Promote(s.ctx)
	s.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			s.must(m.DumpObjects(s.cluster.Name + ".yaml"))
		}
		s.must(stop())
	})
	return m
}

// newClusterIn creates a cluster in a management cluster of real nodes. Its nodes are killed when the test ends.
func newClusterIn(t *testing.T, home *lab.Management, spec lab.ClusterSpec) story {
	t.Helper()
	s := storyOf(t, nil)
	var err error
	s.cluster, err = home.CreateCluster(s.ctx, spec)
	s.must(err)
	t.Cleanup(func() { s.must(s.cluster.PowerOff()) })
	return s
}

func shell(t *testing.T, m *lab.Management, script string) string {
	t.Helper()
	out, err := m.Shell(t.Context(), script)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("$ %s\n%s", strings.TrimSpace(script), out)
	return out
}

// documented returns the first shell block under a heading of a page in docs.
func documented(t *testing.T, page, heading string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(env.RepoDir(), "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("(?s)\n##+ " + regexp.QuoteMeta(heading) + "\n.*?```sh\n(.*?)```").FindSubmatch(text)
	if block == nil {
		t.Fatalf("docs/%s has no shell block under %q", page, heading)
	}
	return string(block[1])
}

// installKeelson follows docs/install.md, and adds the lab's infrastructure provider.
func installKeelson(t *testing.T, m *lab.Management, exports string) {
	t.Helper()
	shell(t, m, exports+"\n"+documented(t, "install.md", "Install"))
	// clusterctl init looks for cert-manager by creating an Issuer in this namespace, and then deletes the namespace.
	// While that deletion lasts, the next init would conclude that cert-manager is missing and try to download it.
	shell(t, m, "kubectl wait --for=delete namespace/cert-manager-test --timeout=3m")
	shell(t, m, "clusterctl init --infrastructure "+clusterctl.Infrastructure)
	awaitWebhooks(t, m)
}

// awaitWebhooks allows for kube-proxy, which routes to a Pod a moment after clusterctl has seen it ready.
func awaitWebhooks(t *testing.T, m *lab.Management) {
	t.Helper()
	kcp := env.NewKCP(lab.ClusterSpec{Name: "probe"})
	cluster := &clusterv1.Cluster{ObjectMeta: kcp.ObjectMeta, Spec: clusterv1.ClusterSpec{InfrastructureRef: kcp.Spec.MachineTemplate.Spec.InfrastructureRef}}
	for _, object := range []client.Object{kcp, cluster, &bootstrapv1.KubeadmConfig{ObjectMeta: kcp.ObjectMeta, Spec: kcp.Spec.KubeadmConfigSpec}} {
		gomega.NewWithT(t).Eventually(m.Client.Create).WithArguments(t.Context(), object, client.DryRunAll).WithTimeout(time.Minute).Should(gomega.Succeed())
	}
}

// keelsonPod waits for the manager's one Pod to be ready.
func (s story) keelsonPod() corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	s.Eventually(func(ctx context.Context) ([]corev1.Pod, error) {
		err := s.cluster.Home().Client.List(ctx, &pods, client.InNamespace(lab.KeelsonNamespace))
		return pods.Items, err
	}).WithContext(s.ctx).Should(gomega.ConsistOf(gomega.HaveField("Status.ContainerStatuses", gomega.ConsistOf(gomega.HaveField("Ready", true)))))
	return pods.Items[0]
}

// expectCleanLog checks that Keelson's Pod has done something, and that it lacked no right.
func (s story) expectCleanLog(done string) {
	s.t.Helper()
	log, err := s.cluster.Home().Kubectl(s.ctx, "logs", "-n", lab.KeelsonNamespace, s.keelsonPod().Name)
	s.must(err)
	s.Expect(log).To(gomega.ContainSubstring(done))
	s.Expect(regexp.MustCompile(`(?im)^.*forbidden.*$`).FindAllString(log, 5)).To(gomega.BeEmpty())
}

// awaitController returns once a controller has passed a new label on to every Machine: it has then seen them all, and judged them.
func (s story) awaitController(label string) {
	s.t.Helper()
	s.Eventually(s.cluster.Patch).WithArguments(s.ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.MachineTemplate.ObjectMeta.Labels = map[string]string{label: ""}
	}).Should(gomega.Succeed())
	s.Eventually(s.machines).Should(gomega.HaveEach(gomega.HaveField("Labels", gomega.HaveKey(label))))
}
