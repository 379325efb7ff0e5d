package inplace

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/files"
)

const usual = `
version: v1.34.3
kubeadmConfigSpec:
  preKubeadmCommands: ["sed -i s/admin/super-admin/ /etc/kubernetes/manifests/kube-vip.yaml", "/etc/kubernetes/own/prepare.sh"]
  initConfiguration: {patches: {directory: /etc/kubernetes/patches}}
  joinConfiguration:
    patches: {directory: /etc/kubernetes/patches}
    nodeRegistration: {kubeletExtraArgs: [{name: cloud-config, value: /etc/kubernetes/own/cloud.conf}]}
  clusterConfiguration:
    apiServer:
      extraArgs: [{name: region, value: "{{ ds.region }}"}]
      extraVolumes: [{name: own, hostPath: /etc/kubernetes/own, mountPath: /own}, {name: wide, hostPath: /etc, mountPath: /host}]
  files:
  - {path: /etc/kubernetes/manifests/kube-vip.yaml, content: old}
  - {path: /etc/kubernetes/own/audit.yaml, contentFrom: {secret: {name: audit, key: policy}}}
`

func changed(t *testing.T, edit func(*spec)) Change {
	kcp := &controlplanev1.KubeadmControlPlane{}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(usual), &kcp.Spec)).To(Succeed())
	from := revision.Of(kcp)
	edit(&kcp.Spec.KubeadmConfigSpec)
	return Change{From: from, To: revision.Of(kcp), Content: func(r keptsecret.Reference) []byte { return []byte("level: " + r.Key + "-level\r\n\r\n") }}
}

func arg(name, value string) bootstrapv1.Arg { return bootstrapv1.Arg{Name: name, Value: &value} }

func withFile(file bootstrapv1.File) func(*spec) {
	return func(s *spec) { s.Files = append(s.Files, file) }
}

func withPath(path string) func(*spec) { return withFile(bootstrapv1.File{Path: path, Content: "new"}) }

func TestWhatChangesInPlace(t *testing.T) {
	for name, edit := range map[string]func(*spec){
		"nothing": func(*spec) {},
		"a flag beside a placeholder": func(s *spec) {
			s.ClusterConfiguration.APIServer.ExtraArgs = append(s.ClusterConfiguration.APIServer.ExtraArgs, arg("v", "2"))
		},
		"a flag of etcd": func(s *spec) {
			s.ClusterConfiguration.Etcd.Local.ExtraArgs = []bootstrapv1.Arg{arg("quota-backend-bytes", "1")}
		},
		"a variable": func(s *spec) {
			s.ClusterConfiguration.Scheduler.ExtraEnvs = &[]bootstrapv1.EnvVar{{EnvVar: corev1.EnvVar{Name: "GOGC", Value: "50"}}}
		},
		"a volume with its file": func(s *spec) {
			s.ClusterConfiguration.ControllerManager.ExtraVolumes = []bootstrapv1.HostPathMount{{Name: "x", HostPath: "/srv/x/"}}
			withPath("/srv/x/settings.yaml")(s)
		},
		"a SAN":                             func(s *spec) { s.ClusterConfiguration.APIServer.CertSANs = []string{"api.example.com"} },
		"a static Pod that a command edits": func(s *spec) { s.Files[0].Content = "new" },
		"a file goes":                       func(s *spec) { s.Files = s.Files[:1] },
		"a file beside the certificates":    withPath("/etc/kubernetes/pki/oidc-ca.pem"),
		"a patch":                           withPath("/etc/kubernetes/patches/etcd0+merge.yaml"),
		"a setting":                         func(s *spec) { s.ClusterConfiguration.DNS.ImageTag = "v1.12.0" },
	} {
		NewWithT(t).Expect(changed(t, edit).Uncovered()).To(BeEmpty(), name)
	}
}

func TestWhatNeedsANewMachine(t *testing.T) {
	const own = "/etc/kubernetes/own/x"
	inFiles := func(path string) (string, func(*spec)) { return "files[" + path + "]", withPath(path) }
	expect := func(field string, edit func(*spec)) {
		t.Helper()
		NewWithT(t).Expect(changed(t, edit).Uncovered()).To(ConsistOf(field))
	}
	expect("preKubeadmCommands", func(s *spec) {
		s.PreKubeadmCommands, s.ClusterConfiguration.APIServer.CertSANs = s.PreKubeadmCommands[:1], []string{"covered"}
	})
	expect("joinConfiguration.nodeRegistration.kubeletExtraArgs[cloud-config]", func(s *spec) { s.JoinConfiguration.NodeRegistration.KubeletExtraArgs = nil })
	expect("clusterConfiguration.etcd.local.extraArgs[data-dir]", func(s *spec) {
		s.ClusterConfiguration.Etcd.Local.ExtraArgs = []bootstrapv1.Arg{arg("data-dir", "/empty")}
	})
	expect("clusterConfiguration.etcd.local.extraEnvs", func(s *spec) {
		s.ClusterConfiguration.Etcd.Local.ExtraEnvs = &[]bootstrapv1.EnvVar{{EnvVar: corev1.EnvVar{Name: "ETCD_WAL_DIR"}}}
	})
	expect("clusterConfiguration.etcd.local.imageTag", func(s *spec) { s.ClusterConfiguration.Etcd.Local.ImageTag = "3.6.5-0" })
	expect("clusterConfiguration.apiServer.extraArgs[region]", func(s *spec) { s.ClusterConfiguration.APIServer.ExtraArgs[0] = arg("region", "${REGION}") })
	expect("clusterConfiguration.apiServer.certSANs", func(s *spec) { s.ClusterConfiguration.APIServer.CertSANs = []string{"{{ ds.ip }}"} })
	expect(inFiles("/etc/containerd/config.toml"))
	expect(inFiles("/etc/kubernetes/own/prepare.sh"))
	expect(inFiles("/etc/kubernetes/own/cloud.conf"))
	expect(inFiles("/etc/kubernetes/own/../../passwd"))
	expect(inFiles("/etc/kubernetes/pki/ca.crt"))
	expect(inFiles("/etc/kubernetes/manifests/etcd.yaml"))
	expect(inFiles("/etc/kubernetes/patches/kubeletconfiguration.yaml"))
	for _, file := range []bootstrapv1.File{
		{Content: "name: {{ ds.name }}"}, {Content: "x", Append: new(true)}, {Content: "x", Owner: "etcd:etcd"}, {Content: "x", Permissions: "rw"},
		{Content: "not base64", Encoding: bootstrapv1.Base64}, {Content: gzipped(make([]byte, files.MostBytes+1)), Encoding: bootstrapv1.GzipBase64},
	} {
		file.Path = own
		expect("files["+own+"]", withFile(file))
	}
	upgrade := changed(t, func(*spec) {})
	upgrade.To = upgrade.To.AtVersion("v1.35.0")
	NewWithT(t).Expect(upgrade.Uncovered()).To(ConsistOf(HavePrefix("version")))
}

func gzipped(content []byte) string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(content)
	_ = packer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func TestAnOrderHasTheFilesAsABootWouldLeaveThem(t *testing.T) {
	g := NewWithT(t)
	c := changed(t, func(s *spec) {
		s.ClusterConfiguration.APIServer.ExtraArgs = append(s.ClusterConfiguration.APIServer.ExtraArgs, arg("v", "2"))
		withFile(bootstrapv1.File{Path: "/etc/kubernetes/own/key", Encoding: bootstrapv1.GzipBase64, Content: gzipped([]byte("hunter2")), Permissions: "0400"})(s)
	})
	c.Stale = []keptsecret.Reference{{Secret: "audit", Key: "policy"}}
	g.Expect(c.Refreshes()).To(BeTrue())
	o, err := c.Order(t.Context(), Place{
		KCP: &controlplanev1.KubeadmControlPlane{}, Cluster: &clusterv1.Cluster{}, Machine: revision.Machine{Config: &bootstrapv1.KubeadmConfig{}},
		KubeadmConfig: &corev1.ConfigMap{Data: map[string]string{
			"ClusterConfiguration": "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, apiServer: {extraArgs: [{name: region, value: eu-1}]}}",
		}},
	})
	g.Expect(err).NotTo(HaveOccurred())
	policy := &order.File{Content: []byte("level: policy-level\n"), Mode: 0o644}
	g.Expect(o.Files).To(ConsistOf(
		order.FileChange{Path: "/etc/kubernetes/own/audit.yaml", Before: policy, After: policy, Unchecked: true},
		order.FileChange{Path: "/etc/kubernetes/own/key", After: &order.File{Content: []byte("hunter2"), Mode: 0o400}}))
	g.Expect(o.Hidden).To(ConsistOf("hunter2", "policy-level"))
	g.Expect(o.Before.ClusterConfiguration).To(And(ContainSubstring("eu-1"), Not(ContainSubstring("name: v\n"))))
	g.Expect(o.After.ClusterConfiguration).To(And(ContainSubstring("eu-1"), ContainSubstring("name: v\n")))
}

// kubeadm quotes the whole of a patch that no longer applies.
func TestAnOrderHidesAPatchThatItDoesNotChange(t *testing.T) {
	c := changed(t, func(s *spec) {
		s.ClusterConfiguration.APIServer.ExtraArgs = append(s.ClusterConfiguration.APIServer.ExtraArgs, arg("v", "2"))
	})
	for _, s := range []*spec{&c.From.KubeadmConfigSpec, &c.To.KubeadmConfigSpec} {
		s.JoinConfiguration.Patches.Directory = "/srv/patches"
		withFile(bootstrapv1.File{Path: "/srv/patches/kube-apiserver+json.yaml", Content: "value: hunter2"})(s)
	}
	NewWithT(t).Expect(c.Order(t.Context(), Place{
		KCP: &controlplanev1.KubeadmControlPlane{}, Cluster: &clusterv1.Cluster{}, Machine: revision.Machine{Config: &bootstrapv1.KubeadmConfig{}},
		KubeadmConfig: &corev1.ConfigMap{Data: map[string]string{"ClusterConfiguration": "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration}"}},
	})).To(HaveField("Hidden", ContainElement("hunter2")))
}
