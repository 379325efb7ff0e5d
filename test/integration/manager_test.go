package integration_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestManagerAsAWhole(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "manager", Mutate: withFile("old")})
	s.settle()
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	s.patch(withFile("new"))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.Eventually(func() bool { return s.machines()[0].Status.CertificatesExpiryDate.IsZero() }).Should(BeFalse())
	old, history := s.names(), s.record()
	t.Cleanup(func() { s.must(env.SwapController(context.Background(), lab.Keelson)) })

	t.Run("a restart keeps a hold and writes nothing", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		s.must(env.SwapController(s.ctx, lab.Keelson, "--sync-period=1s"))
		s.Eventually(s.metrics).Should(MatchRegexp(`controller_runtime_reconcile_total\{controller="kubeadmcontrolplane",result="requeue_after"\} ([5-9]|\d\d)`))
		writes := regexp.MustCompile(`rest_client_requests_total\{.*host="` + regexp.QuoteMeta(strings.TrimPrefix(env.RESTConfig.Host, "https://")) + `",method="(\w+)"`)
		var methods []string
		for _, match := range writes.FindAllStringSubmatch(s.metrics(), -1) {
			methods = append(methods, match[1])
		}
		s.Expect(methods).To(HaveEach("GET"))
		s.Expect(history().Events).To(BeEmpty())
	})

	t.Run("a status that another has overwritten is put right", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		s.must(env.SwapController(s.ctx, lab.Keelson))
		for range 3 {
			s.must(env.Client.Status().Patch(s.ctx, s.kcp(), client.RawPatch(types.MergePatchType, []byte(`{"status": {"readyReplicas": 7}}`))))
			s.Eventually(s.kcp).Should(HaveField("Status.ReadyReplicas", HaveValue(BeEquivalentTo(1))))
		}
	})

	t.Run("it serves only what passes its watch filter", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		s.must(env.SwapController(s.ctx, lab.Keelson, "--watch-filter=other"))
		s.annotate(v1alpha1.HoldAnnotation, "")
		s.expectUntouched(history)
		s.annotate(v1alpha1.HoldAnnotation, "freeze")
		s.must(env.SwapController(s.ctx, lab.Keelson))
	})

	t.Run("shards of two namespaces share a policy, and either serves the webhooks", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		s.must(env.SwapController(s.ctx, lab.Keelson, "--namespace=kube-public"))
		stop, err := env.StartBeside(s.ctx, lab.Keelson, "--namespace="+s.cluster.Namespace)
		s.must(err)
		s.Eventually(os.ReadFile).WithArguments(env.LogFile("beside")).Should(MatchRegexp(`Starting workers.*rolloutpolicy`))
		writes, err := env.FollowWrites()
		s.must(err)
		s.addPolicy(v1alpha1.RolloutPolicySpec{})
		var statusWrites int
		countWrites := func() int {
			next, err := writes.Next()
			s.must(err)
			statusWrites += len(slices.DeleteFunc(next, func(w lab.Write) bool { return w.Refused || w.Resource != "rolloutpolicies/status" }))
			return statusWrites
		}
		s.Eventually(countWrites).Should(BeNumerically(">=", 2))
		s.Consistently(countWrites).Should(Equal(2))
		s.Expect(env.Kubectl(s.ctx, "patch", "kcp", "manager", "-n", "manager", "--dry-run=server", "--type=merge", `--patch={"spec": {"version": "v1.34.9"}}`)).
			To(ContainSubstring("this edit replaces 1 control-plane Machine"))
		s.must(stop())
		s.must(env.SwapController(s.ctx, lab.Keelson))
		s.must(env.Client.DeleteAllOf(s.ctx, &coordinationv1.Lease{}, client.InNamespace(lab.KeelsonNamespace)))
	})

	t.Run("with no right to read policies it still starts, and holds rollouts", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		role := &rbacv1.ClusterRole{}
		s.must(env.Client.Get(s.ctx, client.ObjectKey{Name: "system-manager"}, role))
		rules := slices.Clone(role.Rules)
		s.change(role, func() {
			role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "rolloutpolicies") })
		})
		s.must(env.RestartController(s.ctx))
		s.annotate(v1alpha1.HoldAnnotation, "")
		s.awaitHeld(v1alpha1.PolicyUnreadableReason)
		s.Expect(history().Events).To(BeEmpty())

		s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
		s.change(role, func() { role.Rules = rules })
		s.awaitHeld(v1alpha1.AwaitingApprovalReason)
		s.Eventually(env.Kubectl).WithArguments(s.ctx, "get", "rolloutpolicy", "manager", "-o", "jsonpath={.status.held}").Should(Equal("1"))
		s.annotate(v1alpha1.HoldAnnotation, "freeze")
	})

	t.Run("the shipped monitor can scrape it, and nobody else", func(t *testing.T) { storyOf(t, s.cluster).scrapeAsShipped() })

	t.Run("it takes its Lease with the shipped arguments, and no step once another has it", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		// The lab has its own certificates and ports.
		args := slices.DeleteFunc(shippedContainer(t).Args, regexp.MustCompile("cert-dir|diagnostics").MatchString)
		s.must(env.SwapController(s.ctx, lab.Keelson, args...))
		s.Eventually(s.metrics).Should(MatchRegexp(`leader_election_master_status\{name="keelson.*"\} 1`))

		lease := &coordinationv1.Lease{}
		s.must(env.Client.Get(s.ctx, client.ObjectKey{Namespace: lab.KeelsonNamespace, Name: "keelson-control-plane-manager-leader-election"}, lease))
		s.change(lease, func() { lease.Spec.HolderIdentity = new("standby") })
		s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(3)) })
		s.Eventually(os.ReadFile).WithArguments(env.LogFile("keelson")).WithTimeout(30 * time.Second).Should(ContainSubstring("this manager no longer leads"))
		s.expectUntouched(history)
		s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(1)) })

		s.must(env.SwapController(s.ctx, lab.Keelson))
		s.must(env.Client.DeleteAllOf(s.ctx, &coordinationv1.Lease{}, client.InNamespace(lab.KeelsonNamespace)))
	})

	t.Run("it acts on nothing while upstream renews its Lease", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		// Upstream is given another namespace, so that whatever happens here would be Keelson's doing.
		stop, err := env.StartBeside(s.ctx, lab.Upstream, "--namespace=kube-public", "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
			"--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s", "--leader-elect-retry-period=1s")
		s.must(err)
		s.Eventually(func() []string {
			s.annotate("example.com/poke", time.Now().String())
			return s.events()
		}).Should(ContainElement(And(HavePrefix(v1alpha1.OtherControllerReason), ContainSubstring(lab.UpstreamNamespace))))
		s.annotate(v1alpha1.HoldAnnotation, "")
		s.expectUntouched(history)
		s.must(stop())
		s.awaitReplaced(history, old...)
	})
}

func TestManagerTakesEveryFlagOfUpstream(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	flags := func(dir, pkg string) []string {
		help := exec.CommandContext(t.Context(), "go", "run", pkg, "--help")
		help.Dir, help.Env = dir, withoutCgo()
		out, _ := help.CombinedOutput() // Asking for help is an error to pflag.
		var names []string
		for _, match := range regexp.MustCompile(`(?m)^\s+(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(string(out), -1) {
			names = append(names, match[1])
		}
		g.Expect(names).To(ContainElement("--leader-elect"), string(out))
		return names
	}
	g.Expect(flags(env.RepoDir(), "./controlplane/cmd/manager")).To(ContainElements(flags(".", "sigs.k8s.io/cluster-api/controlplane/kubeadm")))
}

//keelson:core
func TestCRDsHaveUpstreamsSchema(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	for _, plural := range []string{"kubeadmcontrolplanes", "kubeadmcontrolplanetemplates"} {
		read := func(dir string) apiextensionsv1.CustomResourceDefinitionSpec {
			text, err := os.ReadFile(filepath.Join(dir, "config/crd/bases/controlplane.cluster.x-k8s.io_"+plural+".yaml"))
			g.Expect(err).NotTo(HaveOccurred())
			var crd apiextensionsv1.CustomResourceDefinition
			g.Expect(yaml.UnmarshalStrict(text, &crd)).To(Succeed())
			g.Expect(crd.Spec.Versions).To(HaveLen(2))
			return crd.Spec
		}
		g.Expect(read(env.RepoDir())).To(BeComparableTo(read(filepath.Join(env.UpstreamDir(), "controlplane/kubeadm"))))

		g.Eventually(func() (map[string]string, error) {
			crd := &apiextensionsv1.CustomResourceDefinition{}
			err := env.Client.Get(t.Context(), client.ObjectKey{Name: plural + "." + controlplanev1.GroupVersion.Group}, crd)
			return crd.Annotations, err
		}).Should(HaveKey(clusterv1.CRDMigrationObservedGenerationAnnotation), "the CRD migrator has seen it")
	}
}

//keelson:core
func TestSamplesAreAccepted(t *testing.T) {
	t.Parallel()
	out, err := env.Kubectl(t.Context(), "apply", "--dry-run=server", "--validate=strict", "-f", filepath.Join(env.RepoDir(), "config/samples"))
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), out)
}
