package components_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/components"
)

const (
	ownVolume  = "extraVolumes: [{name: own, hostPath: /etc/own, mountPath: /etc/own}]"
	patchesDir = "initConfiguration: {patches: {directory: /etc/patches}}\njoinConfiguration: {patches: {directory: /etc/patches}}\n"
	// private is in each sample wherever an owner's word can stand, and must reach no message.
	private = "hush"
)

func naming(component, flag string, more ...string) string {
	return fmt.Sprintf("clusterConfiguration: {%s: {%s, extraArgs: [{name: %s, value: /etc/own/file.yaml}, %s]}}\n", component, ownVolume, flag, strings.Join(more, ", "))
}

// places has for each sample in testdata the spec that makes use of it, and its path.
var places = map[string]struct{ config, path string }{
	"audit":                    {naming("apiServer", "audit-policy-file"), "/etc/own/file.yaml"},
	"encryption":               {naming("apiServer", "encryption-provider-config"), "/etc/own/file.yaml"},
	"authentication":           {naming("apiServer", "authentication-config"), "/etc/own/file.yaml"},
	"authorization":            {naming("apiServer", "authorization-config"), "/etc/own/file.yaml"},
	"admission":                {naming("apiServer", "admission-control-config-file", "{name: enable-admission-plugins, value: EventRateLimit}"), "/etc/own/file.yaml"},
	"scheduler":                {naming("scheduler", "config"), "/etc/own/file.yaml"},
	"kubelet":                  {args("join", "config=/etc/own/file.yaml"), "/etc/own/file.yaml"},
	"pod":                      {"{}", "/etc/kubernetes/manifests/own.yaml"},
	"kube-apiserver+json":      {patchesDir, "/etc/patches/kube-apiserver+json.yaml"},
	"kube-apiserver+strategic": {patchesDir, "/etc/patches/kube-apiserver.yaml"},
}

func sample(t testing.TB, name string, oldAndNew ...string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name + ".yaml")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for pair := range slices.Chunk(oldAndNew, 2) {
		NewWithT(t).Expect(string(content)).To(ContainSubstring(pair[0]))
	}
	return strings.NewReplacer(oldAndNew...).Replace(string(content))
}

// file returns a config's line for files, which are given as paths and contents.
func file(pathsAndContents ...string) string {
	var entries []string
	for pair := range slices.Chunk(pathsAndContents, 2) {
		entries = append(entries, fmt.Sprintf("{path: %q, content: %q}", pair[0], pair[1]))
	}
	return "files: [" + strings.Join(entries, ", ") + "]\n"
}

// using returns a config that makes use of a sample, with some of its text replaced.
func using(t testing.TB, name string, oldAndNew ...string) string {
	t.Helper()
	return strings.TrimPrefix(places[name].config, "{}") + file(places[name].path, sample(t, name, oldAndNew...))
}

func judgeFiles(t *testing.T, cases []judgement) {
	judgeAll(t, components.Facts{}, cases)
	for _, c := range cases {
		for _, found := range components.Judge(spec(t, c.version, c.config), components.Facts{}) {
			NewWithT(t).Expect(strings.ToLower(found.String())).NotTo(ContainSubstring(private))
		}
	}
}

func TestSoundFilesPassHoweverTheyAreSaved(t *testing.T) {
	for name, place := range places {
		clean := sample(t, name)
		for _, content := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "# A title\n---\n" + clean + "\n\n"} {
			for _, version := range []string{template, "1.30", "1.34", "1.37"} {
				expect(t, components.Judge(spec(t, version, strings.TrimPrefix(place.config, "{}")+file(place.path, content)), components.Facts{}), "")
			}
		}
	}
}

func TestFilesThatAFlagNames(t *testing.T) {
	const kms = "  - kms: {name: hush, endpoint: 'unix:///etc/own/hush.sock', apiVersion: v2}\n  - identity"
	judgeFiles(t, []judgement{
		{"1.34", using(t, "audit", "k8s.io/v1", "k8s.io/v1beta1"), "refuse: files[/etc/own/file.yaml]: kube-apiserver would not start with this file: Kubernetes does not have its apiVersion: write audit.k8s.io/v1"},
		{"1.34", using(t, "audit", "level: Metadata", "level: hush"), `refuse: rules[1].level: unsupported value (supported values: "None"`},
		{"1.34", using(t, "audit", "  namespaces", " namespaces"), "refuse: not valid YAML near line"},
		{"1.34", using(t, "audit", "[hush]", "*hush"), "refuse: not valid YAML"},
		{"1.34", using(t, "audit", "[hush]", "hush"), "refuse: rules.namespaces has a value of the wrong type: write a list"},
		{"1.34", using(t, "audit", "namespaces", "namespacess"), "warn: rules[1] has a field that Kubernetes does not know: did you mean namespaces?"},
		{"1.34", using(t, "audit", "    resources: [dep", "  resourceNames: [dep"), "warn: rules[1] cannot have the field resourceNames"},
		{"1.34", using(t, "audit", "kind: Policy\n", ""), ""},
		{"1.34", using(t, "audit", "kind: Policy", "kind: hush"), "refuse: its kind is not Policy"},
		{template, using(t, "audit", "level: None", "level: none"), "refuse: rules[0].level"},

		{"1.34", using(t, "encryption", "aHVzaGh1c2hodXNoaHVzaA==", "hush!"), "refuse: keys[0].secret: invalid value (secrets must be base64 encoded)"},
		{"1.34", using(t, "encryption", "aHVzaGh1c2hodXNoaHVzaA==", "hush"), "refuse: not of the expected length, got 3"},
		{"1.34", using(t, "encryption", "aHVzaGh1c2hodXNoaHVzaA==", "${KEY}"), ""},
		{"1.34", using(t, "encryption", "aHVzaGh1c2hodXNoaHVzaA==", "hush") + "preKubeadmCommands: ['sed -i s/a/b/ /etc/own/*']", "warn: may rewrite the file"},
		{"1.34", using(t, "encryption", "aHVzaGh1c2hodXNoaHVzaA==", "hush") + "preKubeadmCommands: ['chmod 600 /etc/own/file.yaml']", "refuse: length"},
		{"1.30", using(t, "encryption", "resources:\n", "hush: 1\nresources:\n"), "warn: does not know"},
		{"1.31", using(t, "encryption", "resources:\n", "hush: 1\nresources:\n"), "refuse: does not know"},
		{"1.37", using(t, "encryption", "resources:\n", "hush: 1\nresources:\n"), "warn: does not know"},
		{"1.34", using(t, "encryption", "apiserver.config.k8s.io/v1", "v1", "EncryptionConfiguration", "EncryptionConfig"), ""},
		{"1.34", using(t, "encryption", "  - identity", kms), ""},
		{"1.34", using(t, "encryption", "  - identity", strings.Replace(kms, ", apiVersion: v2", "", 1)), "refuse: set the gate KMSv1"},
		{"1.34", using(t, "encryption", "  - identity", strings.Replace(kms, "/etc/own", "/run", 1)), "refuse: kms.endpoint: no volume mounts that path"},
		{"1.34", using(t, "encryption", "  - identity", strings.Replace(kms, "name: hush", "name: 'hush:'", 1)), "refuse: kms.name: invalid value"},
		{"1.34", using(t, "encryption", "  - identity", strings.Replace(kms, "  - identity", kms, 1)), "refuse: kms.name: invalid value"},

		{"1.34", using(t, "authentication", "v1beta1", "v1"), ""},
		{"1.33", using(t, "authentication", "v1beta1", "v1"), "refuse: only from 1.34 on"},
		{"1.34", using(t, "authentication", "https", "http"), "refuse: jwt[0].issuer.url"},
		{"1.34", using(t, "authentication", "claims.email\n", "hush hush\n"), "refuse: not an expression of CEL"},
		{"1.34", using(t, "authentication", "jwt:", "anonymous: {enabled: false}\njwt:"), "refuse: startup probe"},
		{"1.34", using(t, "authentication", "jwt:", "anonymous: {enabled: true, conditions: [{path: /livez}, {path: /readyz}]}\njwt:"), ""},

		{"1.31", using(t, "authorization", "v1beta1", "v1"), "refuse: only from 1.32 on"},
		{"1.34", using(t, "authorization", "type: RBAC", "type: hush"), "refuse: authorizers[2].type"},
		{"1.34", using(t, "authorization", "/etc/own", "/etc/other"), "refuse: kubeConfigFile: no volume mounts that path"},

		{"1.34", using(t, "admission", "baseline", "hush"), "refuse: in plugins[0].configuration, defaults.enforce"},
		{"1.34", using(t, "admission", "qps: 50", "qps: 0"), "refuse: lets no event through"},
		{"1.34", using(t, "admission", "name: EventRateLimit", "name: hush"), "refuse: no configuration for EventRateLimit"},
		{"1.34", using(t, "admission", "plugins:", "plugins:\n- {name: PodSecurity, path: hush.yaml}"), ""},
		{"1.34", using(t, "admission", "plugins:", "plugins:\n- {name: PodSecurity, path: /etc/hush.yaml}"), "refuse: plugins[0].path: no volume mounts"},
		{"1.34", using(t, "admission", "plugins:", "plugins:\n- {name: PodNodeSelector, path: /etc/hush.yaml}"), ""},

		{"1.34", using(t, "scheduler", "k8s.io/v1", "k8s.io/v1beta3"), "refuse: kube-scheduler would not start"},
		{"1.34", using(t, "scheduler", "  kubeconfig: /etc/own/hush.conf", "  qps: 100"), "refuse: set clientConnection.kubeconfig"},
		{"1.34", using(t, "scheduler", "Name: hush", "Name: default-scheduler"), "refuse: profiles[1]"},
	})
}

func TestTheWayToAFile(t *testing.T) {
	policy, flag := sample(t, "audit"), places["audit"].config
	mountedByPatch := patchesDir + args("apiServer", "audit-policy-file=/own/file.yaml")
	judgeFiles(t, []judgement{
		{"1.34", flag + file("/etc/own/file.yml", policy), `refuse: did you mean "/etc/own/file.yml"?`},
		{"1.34", flag + file("/etc/other/file.yaml", policy), `refuse: did you mean "/etc/other/file.yaml"?`},
		{"1.34", flag + file("/etc/other/file.yaml", policy) + "preKubeadmCommands: [cp /etc/other/file.yaml /etc/own]", ""},
		{"1.34", flag + file("/etc/own/unrelated.yaml", policy), ""},
		{template, flag + file("/etc/own/file.yml", policy), ""},
		{"1.34", args("apiServer", "audit-policy-file=/etc/a.yaml") + file("/etc/a.yaml", policy), "refuse: no volume mounts"},
		{"1.34", mountedByPatch + file("/etc/own/file.yaml", policy, "/etc/patches/kube-apiserver.yaml", sample(t, "kube-apiserver+strategic")), ""},
		{"1.34", mountedByPatch + file("/etc/own/file.yaml", "rules: [", "/etc/patches/kube-apiserver.yaml", sample(t, "kube-apiserver+strategic")), "refuse: not valid YAML"},
	})
}

func TestAFileIsJudgedWhereverItComesFrom(t *testing.T) {
	doomed := sample(t, "audit", "level: None", "level: none")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(doomed))
	NewWithT(t).Expect(packer.Close()).To(Succeed())

	s := spec(t, "1.34", using(t, "audit"))
	s.Config.Files[0].Encoding, s.Config.Files[0].Content = bootstrapv1.GzipBase64, base64.StdEncoding.EncodeToString(packed.Bytes())
	expect(t, components.Judge(s, components.Facts{}), "refuse: rules[0].level")

	s.Config.Files[0] = bootstrapv1.File{Path: s.Config.Files[0].Path}
	s.Config.Files[0].ContentFrom.Secret = bootstrapv1.SecretFileSource{Name: "a", Key: "b"}
	expect(t, components.Judge(s, components.Facts{}), "")
	s.Secrets = func(bootstrapv1.SecretFileSource) []byte { return []byte(doomed) }
	expect(t, components.Judge(s, components.Facts{}), "refuse: rules[0].level")
}

func TestTheKubelet(t *testing.T) {
	patch := func(content string) string {
		return patchesDir + file("/etc/patches/kubeletconfiguration0+strategic.yaml", content)
	}
	environment := func(words string) string {
		return file("/etc/default/kubelet", "# Ours\nKUBELET_EXTRA_ARGS="+words+"\n")
	}
	judgeFiles(t, []judgement{
		{"1.33", patch("featureGates: {DevicePluginCDIDevices: true}"), ""},
		{"1.34", patch("featureGates: {DevicePluginCDIDevices: true}"), `refuse: kubeletconfiguration0+strategic.yaml]: kubelet removed the feature gate "DevicePluginCDIDevices" in 1.34`},
		{"1.34", patch("featureGates: {HushHush: true}"), `refuse: has no feature gate "…"`},
		{"1.34", patch("maxPods: '200'"), "refuse: maxPods has a value of the wrong type: write a whole number"},
		{"1.34", patch("maxPod: 200"), "warn: did you mean maxPods?"},
		{"1.34", patch("cpuCFSQuotaPeriod: 50ms"), "refuse: needs the feature gate CustomCPUCFSQuotaPeriod"},
		{"1.34", patch("cpuManagerPolicy: static"), "refuse: no CPU is reserved"},
		{"1.34", patch("cpuManagerPolicy: static\nkubeReserved: {cpu: 500m}"), ""},
		{"1.34", patch("kubeReserved: {memory: 1GB}"), "refuse: kubeReserved has an entry"},
		{"1.34", patch("imageGCHighThresholdPercent: 70"), "refuse: thresholds out of order"},
		{"1.34", patch("evictionSoft: {memory.available: 1Gi}"), "refuse: no grace period"},
		{"1.34", args("join", "cpu-manager-policy=static"), "refuse: kubeletExtraArgs[cpu-manager-policy]: the kubelet would not start"},
		{"1.34", args("join", "cpu-manager-policy=static", "reserved-cpus=0"), ""},
		{"1.34", args("join", "cpu-manager-policy=static") + environment("--kube-reserved=cpu=1"), ""},
		{"1.34", args("join", "cpu-manager-policy=static") + environment("$RESERVED"), ""},
		{"1.34", using(t, "kubelet", "staticPodPath: /etc/kubernetes/manifests\n", ""), "refuse: staticPodPath is not set"},
		{"1.34", using(t, "kubelet", "v1beta1", "v1"), "refuse: apiVersion"},
		{"1.34", using(t, "kubelet", "Period: true", "Period: false"), "refuse: needs the feature gate"},
		{"1.34", environment(`"--max-pods 200 --node-labels=a=b --fail-swap-on"`), ""},
		{"1.34", environment(`"--max-pods=200 \` + "\n" + ` --max-pods=hush"`), `refuse: files[/etc/default/kubelet]: the flag "max-pods" takes a whole number`},
		{"1.34", environment("--register-schedulable=false"), "refuse: in 1.34"},
		{"1.34", environment("--node-labels=hush.kubernetes.io/hush="), "refuse: may not set the label"},
		{"1.34", args("init", "max-pods=200"), "warn: only the first Machine's kubelet"},
		{"1.34", args("init", "max-pods=200") + args("join", "max-pods=100"), ""},
	})
}

func TestPatches(t *testing.T) {
	const operations, strategic = "kube-apiserver+json", "kube-apiserver+strategic"
	named := func(name, content string) string { return patchesDir + file("/etc/patches/"+name, content) }
	judgeFiles(t, []judgement{
		{"1.34", named("kube-apiserver.yaml", sample(t, operations)), "refuse: end the name with +json.yaml"},
		{"1.34", named("kube-apiserver+json.yaml", sample(t, strategic)), "refuse: take +json out of the name"},
		{"1.34", named("kube-apiserver+jsn.yaml", sample(t, operations)), "refuse: no type of patch"},
		{"1.34", named("apiserver+json.yaml", sample(t, operations)), "warn: kubeadm ignores it"},
		{"1.34", using(t, operations, "resources/requests", "resources/limits"), "refuse: a path that kubeadm's Pod does not have"},
		{"1.34", using(t, operations, "resources/requests", "command/25"), ""},
		{"1.32", using(t, operations, "event-ttl=2h", "cloud-provider=external"), ""},
		{"1.33", using(t, operations, "event-ttl=2h", "cloud-provider=external"), `refuse: +json.yaml]: kube-apiserver removed the flag "cloud-provider" in 1.33`},
		{"1.34", using(t, operations, "event-ttl=2h", "hush=hush"), `refuse: has no flag "…"`},
		{"1.34", using(t, strategic, "name: kube-apiserver", "name: hush"), "refuse: lacks an image"},
		{"1.34", using(t, strategic, "  volumes:\n  - name: own", "  volumes:\n  - name: hush"), "refuse: mounts a volume that the Pod does not have"},
		{"1.34", using(t, strategic, "- name: kube-apiserver\n    resources", "- resources"), "refuse: no strategic patch"},
		{"1.34", named("kube-apiserver+merge.yaml", sample(t, strategic)), "refuse: lacks an image"},
		{"1.34", using(t, strategic, "8Gi", "hush"), "refuse: wrong form"},
		{"1.34", args("scheduler", "vendor=1") + named("kube-scheduler.yaml", "spec: {containers: [{name: kube-scheduler, command: [kube-scheduler]}]}"), ""},
	})
}

func TestADirectoryOfPatchesMustExist(t *testing.T) {
	const joining = "joinConfiguration: {patches: {directory: /etc/patches}}\n"
	judgeAll(t, running(t, "1.34"), []judgement{{"1.34", joining, "refuse: no file or command makes this directory"}})
	fromTheImage := components.Facts{Machines: []components.Spec{spec(t, "1.34", "initConfiguration: {patches: {directory: /etc/patches}}")}}
	judgeAll(t, fromTheImage, []judgement{{"1.34", joining, ""}})
	judgeFiles(t, []judgement{
		{"1.34", joining, "warn: no file or command makes this directory"},
		{"1.34", joining + "preKubeadmCommands: [mkdir -p /etc/patches]", ""},
		{template, joining, ""},
		{"1.34", "initConfiguration: {patches: {directory: /etc/patches}}\n" + file("/etc/patches/etcd.yaml", "{}"), "warn: only the first Machine gets these"},
	})
}

func TestStaticPods(t *testing.T) {
	const account = "  serviceAccountName: hush\n  hostNetwork"
	judgeFiles(t, []judgement{
		{"1.34", using(t, "pod", `"6443"`, "6443"), "refuse: the kubelet would not run this Pod: spec.containers.env.value has a value of the wrong type: write a text, in quotes"},
		{"1.34", using(t, "pod", "kind: Pod", "kind: DaemonSet"), "refuse: its kind is not Pod"},
		{"1.34", using(t, "pod", "    image:", "\timage:"), "refuse: not valid YAML near line 10"},
		{"1.34", using(t, "pod", `"6443"`, "{{ ds.port }}"), ""},
		{"1.33", using(t, "pod", "  hostNetwork", account), ""},
		{"1.34", using(t, "pod", "  hostNetwork", account), "refuse: take out spec.serviceAccountName"},
		{"1.34", using(t, "pod", "  hostNetwork", account) + args("join", "feature-gates=PreventStaticPodAPIReferences=false"), ""},
		{"1.34", using(t, "pod", "hostPath:\n      path: /etc/kubernetes/admin.conf", "secret: {secretName: hush}"), "refuse: take out spec.volumes[0]"},
		{"1.34", using(t, "pod", "admin.conf", "super-admin.conf"), "warn: a new cluster's first node has it"},
		{"1.34", file("/etc/kubernetes/manifests/own.yaml", "# kind: Pod\n\n  # spec: {}\n"), ""},
		{"1.34", file("/etc/kubernetes/manifests/README", "Notes: [", "/etc/kubernetes/manifests/.own.yaml", "["), ""},
	})
	superAdmin := using(t, "pod", "admin.conf", "super-admin.conf")
	judgeAll(t, running(t, "1.34"), []judgement{
		{"1.34", superAdmin, "refuse: which no joining node has"},
		{"1.34", superAdmin + "postKubeadmCommands: ['sed -i s/super-// /etc/kubernetes/manifests/own.yaml']", "warn: may rewrite"},
	})
}

func TestWhatCloudInitCannotRender(t *testing.T) {
	script := func(line string) string { return file("/opt/own.sh", "#!/bin/bash\n"+line+"\n") }
	judgeFiles(t, []judgement{
		{"1.34", script("echo ${#hush[@]}"), "refuse: files[/opt/own.sh]: cloud-init would not render the bootstrap data: line 2 has a brace and a number sign"},
		{"1.34", script("echo ${#hush[@]} ${hush#}"), "refuse: number sign"},
		{"1.34", script("{% raw %}echo ${#hush[@]}{% endraw %} {# A comment #} {{ ds.meta_data.hostname | lower }}"), ""},
		{"1.34", script("{% if v1.region %}a{% endif %}"), ""},
		{"1.34", script("printf '{%s}' hush"), "refuse: percent sign"},
		{"1.34", `preKubeadmCommands: ["true", "crictl ps -o go-template --template '{{.hush}}'"]`, "refuse: preKubeadmCommands[1]"},
		{template, `preKubeadmCommands: ["echo {{ .hush }}"]`, ""},
		{"1.34", "format: ignition\n" + script("echo ${#hush[@]}"), ""},
		{"1.34", `files: [{path: /a, contentFormat: Template, content: "{{ .controlPlane.version }}"}]`, ""},
	})
	judgeAll(t, components.Facts{OwnBootstrap: true}, []judgement{{"1.34", script("echo {{ .Interface }}"), ""}})
}

func TestFlagsThatNeedOrExcludeEachOther(t *testing.T) {
	const issuer, client, pki = "oidc-issuer-url=https://example.com", "oidc-client-id=a", "=/etc/kubernetes/pki/a"
	const byPort = `spec: {containers: [{name: kube-apiserver, livenessProbe: {httpGet: null, tcpSocket: {port: 6443}}, startupProbe: null}]}`
	judgeFiles(t, []judgement{
		{"1.34", args("apiServer", issuer, client), ""},
		{"1.34", args("apiServer", issuer), "refuse: needs both"},
		{"1.34", args("apiServer", issuer) + "preKubeadmCommands: [add-flag oidc-client-id]", "warn: may mend that"},
		{template, args("apiServer", issuer), ""},
		{"1.34", args("apiServer", "oidc-issuer-url=example.com", client), "refuse: starts with https://"},
		{"1.34", args("apiServer", issuer, client, "authentication-config"+pki), "refuse: excludes those that begin with oidc-"},
		{"1.34", args("apiServer", "authorization-mode=Node,RBAC", "authorization-config"+pki), "refuse: excludes authorization-mode"},
		{"1.34", args("apiServer", "authorization-mode=Node,Webhook"), "refuse: needs the flag authorization-webhook-config-file"},
		{"1.34", args("apiServer", "authorization-mode=Node,Webhook", "authorization-webhook-config-file"+pki), ""},
		{"1.34", args("apiServer", "enable-admission-plugins=NodeRestriction,EventRateLimit"), "refuse: EventRateLimit needs a configuration"},
		{"1.33", args("apiServer", "runtime-config=networking.k8s.io/v1alpha1=true,api/all=true,v1=true,batch/v1beta1"), ""},
		{"1.34", args("apiServer", "runtime-config=networking.k8s.io/v1alpha1=true"), "refuse: since 1.34"},
		{"1.34", args("apiServer", "runtime-config=resources.k8s.io/v1=true"), `refuse: the group "resources.k8s.io"`},
		{"1.34", args("apiServer", "anonymous-auth=false"), "refuse: would never pass"},
		{"1.34", args("apiServer", "anonymous-auth=false") + patchesDir + file("/etc/patches/kube-apiserver.yaml", byPort), ""},
		{"1.34", args("scheduler", "tls-min-version=TLS12"), "refuse: VersionTLS12"},
		{"1.34", args("apiServer", "tls-cipher-suites=TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384"), "refuse: no spaces"},
		{"1.34", args("etcd", "heartbeat-interval=250"), "refuse: at least five times"},
		{"1.34", args("etcd", "heartbeat-interval=250", "election-timeout=2500"), ""},
		{"1.34", args("controllerManager", "leader-elect-renew-deadline=40s"), "refuse: longer than"},
	})
}

func TestEditsOfFiles(t *testing.T) {
	const key, other = "aHVzaGh1c2hodXNoaHVzaA==", "b3RoZXJvdGhlcm90aGVyIQ=="
	keys, account := using(t, "encryption"), using(t, "pod", "  hostNetwork", "  serviceAccountName: a\n  hostNetwork")
	doomed, external := using(t, "audit", "level: None", "level: none"), args("join", "cloud-provider=external")
	firstOnly := "initConfiguration: {patches: {directory: /p}}\njoinConfiguration: {patches: {directory: /tmp}}\n" +
		file("/p/kube-apiserver+json.yaml", sample(t, "kube-apiserver+json", "event-ttl=2h", "cloud-provider=external"))
	for name, c := range map[string]struct{ from, before, to, after, want string }{
		"the only key is replaced":          {"1.34", keys, "1.34", using(t, "encryption", key, other), "warn: lacks a key"},
		"a key comes before it":             {"1.34", keys, "1.34", using(t, "encryption", "keys:\n", "keys:\n      - {name: new, secret: "+other+"}\n"), ""},
		"the kubelet loses its cloud":       {"1.32", external + args("apiServer", "cloud-provider=external"), "1.33", "{}", "warn: keep the flag for the kubelet"},
		"only the API server does":          {"1.32", external + args("apiServer", "cloud-provider=external"), "1.33", external, ""},
		"a file fails at the next minor":    {"1.33", account, "1.34", account, "refuse: from 1.34 on"},
		"a stored fault blocks no edit":     {"1.34", doomed, "1.34", doomed + "verbosity: 2", ""},
		"a patch that no join has any more": {"1.32", firstOnly, "1.33", firstOnly, "warn: only a new cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, components.JudgeEdit(spec(t, c.from, c.before), spec(t, c.to, c.after), running(t, "1.32")), c.want)
		})
	}
}
