package kubeadmconfig_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/kubeadmconfig"
)

// afterInit has the fields that kubeadm 1.33 writes for a control plane that sets none, and some that are not Keelson's.
const afterInit = `
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
apiServer: {}
controllerManager: {}
scheduler:
certificateValidityPeriod: 8760h0m0s
encryptionAlgorithm: RSA-2048
imageRepository: vendor.example.com
etcd: {local: {dataDir: /var/lib/etcd}}
featureGates: {ControlPlaneKubeletLocalMode: true}
networking: {podSubnet: 10.244.0.0/16}
proxy: {disabled: true}
dns: {disabled: true}
future: 9007199254740993
`

func configMap(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Data: map[string]string{"ClusterConfiguration": text, "Other": "kept"}}
}

func controlPlane(version string, configuration bootstrapv1.ClusterConfiguration) *controlplanev1.KubeadmControlPlane {
	kcp := &controlplanev1.KubeadmControlPlane{}
	kcp.Spec.Version, kcp.Spec.KubeadmConfigSpec.ClusterConfiguration = version, configuration
	return kcp
}

// align also checks that aligning twice changes nothing more.
func align(g Gomega, from *corev1.ConfigMap, kcp *controlplanev1.KubeadmControlPlane) (aligned *corev1.ConfigMap, text string, changed []string) {
	aligned, changed, err := kubeadmconfig.Align(from, kcp)
	g.Expect(err).NotTo(HaveOccurred())
	_, again, err := kubeadmconfig.Align(aligned, kcp)
	g.Expect(again, err).To(BeEmpty())
	g.Expect(aligned.Data).To(HaveKeyWithValue("Other", "kept"))
	return aligned, aligned.Data["ClusterConfiguration"], changed
}

func TestWhatKubeadmInitWroteIsNoDriftHoweverItIsSaved(t *testing.T) {
	for _, text := range []string{afterInit, strings.ReplaceAll(afterInit, "\n", "\r\n"), "\ufeff" + afterInit, "# note\n---" + afterInit} {
		g := NewWithT(t)
		_, _, changed := align(g, configMap(text), controlPlane("v1.33.4", bootstrapv1.ClusterConfiguration{}))
		g.Expect(changed).To(BeEmpty())
	}
}

func TestGovernedFieldsFollowAndOthersStay(t *testing.T) {
	g := NewWithT(t)
	wanted := bootstrapv1.ClusterConfiguration{FeatureGates: map[string]bool{"NodeLocalCRISocket": false}, CertificateValidityPeriodDays: 30}
	wanted.Scheduler.ExtraArgs = []bootstrapv1.Arg{{Name: "v", Value: new("4")}, {Name: "profiling", Value: new("false")}}
	wanted.DNS.ImageTag, wanted.Etcd.Local.ImageTag = "v1.12.0", "3.6.5-0"
	aligned, text, changed := align(g, configMap(afterInit), controlPlane("v1.34.3", wanted))
	g.Expect(changed).To(ConsistOf("kubernetesVersion", "featureGates", "certificateValidityPeriod", "scheduler.extraArgs", "etcd.local.imageTag", "dns.imageTag"))
	g.Expect(text).To(MatchYAML(`
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
apiServer: {}
controllerManager: {}
scheduler: {extraArgs: [{name: v, value: "4"}, {name: profiling, value: "false"}]}
certificateValidityPeriod: 720h0m0s
encryptionAlgorithm: RSA-2048
imageRepository: vendor.example.com
etcd: {local: {dataDir: /var/lib/etcd, imageTag: 3.6.5-0}}
featureGates: {ControlPlaneKubeletLocalMode: true, NodeLocalCRISocket: false}
networking: {podSubnet: 10.244.0.0/16}
proxy: {disabled: true}
dns: {disabled: true, imageTag: v1.12.0}
future: 9007199254740993
`))

	slices.Reverse(wanted.Scheduler.ExtraArgs)
	_, _, changed = align(g, aligned, controlPlane("v1.34.3", wanted))
	g.Expect(changed).To(BeEmpty())

	_, text, _ = align(g, aligned, controlPlane("v1.33.4", bootstrapv1.ClusterConfiguration{}))
	g.Expect(text).NotTo(Or(ContainSubstring("extraArgs"), ContainSubstring("imageTag"), ContainSubstring("NodeLocalCRISocket"), ContainSubstring("720h")))
}

func TestAPIVersionAndDefaultGateFollowTheKubernetesVersion(t *testing.T) {
	g := NewWithT(t)
	var wanted bootstrapv1.ClusterConfiguration
	wanted.APIServer.ExtraArgs = []bootstrapv1.Arg{{Name: "v", Value: new("2")}}
	current := configMap("apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\nclusterName: c\napiServer: {timeoutForControlPlane: 4m0s, extraArgs: {v: '2'}}\n")
	const list, common = "apiServer: {extraArgs: [{name: v, value: '2'}]}\n", "kind: ClusterConfiguration\nclusterName: c\n"
	for _, step := range []struct{ version, want string }{
		{"v1.31.0", "apiVersion: kubeadm.k8s.io/v1beta4\nfeatureGates: {ControlPlaneKubeletLocalMode: true}\n" + list},
		{"v1.30.3", "apiVersion: kubeadm.k8s.io/v1beta3\napiServer: {extraArgs: {v: '2'}}\n"},
		{"v1.35.9", "apiVersion: kubeadm.k8s.io/v1beta4\nfeatureGates: {ControlPlaneKubeletLocalMode: true}\n" + list},
		{"v1.36.0", "apiVersion: kubeadm.k8s.io/v1beta4\n" + list},
	} {
		var text string
		current, text, _ = align(g, current, controlPlane(step.version, wanted))
		g.Expect(text).To(MatchYAML(common + step.want + "kubernetesVersion: " + step.version))
	}
}

func TestTakingBackAnImageRepositoryRestoresTheOneBefore(t *testing.T) {
	g := NewWithT(t)
	current, text := configMap(afterInit), ""
	for _, repository := range []string{"typo.example.com", "mirror.example.com", ""} {
		current, text, _ = align(g, current, controlPlane("v1.33.4", bootstrapv1.ClusterConfiguration{ImageRepository: repository}))
		g.Expect(text).To(ContainSubstring("imageRepository: " + cmp.Or(repository, "vendor.example.com")))
	}
	g.Expect(current.Annotations).To(BeEmpty())
}

func TestUnreadableConfigurationIsNeitherOverwrittenNorQuoted(t *testing.T) {
	const v1beta4 = "apiVersion: kubeadm.k8s.io/v1beta4\n"
	kcp := controlPlane("v1.33.4", bootstrapv1.ClusterConfiguration{APIServer: bootstrapv1.APIServer{CertSANs: []string{"a"}}})
	for want, broken := range map[string]*corev1.ConfigMap{
		"has no ClusterConfiguration": {},
		"not a YAML mapping":          configMap("token: [hunter2"),
		"kubeadm config migrate":      configMap("apiVersion: kubeadm.k8s.io/v1beta2\ntoken: hunter2"),
		"no mapping at apiServer":     configMap(v1beta4 + "apiServer: hunter2"),
		"more than one YAML document": configMap(v1beta4 + "---\ntoken: hunter2"),
	} {
		_, _, err := kubeadmconfig.Align(broken, kcp)
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("hunter2")))))
	}
}
