package revision_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1beta1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/revision"
)

const secretText = "do-not-show"

func sample() *controlplanev1.KubeadmControlPlane {
	kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Name: "cp", Namespace: "ns"}}
	kcp.Spec.Version = "v1.33.4"
	kcp.Spec.MachineTemplate.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "DevMachineTemplate", Name: "one"}
	spec := &kcp.Spec.KubeadmConfigSpec
	spec.Files = []bootstrapv1.File{{Path: "/b", Content: "1"}, {Path: "/a", Content: secretText}, {Path: "/b", Content: "2", Append: new(true)}}
	spec.PreKubeadmCommands = []string{"first", "second"}
	spec.ClusterConfiguration.FeatureGates = map[string]bool{"RootlessControlPlane": false}
	spec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{{Name: "z", Value: new("1")}, {Name: "token", Value: new(secretText)}}
	spec.JoinConfiguration.NodeRegistration.KubeletExtraArgs = []bootstrapv1.Arg{{Name: "v", Value: new("2")}, {Name: "cloud-provider", Value: new("external")}}
	return kcp
}

func edited(edit func(*bootstrapv1.KubeadmConfigSpec)) *controlplanev1.KubeadmControlPlane {
	kcp := sample()
	edit(&kcp.Spec.KubeadmConfigSpec)
	return kcp
}

// These names are stored in users' clusters. If this test fails, the change is wrong, not the test.
func TestNamesNeverMove(t *testing.T) {
	g := NewWithT(t)
	g.Expect(revision.Of(sample()).Name).To(Equal("76d7748825"))
	g.Expect(revision.Of(edited(func(spec *bootstrapv1.KubeadmConfigSpec) { *spec = bootstrapv1.KubeadmConfigSpec{} })).Name).To(Equal("15d970a089"))
}

func TestHarmlessEditsKeepTheName(t *testing.T) {
	for name, edit := range map[string]func(*bootstrapv1.KubeadmConfigSpec){
		"reordered arguments": func(s *bootstrapv1.KubeadmConfigSpec) {
			slices.Reverse(s.ClusterConfiguration.APIServer.ExtraArgs)
			slices.Reverse(s.JoinConfiguration.NodeRegistration.KubeletExtraArgs)
		},
		"reordered files": func(s *bootstrapv1.KubeadmConfigSpec) { s.Files[0], s.Files[1] = s.Files[1], s.Files[0] },
		"dns":             func(s *bootstrapv1.KubeadmConfigSpec) { s.ClusterConfiguration.DNS.ImageTag = "v1.12.0" },
		"discovery":       func(s *bootstrapv1.KubeadmConfigSpec) { s.JoinConfiguration.Discovery.TLSBootstrapToken = "x" },
		"old defaults": func(s *bootstrapv1.KubeadmConfigSpec) {
			s.Format, s.InitConfiguration.NodeRegistration.ImagePullPolicy = bootstrapv1.CloudConfig, corev1.PullIfNotPresent
		},
		"empty values": func(s *bootstrapv1.KubeadmConfigSpec) {
			s.JoinConfiguration.ControlPlane, s.ClusterConfiguration.Scheduler.ExtraEnvs = &bootstrapv1.JoinControlPlane{}, &[]bootstrapv1.EnvVar{}
		},
	} {
		NewWithT(t).Expect(revision.Of(edited(edit)).Name).To(Equal(revision.Of(sample()).Name), name)
	}
}

func TestAV1Beta1RoundTripKeepsTheName(t *testing.T) {
	g := NewWithT(t)
	var older controlplanev1beta1.KubeadmControlPlane
	g.Expect(controlplanev1beta1.Convert_v1beta2_KubeadmControlPlane_To_v1beta1_KubeadmControlPlane(sample(), &older, nil)).To(Succeed())
	var back controlplanev1.KubeadmControlPlane
	g.Expect(controlplanev1beta1.Convert_v1beta1_KubeadmControlPlane_To_v1beta2_KubeadmControlPlane(&older, &back, nil)).To(Succeed())
	// The reference is converted by the webhook, which can look up its API version.
	back.Spec.MachineTemplate = sample().Spec.MachineTemplate
	g.Expect(revision.Changes(revision.Of(sample()), revision.Of(&back))).To(BeEmpty())
	g.Expect(revision.Of(&back).Name).To(Equal(revision.Of(sample()).Name))
}

func TestRealEditsAreNamedWithoutTheirValues(t *testing.T) {
	for want, edit := range map[string]func(*bootstrapv1.KubeadmConfigSpec){
		"files[/a]":          func(s *bootstrapv1.KubeadmConfigSpec) { s.Files[1].Content += "!" },
		"files[/b]":          func(s *bootstrapv1.KubeadmConfigSpec) { s.Files[0], s.Files[2] = s.Files[2], s.Files[0] },
		`files[/c\x1b]`:      func(s *bootstrapv1.KubeadmConfigSpec) { s.Files = append(s.Files, bootstrapv1.File{Path: "/c\x1b"}) },
		"preKubeadmCommands": func(s *bootstrapv1.KubeadmConfigSpec) { slices.Reverse(s.PreKubeadmCommands) },
		"clusterConfiguration.featureGates[RootlessControlPlane]": func(s *bootstrapv1.KubeadmConfigSpec) { s.ClusterConfiguration.FeatureGates = nil },
		"clusterConfiguration.apiServer.extraArgs[token]":         func(s *bootstrapv1.KubeadmConfigSpec) { s.ClusterConfiguration.APIServer.ExtraArgs[1].Value = new("") },
		"joinConfiguration.nodeRegistration.taints": func(s *bootstrapv1.KubeadmConfigSpec) {
			s.JoinConfiguration.NodeRegistration.Taints = &[]corev1.Taint{}
		},
	} {
		g := NewWithT(t)
		before, after := revision.Of(sample()), revision.Of(edited(edit))
		g.Expect(after.Name).NotTo(Equal(before.Name), want)
		g.Expect(revision.Changes(before, after)).To(ConsistOf(want))
	}
}

// builtByUpstream returns a Machine that records no revision.
func builtByUpstream(g Gomega, kcp *controlplanev1.KubeadmControlPlane, join bool) revision.Machine {
	cluster := &clusterv1.Cluster{}
	machine, err := upstream.NewMachine(kcp, cluster, "")
	g.Expect(err).NotTo(HaveOccurred())
	machine.Spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{Kind: "KubeadmConfig", Name: machine.Name}
	machine.Spec.InfrastructureRef.Kind = "DevMachine"
	config, err := upstream.NewKubeadmConfig(kcp, cluster, join, machine.Name)
	g.Expect(err).NotTo(HaveOccurred())
	template := &unstructured.Unstructured{}
	template.SetGroupVersionKind(kcp.Spec.MachineTemplate.Spec.InfrastructureRef.GroupKind().WithVersion("v1"))
	template.SetName(kcp.Spec.MachineTemplate.Spec.InfrastructureRef.Name)
	infra, err := upstream.NewInfraMachine(kcp, cluster, template, machine.Name)
	g.Expect(err).NotTo(HaveOccurred())
	return revision.Machine{Machine: machine, Config: config, Infra: meta.AsPartialObjectMetadata(infra)}
}

func TestMachinesAreComparedAndRecovered(t *testing.T) {
	for _, join := range []bool{true, false} {
		g := NewWithT(t)
		m := builtByUpstream(g, sample(), join)
		differences := func(kcp *controlplanev1.KubeadmControlPlane) []string {
			found, err := revision.Of(kcp).Differences(t.Context(), kcp, &clusterv1.Cluster{}, m)
			g.Expect(err).NotTo(HaveOccurred())
			return found
		}
		reordered := edited(func(s *bootstrapv1.KubeadmConfigSpec) { slices.Reverse(s.ClusterConfiguration.APIServer.ExtraArgs) })
		g.Expect(differences(reordered)).To(BeEmpty())
		g.Expect(revision.UpstreamDifferences(t.Context(), reordered, &clusterv1.Cluster{}, m)).NotTo(BeEmpty())

		next := edited(func(s *bootstrapv1.KubeadmConfigSpec) { s.Files[1].Content += "!" })
		next.Spec.Version, next.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "v1.34.3", "two"
		g.Expect(differences(next)).To(And(HaveLen(3), HaveEach(Not(ContainSubstring(secretText)))))
		g.Expect(revision.Recover(next, m).Name).To(Equal(revision.Of(sample()).Name))

		m.Config.Spec.PostKubeadmCommands = []string{"injected"}
		g.Expect(differences(sample())).NotTo(BeEmpty())
		m.Annotations[v1alpha1.RevisionAnnotation] = revision.Of(sample()).Name
		g.Expect(differences(sample())).To(BeEmpty())

		m.Config = nil
		g.Expect(differences(edited(func(s *bootstrapv1.KubeadmConfigSpec) { s.Files = nil }))).NotTo(BeEmpty(), "a lost KubeadmConfig hides no change")
	}
}

// The fixture is a Secret in format 1. Every later release must go on reading it.
func TestStoredRevisionOpens(t *testing.T) {
	g := NewWithT(t)
	text, err := os.ReadFile("testdata/format-1.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	var stored corev1.Secret
	g.Expect(yaml.UnmarshalStrict(text, &stored)).To(Succeed())
	decoded := revision.Decode(&stored)
	g.Expect(decoded.Damage).NotTo(HaveOccurred())
	g.Expect(decoded.Into(&controlplanev1.KubeadmControlPlane{}).Spec).To(Equal(sample().Spec))
	g.Expect(decoded.Template.GetName()).To(Equal("one"))

	for want, damage := range map[string]func(*corev1.Secret){
		"checksum": func(s *corev1.Secret) {
			s.Data["revision.json"] = bytes.Replace(s.Data["revision.json"], []byte("first"), []byte("frost"), 1)
		},
		"format":    func(s *corev1.Secret) { s.Data["format"] = []byte("2") },
		"named for": func(s *corev1.Secret) { s.Labels[v1alpha1.RevisionAnnotation] = "another" },
	} {
		damaged := stored.DeepCopy()
		damage(damaged)
		g.Expect(revision.Decode(damaged)).To(And(HaveField("Damage", MatchError(ContainSubstring(want))), HaveField("Version", "")))
	}
}

func TestSecretNameFitsAnyControlPlane(t *testing.T) {
	NewWithT(t).Expect(revision.SecretName(strings.Repeat("a", 232)+"."+strings.Repeat("b", 20), "0123456789")).To(Equal(strings.Repeat("a", 232) + "-revision-0123456789"))
}
