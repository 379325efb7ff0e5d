//go:build linux

package components_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/cloudinit"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/test/components/probe"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/tools"
)

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: a, user: {token: a}}]}`

var (
	word       = regexp.MustCompile(`[A-Za-z][A-Za-z0-9]{2,}`)
	lastValue  = regexp.MustCompile(`(: ).*$`)
	oddInFiles = []string{"", "0", "-1", "101", `"1"`, "true", "yes", "null", "[]", "{}", "[a]", "a", "1s", "1d", "'*'", "a b", "a: b"}
)

// edited returns one of the judge's own samples with a slip, and the name of that. Its directory /etc/own is moved to a real one.
func (g *generator) edited(sample string) (content, slip string) {
	text, err := os.ReadFile(filepath.Join(g.box.RepoDir, "internal/rules/components/testdata", sample+".yaml"))
	g.must(0, err)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	i := g.IntN(len(lines))
	was := lines[i]
	switch g.IntN(9) {
	case 0:
		lines[i] = ""
	case 1:
		lines[i] += "\n" + lines[i]
	case 2:
		lines[i] = g.pick(" "+was, strings.TrimPrefix(was, "  "), "# "+was, was+" # A note", was+"\r", was+"\n---")
	case 3, 4:
		lines[i] = lastValue.ReplaceAllString(was, "${1}"+g.pick(oddInFiles...))
	case 5:
		i, was = 0, lines[0]
		lines[0] = regexp.MustCompile(`v1\w*$`).ReplaceAllString(was, g.pick("v1", "v1beta1", "v1alpha1", "v2"))
	default:
		if words := word.FindAllString(was, -1); len(words) > 0 {
			chosen := g.pick(words...)
			lines[i] = strings.Replace(was, chosen, g.mistype(chosen), 1)
		}
	}
	content = strings.ReplaceAll(strings.Join(lines, "\n")+"\n", "/etc/own", g.ownDir())
	return content, fmt.Sprintf("%s with %q for %q", sample, lines[i], was)
}

// ownDir has what the samples and the API server need beside the file that is tried.
func (g *generator) ownDir() string {
	if g.dir == "" {
		g.dir = g.t.TempDir()
		key, err := keyutil.MakeEllipticPrivateKeyPEM()
		g.must(0, err)
		g.write("sa.key", string(key))
		g.write("hush.conf", kubeconfig)
	}
	return g.dir
}

func (g *generator) write(name, content string) string {
	file := filepath.Join(g.ownDir(), name)
	g.must(0, os.MkdirAll(filepath.Dir(file), 0o700))
	g.must(0, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// withFile returns an input that has a file, and a volume for it.
func (g *generator) withFile(name, content, slip string) (input, string) {
	in, file := input{text: slip}, filepath.Join(g.ownDir(), name)
	in.config.Files = []bootstrapv1.File{{Path: file, Encoding: bootstrapv1.Base64, Content: base64.StdEncoding.EncodeToString([]byte(content))}}
	volumes := []bootstrapv1.HostPathMount{{Name: "mine", HostPath: g.ownDir(), MountPath: g.ownDir()}}
	in.config.ClusterConfiguration.APIServer.ExtraVolumes, in.config.ClusterConfiguration.Scheduler.ExtraVolumes = volumes, volumes
	return in, file
}

func (g *generator) apiServerStarts(args []bootstrapv1.Arg) bool {
	key := filepath.Join(g.ownDir(), "sa.key")
	words := []string{
		"--etcd-servers=http://127.0.0.1:1", "--advertise-address=192.0.2.1", "--cert-dir=" + g.ownDir(), "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=https://a", "--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
	}
	// This is kubeadm's default.
	if !slices.ContainsFunc(args, func(arg bootstrapv1.Arg) bool {
		return arg.Name == "authorization-mode" || arg.Name == "authorization-config"
	}) {
		words = append(words, "--authorization-mode=Node,RBAC")
	}
	for _, arg := range args {
		words = append(words, "--"+arg.Name+"="+*arg.Value)
	}
	// It has read all of its files by the time that it first needs etcd.
	answer, err := g.programs[probe.APIServer].Start(g.t.Context(), "Using reconciler", words...)
	g.must(0, err)
	return answer.Accepted
}

func (g *generator) apiServerFile() input {
	flags := map[string]string{
		"audit": "audit-policy-file", "encryption": "encryption-provider-config", "admission": "admission-control-config-file",
		"authentication": "authentication-config", "authorization": "authorization-config",
	}
	sample := g.pick("audit", "encryption", "admission", "authentication", "authorization")
	content, slip := g.edited(sample)
	in, file := g.withFile("file.yaml", content, slip)
	args := []bootstrapv1.Arg{lab.Arg(flags[sample], file)}
	if sample == "admission" {
		args = append(args, lab.Arg("enable-admission-plugins", "EventRateLimit"))
	}
	in.config.ClusterConfiguration.APIServer.ExtraArgs = args
	in.taken = func() bool {
		g.write("file.yaml", content)
		return g.apiServerStarts(args)
	}
	return in
}

func (g *generator) combination() input {
	var in input
	own := g.ownDir()
	settings := [][]string{
		{"oidc-issuer-url=https://a.example.com", "oidc-issuer-url=a.example.com", "oidc-client-id=a", "oidc-client-id=b", "oidc-username-claim=email", "authentication-config=" + own + "/none.yaml"},
		{"authorization-mode=Node,Webhook", "authorization-mode=RBAC", "authorization-mode=ABAC", "authorization-webhook-config-file=" + own + "/hush.conf"},
		{"enable-admission-plugins=EventRateLimit", "enable-admission-plugins=ImagePolicyWebhook", "tls-min-version=VersionTLS12", "tls-min-version=1.2", "tls-cipher-suites=TLS_AES_128_GCM_SHA256", "tls-cipher-suites=AES128"},
		{"runtime-config=" + g.pick("api/all", "v1", "batch/v1beta1", "batch/v2alpha1", "settings.k8s.io/v1alpha1", "networking.k8s.io/v1alpha1", "resource.k8s.io/v1alpha2",
			"coordination.k8s.io/v1alpha1", "flowcontrol.apiserver.k8s.io/v1alpha1", "autoscaling/v2beta2", "discovery.k8s.io/v1alpha1", "apiextensions.k8s.io/v1", "metrics.k8s.io/v1beta1") + "=true"},
	}[g.IntN(4)]
	args := &in.config.ClusterConfiguration.APIServer.ExtraArgs
	for range 1 + g.IntN(3) {
		name, value, _ := strings.Cut(g.pick(settings...), "=")
		if !slices.ContainsFunc(*args, func(arg bootstrapv1.Arg) bool { return arg.Name == name }) {
			*args, in.text = append(*args, lab.Arg(name, value)), in.text+" --"+name+"="+value
		}
	}
	in.taken = func() bool {
		g.write("none.yaml", "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\n")
		return g.apiServerStarts(*args)
	}
	return in
}

func (g *generator) schedulerFile() input {
	content, slip := g.edited("scheduler")
	in, file := g.withFile("file.yaml", content, slip)
	in.config.ClusterConfiguration.Scheduler.ExtraArgs = []bootstrapv1.Arg{lab.Arg("config", file)}
	in.taken = func() bool {
		answer, err := g.programs[probe.Scheduler].Run(g.t.Context(), "--config="+g.write("file.yaml", content), "--secure-port=0",
			"--kubeconfig="+g.ownDir()+"/hush.conf", "--write-config-to="+g.ownDir()+"/written.yaml")
		g.must(0, err)
		return answer.Accepted
	}
	return in
}

// kubeletFile stops the kubelet at its validation, and so cannot show what it would only find out later.
func (g *generator) kubeletFile() input {
	content, slip := g.edited("kubelet")
	in, file := g.withFile("file.yaml", content, slip)
	in.config.JoinConfiguration.NodeRegistration.KubeletExtraArgs = []bootstrapv1.Arg{lab.Arg("config", file), lab.Arg("pod-manifest-path", "/a")}
	in.taken = func() bool {
		answer, err := g.programs[probe.Kubelet].Run(g.t.Context(), "--config="+g.write("file.yaml", content), "--event-burst=-1")
		g.must(0, err)
		return strings.Contains(answer.Output, "error: invalid configuration: eventBurst")
	}
	return in
}

// patch has kubeadm make the API server's Pod, and the API server parse that Pod's flags. No kubelet judges the Pod.
func (g *generator) patch() input {
	sample := g.pick("kube-apiserver+json", "kube-apiserver+json", "kube-apiserver+strategic")
	content, slip := g.edited(sample)
	name := g.pick(sample, sample, sample, sample, sample, "kube-apiserver", "kube-apiserver0+merge", "kube-apiserver+json", "kube-apiserver+jsn") + ".yaml"
	dir := fmt.Sprint("patches-", g.Uint64())
	in, file := g.withFile(dir+"/"+name, content, slip+" as "+name)
	in.config.JoinConfiguration.Patches.Directory = filepath.Dir(file)
	in.taken = func() bool {
		g.write(dir+"/"+name, content)
		made := g.t.TempDir()
		kubeadm := g.programs[probe.Kubeadm].Command(g.t.Context(), "init", "phase", "control-plane", "apiserver", "--dry-run",
			"--kubernetes-version=v"+g.version.String(), "--apiserver-advertise-address=192.0.2.1", "--patches="+filepath.Dir(file))
		kubeadm.Env = append(kubeadm.Env, "KUBEADM_INIT_DRYRUN_DIR="+made)
		return kubeadm.Run() == nil && g.podRuns(made)
	}
	return in
}

// podRuns also asks what any kubelet does: that each container has an image, and each mount a volume.
func (g *generator) podRuns(dir string) bool {
	manifests, _ := filepath.Glob(dir + "/*/kube-apiserver.yaml")
	text, err := os.ReadFile(append(manifests, dir+"/kube-apiserver.yaml")[0])
	g.must(0, err)
	type named struct{ Name string }
	var pod struct {
		Spec struct {
			Volumes    []named
			Containers []struct {
				Image        string
				Command      []string
				VolumeMounts []named
			}
		}
	}
	g.must(0, yaml.Unmarshal(text, &pod))
	for _, container := range pod.Spec.Containers {
		if container.Image == "" || slices.ContainsFunc(container.VolumeMounts, func(m named) bool { return !slices.Contains(pod.Spec.Volumes, m) }) {
			return false
		}
	}
	if len(pod.Spec.Containers) == 0 || len(pod.Spec.Containers[0].Command) == 0 {
		return false
	}
	answer, err := g.programs[probe.APIServer].Parse(g.t.Context(), pod.Spec.Containers[0].Command[1:]...)
	g.must(0, err)
	return answer.Accepted
}

// renders asks cloud-init whether it would render some bootstrap data, with the last line of a script still in it.
const renders = `import sys
from cloudinit.handlers.jinja_template import render_jinja_payload
rendered = render_jinja_payload(sys.stdin.read(), "user-data", {"ds": {"meta_data": {"hostname": "a"}}})
sys.exit(0 if rendered and "echo middle" in rendered else 1)`

func (g *generator) jinja() input {
	pieces := []string{
		"echo ${#a[@]}", "echo ${a#b}", "echo ${a%b}", "echo ${a#}", "{{ ds.meta_data.hostname }}", "{{ .Names }}", "{{.}}", "{{ a | upper }}", "{{", "}}", "{{ 1.5 }}",
		"{{ $a }}", "{{ '}}' }}", "{{ {'a': {'b': 1}} }}", "{# a #}", "${# a #}", "printf {%s}", "curl -w %{http_code}", "{% set a = 1 %}", "{%- if true %}a{% endif %}",
		"{% raw %}${#a} {{ .A }}{% endraw %}", `{"a":{"b":1}}`, "awk '{{print $1}}'", "{{ if .A }}", "{{ '{#' }}",
	}
	script := g.pick(pieces...) + "\necho middle\n" + g.pick(append(pieces, slices.Repeat([]string{"true"}, len(pieces))...)...)
	in := input{text: fmt.Sprintf("%q", script)}
	in.config.Files = []bootstrapv1.File{{Path: "/a.sh", Content: script}}
	in.taken = func() bool {
		data, err := cloudinit.NewJoinControlPlane(&cloudinit.ControlPlaneJoinInput{
			BaseUserData: cloudinit.BaseUserData{AdditionalFiles: in.config.Files, KubernetesVersion: g.version},
		})
		g.must(0, err)
		unpacked, err := g.box.CloudInit(g.t.Context())
		g.must(0, err)
		python := exec.CommandContext(g.t.Context(), tools.Python, "-c", renders)
		python.Env, python.Stdin = []string{"PYTHONPATH=" + unpacked + "/usr/lib/python3/dist-packages"}, strings.NewReader(string(data))
		return python.Run() == nil
	}
	return in
}
