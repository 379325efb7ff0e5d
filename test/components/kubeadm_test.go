//go:build linux

package components_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/cloudinit"
	kubeadmtypes "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types/upstream"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/test/components/probe"
)

var (
	hosts        = []string{"api.example.com", "API.example.com", "localhost", "*.example.com", "a.*.com", "a_b.example.com", "example.com.", "10.0.0.1", "010.0.0.1", "fd00::1", "[fd00::1]"}
	repositories = []string{"registry.k8s.io", "example.com:5000/a/b", "example.com/", "https://example.com", "example.com/Upper", "example.com/a:v1", "Example.com/a"}
	paths        = []string{"/etc/a.crt", "/var/lib/a", "a.crt", "~/a"}
	tokens       = []string{"abcdef.0123456789abcdef", "abcdef", "ABCDEF.0123456789abcdef"}
	urls         = []string{"https://etcd:2379", "http://etcd:2379", "etcd:2379", "10.0.0.1:2379"}
)

// kubeadmFields has specs with a gap for a string, and what to put there.
var kubeadmFields = []struct {
	spec   string
	values []string
}{
	{`clusterConfiguration: {controlPlaneEndpoint: %s}`, append(hosts, "api.example.com:6443", "api.example.com:", "a:70000", "https://a:6443", "[fd00::1]:6443")},
	{`clusterConfiguration: {certificatesDir: %s}`, paths},
	{`clusterConfiguration: {imageRepository: %s}`, repositories},
	{`clusterConfiguration: {dns: {imageRepository: %s}}`, repositories},
	{`clusterConfiguration: {etcd: {local: {imageRepository: %s}}}`, repositories},
	{`clusterConfiguration: {etcd: {local: {dataDir: %s}}}`, paths},
	{`clusterConfiguration: {etcd: {external: {endpoints: [%s], caFile: /a, certFile: /b, keyFile: /c}}}`, urls},
	{`clusterConfiguration: {etcd: {external: {endpoints: ["https://a"], caFile: %s, certFile: /b, keyFile: /c}}}`, paths},
	{`clusterConfiguration: {encryptionAlgorithm: %s}`, []string{"RSA-4096", "ECDSA-P256", "ECDSA-P384"}},
	{`initConfiguration: {nodeRegistration: {name: %s}}`, hosts},
	{`initConfiguration: {nodeRegistration: {criSocket: %s}}`, []string{"/run/a.sock", "unix:///run/a.sock", "tcp://a:1", "unixs://a"}},
	{`initConfiguration: {localAPIEndpoint: {advertiseAddress: %s}}`, hosts},
	{`initConfiguration: {bootstrapTokens: [{token: abcdef.0123456789abcdef, usages: [%s, authentication]}]}`, []string{"signing", "sign"}},
	{`initConfiguration: {bootstrapTokens: [{token: abcdef.0123456789abcdef, groups: [%s]}]}`, []string{"system:bootstrappers:a", "system:masters"}},
	{`joinConfiguration: {nodeRegistration: {name: %s}}`, hosts},
	{`joinConfiguration: {caCertPath: %s}`, paths},
	{`joinConfiguration: {discovery: {tlsBootstrapToken: %s}}`, tokens},
	{`joinConfiguration: {discovery: {bootstrapToken: {token: %s}}}`, tokens},
	{`joinConfiguration: {discovery: {bootstrapToken: {apiServerEndpoint: %s}}}`, append(urls, "etcd")},
	{`joinConfiguration: {discovery: {file: {kubeConfigPath: %s}}}`, urls},
}

// withField returns the input that a spec in YAML makes, with a value in its gap.
func (g *generator) withField(spec, value string) input {
	quoted, err := json.Marshal(value)
	g.must(0, err)
	in := input{text: fmt.Sprintf(spec, quoted)}
	g.must(0, yaml.UnmarshalStrict([]byte(in.text), &in.config))
	in.taken = func() bool { return g.kubeadmTakes(in.config.DeepCopy()) }
	return in
}

// kubeadmTakes fills in what the bootstrap provider or the node would, and has kubeadm validate the result.
func (g *generator) kubeadmTakes(config *bootstrapv1.KubeadmConfigSpec) bool {
	fill := func(field *string, value string) {
		if *field == "" {
			*field = value
		}
	}
	var documents []string
	add := func(document string, err error) {
		g.must(0, err)
		documents = append(documents, document)
	}
	if join := &config.JoinConfiguration; join.IsDefined() {
		fill(&join.NodeRegistration.Name, "node")
		if discovery := &join.Discovery.BootstrapToken; !join.Discovery.File.IsDefined() {
			fill(&discovery.Token, tokens[0])
			fill(&discovery.APIServerEndpoint, "127.0.0.1:1")
			discovery.UnsafeSkipCAVerification = ptr.To(true)
		}
		fill(&join.NodeRegistration.CRISocket, "unix:///unused.sock")
		add(kubeadmtypes.MarshalJoinConfigurationForVersion(join, g.version))
	} else {
		first := &config.InitConfiguration
		fill(&first.NodeRegistration.Name, "node")
		fill(&first.NodeRegistration.CRISocket, "unix:///unused.sock")
		fill(&first.LocalAPIEndpoint.AdvertiseAddress, "192.0.2.1")
		add(kubeadmtypes.MarshalInitConfigurationForVersion(first, g.version))
		add(kubeadmtypes.MarshalClusterConfigurationForVersion(&config.ClusterConfiguration, g.version, &upstream.AdditionalData{KubernetesVersion: ptr.To("v" + g.version.String())}))
	}
	file := filepath.Join(g.t.TempDir(), "kubeadm.yaml")
	g.must(0, os.WriteFile(file, []byte(strings.Join(documents, "---\n")), 0o600))
	answer, err := g.programs[probe.Kubeadm].Run(g.t.Context(), "config", "validate", "--config", file)
	g.must(0, err)
	return answer.Accepted
}

func (g *generator) altName() input {
	spec := g.pick(`apiServer: {certSANs: [%s]}`, `etcd: {local: {serverCertSANs: [%s]}}`, `etcd: {local: {peerCertSANs: [%s]}}`)
	form := g.pick("%s", "%s", "%s", "%s", "%s", "%s:6443", "https://%s", "%s/24", " %s")
	return g.withField("clusterConfiguration: {"+spec+"}", fmt.Sprintf(form, g.pick(hosts...)))
}

func (g *generator) kubeadmField() input {
	field := kubeadmFields[g.IntN(len(kubeadmFields))]
	return g.withField(field.spec, g.pick(field.values...))
}

func (g *generator) phase() input {
	command := g.pick("init", "join")
	phase := g.mistype(g.pick(g.tabled[g.pick(command, command, "init", "join")+"-phase"]...))
	in := g.withField(command+"Configuration: {skipPhases: [%s]}", phase)
	in.taken = func() bool {
		known, err := g.programs[probe.Kubeadm].KnownPhases(g.t.Context(), "v"+g.version.String(), command, []string{phase})
		g.must(0, err)
		return slices.Contains(known, phase)
	}
	return in
}

// cloudConfig asks the bootstrap provider's own renderer and a YAML parser, and not cloud-init itself.
func (g *generator) cloudConfig() input {
	spec := g.pick(`users: [{name: a, sudo: %s}]`, `users: [{name: a, gecos: %s}]`, `users: [{name: a, passwd: %s}]`,
		`users: [{name: a, sshAuthorizedKeys: [%s]}]`, `files: [{path: /a, owner: %s, content: a}]`, `files: [{path: /a, content: %s}]`)
	in := g.withField(spec, g.pick("ALL=(ALL) NOPASSWD:ALL", "ALL=(ALL) NOPASSWD: ALL", `"ALL=(ALL) NOPASSWD: ALL"`, `["ALL=(ALL) ALL"]`, "root:root", "*", "!", "@a", "%wheel",
		"ssh-rsa AAAA a: b", "a # b", "O'Brien", "'a", "  a\nb\n", "  a\n  b\n", "\n  a\n b", "a\n  b\n", "  a\n# b\n"))
	in.taken = func() bool {
		data, err := cloudinit.NewJoinControlPlane(&cloudinit.ControlPlaneJoinInput{
			BaseUserData: cloudinit.BaseUserData{AdditionalFiles: in.config.Files, Users: in.config.Users, KubernetesVersion: g.version},
		})
		g.must(0, err)
		_, err = yaml.YAMLToJSON(data)
		return err == nil
	}
	return in
}
