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
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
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

// controlPlane is one at rest: its Machines booted with this same configuration.
func controlPlane(version string, configuration bootstrapv1.ClusterConfiguration) kubeadmconfig.Target {
	kcp, cluster := &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}
	kcp.Spec.Version, kcp.Spec.KubeadmConfigSpec.ClusterConfiguration = version, configuration
	cluster.Name, cluster.Spec.ControlPlaneEndpoint = "prod", clusterv1.APIEndpoint{Host: "api.example.com", Port: 6443}
	cluster.Spec.ClusterNetwork.Pods.CIDRBlocks = []string{"192.168.0.0/16"}
	return kubeadmconfig.Target{ControlPlane: kcp, Cluster: cluster, Booted: &configuration}
}

// align also checks that aligning twice changes nothing more.
func align(g Gomega, from *corev1.ConfigMap, target kubeadmconfig.Target) (aligned *corev1.ConfigMap, text string, changed []string) {
	result, err := kubeadmconfig.Align(from, target)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(kubeadmconfig.Align(result.ConfigMap, target)).To(HaveField("Drift", BeEmpty()))
	g.Expect(result.ConfigMap.Data).To(HaveKeyWithValue("Other", "kept"))
	return result.ConfigMap, result.ConfigMap.Data["ClusterConfiguration"], result.Drift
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
		"has no ClusterConfiguration":   {},
		"not a YAML mapping":            configMap("token: [hunter2"),
		"kubeadm config migrate":        configMap("apiVersion: kubeadm.k8s.io/v1beta2\ntoken: hunter2"),
		"no mapping at apiServer":       configMap(v1beta4 + "apiServer: hunter2"),
		"wrong type in scheduler":       configMap(v1beta4 + "scheduler: 3"),
		"wrong type in networking":      configMap(v1beta4 + "networking: {podSubnet: [hunter2]}"),
		"larger than the limit of 1MiB": configMap(v1beta4 + "a: &a " + strings.Repeat("hunter2", 14000) + "\nb: [" + strings.Repeat("*a,", 500) + "]"),
		"more than one YAML document":   configMap(v1beta4 + "---\ntoken: hunter2"),
	} {
		_, err := kubeadmconfig.Align(broken, kcp)
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("hunter2")))))
	}
}

func TestABlankConfigurationIsToldApartAndGetsTheClustersIdentity(t *testing.T) {
	g, target := NewWithT(t), controlPlane("v1.33.4", bootstrapv1.ClusterConfiguration{})
	for _, text := range []string{"", "# gone\n", "{}", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {}"} {
		g.Expect(kubeadmconfig.Align(configMap(text), target)).To(HaveField("Blank", true), text)
		_, filled, _ := align(g, configMap(text), target)
		g.Expect(filled).To(And(ContainSubstring("controlPlaneEndpoint: api.example.com:6443"), ContainSubstring("podSubnet: 192.168.0.0/16"), ContainSubstring("clusterName: prod")))
	}
	g.Expect(kubeadmconfig.Align(configMap(afterInit), target)).To(HaveField("Blank", false))
}

func TestWhatANodeRenderedIsKept(t *testing.T) {
	const v1beta4 = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.36.0\n"
	const stored = v1beta4 + "imageRepository: mirror.example.com\napiServer: {certSANs: [a, 10.0.0.7, fd00::7, b], extraArgs: [{name: oidc-client-id, value: eu-1}, {name: v, value: '2'}]}"
	spec := func(verbosity string, sans ...string) bootstrapv1.ClusterConfiguration {
		args := []bootstrapv1.Arg{{Name: "oidc-client-id", Value: new("{{ v1.region }}")}, {Name: "v", Value: &verbosity}}
		return bootstrapv1.ClusterConfiguration{ImageRepository: "${MIRROR}", APIServer: bootstrapv1.APIServer{CertSANs: sans, ExtraArgs: args}}
	}
	booted := spec("2", "a", "${NODE_IPS}", "b")
	for name, c := range map[string]struct {
		stored    string
		spec      bootstrapv1.ClusterConfiguration
		apiServer string
	}{
		"at rest":                        {stored, booted, "{certSANs: [a, 10.0.0.7, fd00::7, b], extraArgs: [{name: oidc-client-id, value: eu-1}, {name: v, value: '2'}]}"},
		"a rollout changes other values": {stored, spec("4", "${NODE_IPS}", "c"), "{certSANs: [10.0.0.7, fd00::7, c], extraArgs: [{name: oidc-client-id, value: eu-1}, {name: v, value: '4'}]}"},
		"a rollout adds a placeholder":   {stored, spec("${V}", "a", "${OTHER}"), "{certSANs: [a, '${OTHER}'], extraArgs: [{name: oidc-client-id, value: eu-1}, {name: v, value: '${V}'}]}"},
		"kubeadm's API version changes": {
			"apiVersion: kubeadm.k8s.io/v1beta3\nimageRepository: mirror.example.com\napiServer: {certSANs: [a, '${NODE_IPS}', b], extraArgs: {oidc-client-id: eu-1, v: '2'}}",
			booted, "{certSANs: [a, '${NODE_IPS}', b], extraArgs: [{name: oidc-client-id, value: eu-1}, {name: v, value: '2'}]}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, target := NewWithT(t), controlPlane("v1.36.0", c.spec)
			target.Booted = &booted
			aligned, text, _ := align(g, configMap(c.stored), target)
			g.Expect(text).To(MatchYAML(v1beta4 + "imageRepository: mirror.example.com\napiServer: " + c.apiServer))
			g.Expect(aligned.Annotations).To(BeEmpty())
			g.Expect(kubeadmconfig.Align(aligned, target)).To(HaveField("Templated", ConsistOf("imageRepository", "apiServer.certSANs", "apiServer.extraArgs")))
		})
	}
}
