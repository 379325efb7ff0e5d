package integration_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

//keelson:core
func TestDoomedSpecIsHeldAndRepairGoesOn(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "doomed", Replicas: 3, Version: "v1.32.3", Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{lab.Arg("cloud-provider", "external")}
	}})
	s.settle()
	s.checkHealth()
	old, history := s.names(), s.record()

	// Only the override gets the edit past admission, as a spec that upstream's webhook took would have got by.
	s.annotate(v1alpha1.HoldAnnotation, "wait")
	s.patch(func(k *kcp) {
		k.Annotations[v1alpha1.AllowFlagsAnnotation], k.Spec.Version = "cloud-provider", "v1.33.4"
	})
	s.annotate(v1alpha1.AllowFlagsAnnotation, "")
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.awaitHeld(v1alpha1.ConfigurationRefusedReason)
	s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).To(ContainSubstring(`removed the flag "cloud-provider" in 1.33`))
	s.Expect(s.keelson("doctor", "doomed")).To(exits(1, "ConfigurationRefused", "cloud-provider"))

	s.must(s.cluster.MarkUnhealthy(s.ctx, old[0]))
	s.awaitReplaced(history, old[0])
	s.Expect(s.machines()).To(HaveEach(HaveField("Spec.Version", "v1.32.3")))
	s.Expect(s.kubeadmConfig().KubernetesVersion).To(Equal("v1.32.3"))

	s.annotate(v1alpha1.AllowFlagsAnnotation, "cloud-provider")
	s.Eventually(s.machines).Should(ContainElement(HaveField("Spec.Version", "v1.33.4")))
}

func TestFailedAddonUpdateIsNamed(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "addon"})
	s.settle()
	// As if someone had put in a build of their own, from which no Corefile can be migrated.
	setImage := func(tag string) {
		deployment := inWorkload(s, "coredns", &appsv1.Deployment{})
		deployment.Spec.Template.Spec.Containers[0].Image = "registry.k8s.io/coredns/coredns:" + tag
		s.must(s.workload().Update(s.ctx, deployment))
	}
	setImage("v1.10.99")
	s.patch(func(k *kcp) { k.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag = "v1.11.1" })
	s.Eventually(s.condition(v1alpha1.AddonUpdateFailedCondition)).Should(And(HavePrefix("True/CoreDNS"), ContainSubstring("1.10.99 to 1.11.1")))
	s.Expect(s.kcp().Status.ObservedGeneration).To(Equal(s.kcp().Generation))
	stored := func() string {
		return inWorkload(s, "kubeadm-config", &corev1.ConfigMap{}).Data["ClusterConfiguration"]
	}
	s.Consistently(stored).ShouldNot(ContainSubstring("v1.11.1"))

	setImage("v1.10.1")
	s.Eventually(s.coreDNSImage).Should(HaveSuffix(":v1.11.1"))
	s.Eventually(stored).Should(ContainSubstring("v1.11.1"))
	s.Eventually(s.condition(v1alpha1.AddonUpdateFailedCondition)).Should(BeEmpty())
}

func TestWithdrawnFailureDomainIsNamed(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "withdrawn-domain", FailureDomains: []string{"east"}})
	s.settle()
	s.Expect(s.condition(v1alpha1.FailureDomainWithdrawnCondition)()).To(BeEmpty())
	offer := func(domain string) {
		infrastructure := get(s, s.cluster.Name, env.NewInfrastructureCluster("", ""))
		patch := fmt.Appendf(nil, `{"status":{"failureDomains":[{"name":%q,"controlPlane":true}]}}`, domain)
		s.must(env.Client.Status().Patch(s.ctx, infrastructure, client.RawPatch(types.MergePatchType, patch)))
	}
	history := s.record()
	offer("west")
	s.Eventually(s.condition(v1alpha1.FailureDomainWithdrawnCondition)).Should(And(HavePrefix("True/"), ContainSubstring(s.names()[0]+` is in "east"`)))
	offer("east")
	s.Eventually(s.condition(v1alpha1.FailureDomainWithdrawnCondition)).Should(BeEmpty())
	s.Expect(history().Created).To(BeEmpty())
}

// A tenant's class sets a flag that 1.33 has removed, and Flux's library applies it.
func TestATopologyUpgradeIsJudgedByWhatItsClassWillAskFor(t *testing.T) {
	t.Parallel()
	const name = "doomed-class"
	s := storyOf(t, env.Cluster(name, name))
	tenant, err := env.Tenant(s.ctx, name)
	s.must(err)
	class := tenant.NewClass(name, name)
	class.ClusterClass.Spec.KubernetesVersions = []string{"v1.32.3", "v1.33.4", "v1.34.3"}
	class.ClusterClass.Spec.Patches = []clusterv1.ClusterClassPatch{{Name: "cloud", Definitions: []clusterv1.PatchDefinition{{
		Selector: clusterv1.PatchSelector{
			APIVersion: controlplanev1.GroupVersion.String(), Kind: "KubeadmControlPlaneTemplate", MatchResources: clusterv1.PatchSelectorMatch{ControlPlane: new(true)},
		},
		JSONPatches: []clusterv1.JSONPatch{{
			Op: "add", Path: "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration",
			Value: &apiextensionsv1.JSON{Raw: []byte(`{"apiServer":{"extraArgs":[{"name":"cloud-provider","value":"external"}]}}`)},
		}},
	}}}}
	manifest := class.NewCluster(lab.TopologySpec{Name: name, Version: "v1.32.3"})
	apply := func() error {
		if _, err := tenant.Kustomization("class").Apply(s.ctx, class.Objects()...); err != nil {
			return err
		}
		_, err := tenant.Kustomization("cluster").Apply(s.ctx, manifest)
		return err
	}
	s.Eventually(apply).Should(Succeed())
	s.deleteAtEnd()
	s.settle()
	s.Expect(s.keelson("doctor", "-n", name)).To(exits(0, "NextMinor", "cloud-provider"))

	manifest.Spec.Topology.Version = "v1.34.3"
	s.Eventually(apply).Should(MatchError(saying("at v1.33.4 the ClusterClass gives", `removed the flag "cloud-provider" in 1.33`)))

	class.ClusterClass.Spec.Patches[0].EnabledIf = `{{ semverCompare "<1.33.0" .builtin.controlPlane.version }}`
	s.Eventually(apply).Should(Succeed())
	s.Eventually(s.machines).Should(ConsistOf(HaveField("Spec.Version", "v1.34.3")))
}

func TestAnUpgradeWaitsForTheEtcdThatItsGuideAsksFor(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "etcd-floor", Version: lab.PreviousVersion})
	s.settle()
	upgrade := func() error { return s.cluster.Patch(s.ctx, func(k *kcp) { k.Spec.Version = lab.LatestVersion }) }
	// Simulated members report no version, so the test says what real ones would.
	s.annotate(v1alpha1.EtcdVersionAnnotation, "3.6.10")
	s.Expect(upgrade()).To(MatchError(ContainSubstring("a member runs 3.6.10, and etcd asks for 3.6.11")))
	s.annotate(v1alpha1.EtcdVersionAnnotation, "3.6.11")
	s.Expect(upgrade()).To(Succeed())
}
