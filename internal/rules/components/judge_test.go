package components_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versions"
)

// template stands where a version would.
const template = "0.0"

func spec(t *testing.T, version, config string) components.Spec {
	t.Helper()
	parsed, err := semver.ParseTolerant(version)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	s := components.Spec{Config: &bootstrapv1.KubeadmConfigSpec{}, Version: parsed}
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(config), s.Config)).To(Succeed())
	return s
}

// args returns a config in which a component has these arguments, each given as name=value.
func args(component string, settings ...string) string {
	var list []string
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		list = append(list, fmt.Sprintf("{name: %q, value: %q}", name, value))
	}
	form := "clusterConfiguration: {" + component + ": {extraArgs: [%s]}}\n"
	switch component {
	case "init", "join":
		form = component + "Configuration: {nodeRegistration: {kubeletExtraArgs: [%s]}}\n"
	case "etcd":
		form = "clusterConfiguration: {etcd: {local: {extraArgs: [%s]}}}\n"
	}
	return fmt.Sprintf(form, strings.Join(list, ", "))
}

func etcdTag(tag string) string {
	return "clusterConfiguration: {etcd: {local: {imageTag: " + tag + "}}}\n"
}

// running returns the facts of a cluster whose Machines have these versions and nothing else set.
func running(t *testing.T, versions ...string) (facts components.Facts) {
	for _, version := range versions {
		facts.Machines = append(facts.Machines, spec(t, version, "{}"))
	}
	return facts
}

// expect takes "" for no finding, or else "refuse: " or "warn: " and a part of the only finding's text.
func expect(t *testing.T, findings []components.Finding, want string) {
	t.Helper()
	g := NewWithT(t)
	if want == "" {
		g.Expect(findings).To(BeEmpty())
		return
	}
	answer, text, _ := strings.Cut(want, ": ")
	g.Expect(findings).To(HaveLen(1))
	g.Expect(findings[0].String()).To(ContainSubstring(text))
	g.Expect(findings[0].Refused).To(Equal(answer == "refuse"), findings[0].String())
}

type judgement struct{ version, config, want string }

// judgeAll also checks that the name which each refusal gives does override it.
func judgeAll(t *testing.T, facts components.Facts, cases []judgement) {
	for _, c := range cases {
		t.Run(c.version+" "+c.config, func(t *testing.T) {
			findings := components.Judge(spec(t, c.version, c.config), facts)
			expect(t, findings, c.want)
			for _, found := range findings {
				allowing := facts
				allowing.Allowed = components.Allowed(map[string]string{v1alpha1.AllowFlagsAnnotation: "other, " + found.Subject + "\n"})
				expect(t, components.Judge(spec(t, c.version, c.config), allowing), "")
			}
		})
	}
}

func TestFlagNames(t *testing.T) {
	judgeAll(t, components.Facts{}, []judgement{
		{"1.32", args("apiServer", "cloud-provider=external"), ""},
		{"1.33", args("apiServer", "cloud-provider=external"), `refuse: apiServer.extraArgs[cloud-provider]: kube-apiserver removed the flag "cloud-provider" in 1.33`},
		{"1.36", args("apiServer", "cloud-provider=external"), "refuse: in 1.33"},
		{"1.34", args("controllerManager", "cloud-provider=external") + args("join", "cloud-provider=external"), ""},
		{"1.34", args("apiServer", "audit-log-pth=-"), `refuse: did you mean "audit-log-path"?`},
		{"1.34", args("apiServer", "audit_log_maxage=1"), ""},
		{"1.34", args("scheduler", "--profiling=false"), `refuse: write "profiling"`},
		{"1.34", args("scheduler", "max-pods=1"), "refuse: it belongs to kubelet"},
		{"1.34", args("controllerManager", "vendor-thing=1"), "refuse: drop it"},
		{"1.34", args("join", "containerd=/run/a.sock"), ""}, // Hidden from the help.
		{"1.34", args("init", "register-schedulable=true"), "refuse: in 1.34"},
		{"1.30.3", args("join", "fail-cgroupv1=false"), "refuse: since 1.31 has it"},
		{"1.30.14", args("join", "fail-cgroupv1=false"), "warn: check that v1.30.14 has it"},
		{"1.33", args("etcd", "enable-v2=true"), ""},
		{"1.34", args("etcd", "enable-v2=true"), "refuse: etcd removed the flag \"enable-v2\" in 3.6"},
		{"1.37", args("etcd", "experimental-compaction-batch-limit=1"), `refuse: use "compaction-batch-limit"`},
		{"1.34", args("etcd", "quota_backend_bytes=1"), `refuse: did you mean "quota-backend-bytes"?`},
		{"1.34", "clusterConfiguration: {etcd: {local: {imageTag: 3.5.24-0, extraArgs: [{name: enable-v2, value: 'true'}]}}}", ""},
	})
}

func TestTheNewestMinorsAndBeyond(t *testing.T) {
	judgeAll(t, components.Facts{}, []judgement{
		{"1.34", args("join", "pod-infra-container-image=a"), ""},
		{"1.35", args("join", "pod-infra-container-image=a"), "refuse: in 1.35"},
		{"1.36", args("join", "feature-gates=SizeMemoryBackedVolumes=true"), "refuse: in 1.35"},
		{"1.35", args("apiServer", "enable-admission-plugins=PodSecurityPolicy"), "refuse: has no admission plugin"},
		{"1.35", args("apiServer", "audit-log-pth=-"), `refuse: did you mean "audit-log-path"?`},
		{"1.35", args("apiServer", "audit-log-maxage=week"), "refuse: a whole number"},
		{"1.35", args("apiServer", "feature-gates=DynamicResourceAllocation=false"), "refuse: to true"},
		{"1.36", args("apiServer", "feature-gates=JobSuccessPolicy=true"), ""},
		{"1.35", args("apiServer", "min-compatibility-version=1.34", "feature-gates=NodeDeclaredFeatures=true"), ""},
		{"1.35", args("apiServer", "tls-curve-preferences=29"), "refuse: since 1.36 has it"},
		{"1.38", args("apiServer", "new-a=1", "new-b=1", "v=x") + args("join", "feature-gates=New=true"), "warn: kube-apiserver 1.38, kubelet 1.38"},
		{"1.38", "{}", ""},
		{"1.28", args("apiServer", "old=1"), "warn: Kubernetes 1.29 to 1.37"},
	})
}

func TestTemplates(t *testing.T) {
	judgeAll(t, components.Facts{}, []judgement{
		{template, args("apiServer", "cloud-provider=external"), "warn: from that minor on"},
		{template, args("apiServer", "audit-log-pth=-"), "refuse: did you mean"},
		{template, args("apiServer", "of-the-future=1"), "warn: knows of no flag"},
		{template, args("apiServer", "enable-admission-plugins=PodSecurityPolicy"), "warn: knows of no admission plugin"},
		{template, args("apiServer", "audit-log-maxage=week"), "refuse: a whole number"},
		{template, args("apiServer", "audit-log-maxage=replace_me", "feature-gates=TO_BE_SET", "enable-admission-plugins=PLACEHOLDER"), ""},
		{template, args("join", "feature-gates=RotateKubeletServerCertificate=true,SidecarContainers=false"), "warn: SidecarContainers"},
		{template, args("etcd", "experimental-initial-corrupt-check=true"), "warn: in 3.7"},
	})
}

func TestGatesAndPlugins(t *testing.T) {
	judgeAll(t, components.Facts{}, []judgement{
		{"1.33", args("join", "feature-gates=DevicePluginCDIDevices=true"), ""},
		{"1.34", args("join", "feature-gates=DevicePluginCDIDevices=true"), "refuse: in 1.34"},
		{"1.33", args("join", "feature-gates=DevicePluginCDIDevices=false"), "refuse: locks the feature gate \"DevicePluginCDIDevices\" to true"},
		{"1.34", args("scheduler", "feature-gates=kube:MemoryQoS=true, WatchList=false,"), ""},
		{"1.34", args("scheduler", "feature-gates=MemoryQos=true"), `refuse: did you mean "MemoryQoS"?`},
		{"1.34", args("scheduler", "feature-gates=MemoryQoS"), "refuse: GateA=true"},
		{"1.34", args("apiServer", "feature-gates=RootlessControlPlane=true"), "refuse: clusterConfiguration.featureGates"},
		{"1.34", args("apiServer", "feature-gates=APIServerTracing=false", "emulated-version=1.33"), ""},
		{"1.34", args("etcd", "feature-gates=InitialCorruptChek=true"), `refuse: did you mean "InitialCorruptCheck"?`},
		{"1.34", args("apiServer", "enable-admission-plugins=NodeRestriction,PodSecurityPolicy"), "refuse: has no admission plugin"},
		{"1.34", args("apiServer", "disable-admission-plugins=Nonesuch"), "refuse: no admission plugin"},
		{"1.34", args("apiServer", "enable-admission-plugins=NodeRestriction, PodSecurity"), "refuse: a comma and nothing else"},
		{"1.34", args("apiServer", "disable-admission-plugins=NodeRestriction"), "refuse: both enabled and disabled"},
		{"1.34", args("apiServer", "disable-admission-plugins=NodeRestriction", "enable-admission-plugins="), ""},
	})
}

func TestValuesAndLabels(t *testing.T) {
	judgeAll(t, components.Facts{}, []judgement{
		{"1.34", args("apiServer", "audit-log-maxage=week"), "refuse: a whole number"},
		{"1.34", args("apiServer", "profiling="), "refuse: true or false"},
		{"1.34", args("controllerManager", "cluster-signing-duration=365d"), "refuse: a duration"},
		{"1.34", args("join", "eviction-hard=memory.available=1Gi"), "refuse: memory.available<100Mi"},
		{"1.34", args("etcd", "listen-metrics-urls=0.0.0.0:2381"), "refuse: a list of URLs"},
		{"1.34", args("etcd", "quota-backend-bytes=8Gi"), "refuse: a whole number"},
		{"1.34", args("join", "max-pods=110 --v=2", "node-ip='a'"), ""},
		{"1.34", args("join", "kube-reserved=cpu=1, memory=1Gi"), "warn: take the spaces out"},
		{"1.34", args("join", "node-labels=a=b,node-role.kubernetes.io/edge="), `refuse: may not set the label "node-role.kubernetes.io/edge"`},
		{"1.34", args("join", "node-labels=node.kubernetes.io/a=b,topology.kubernetes.io/zone=a,node.cluster.x-k8s.io/a="), ""},
		{"1.34", args("join", "node-labels=a=b/c"), "refuse: not a valid label"},
		{"1.34", args("join", "node-labels=edge"), ""},
	})
}

func TestPlaceholders(t *testing.T) {
	const sed = "preKubeadmCommands: [sed -i s/NODE_IP/1.2.3.4/ /run/kubeadm/kubeadm.yaml]\n"
	judgeAll(t, components.Facts{}, []judgement{
		{"1.34", args("apiServer", "advertise-address={{ ds.meta_data.ip }}", "v=$(LEVEL)", "feature-gates=${GATES}", "enable-admission-plugins=${A:-b,c}", "${NAME_A}=1"), ""},
		{"1.34", args("join", `node-labels=a={{ ds.meta_data["a,b"] }}`, "address=$IP"), ""},
		{"1.34", "clusterConfiguration: {apiServer: {certSANs: ['{{ v1.local_hostname }}']}}\nfiles: [{path: /a, encoding: base64, content: '${A}'}]", ""},
		{"1.34", args("join", "no-such-flag={{ a }}"), "refuse: has no flag"},
		{"1.34", args("apiServer", "advertise-address=NODE_IP"), "refuse: one IP address"},
		{"1.34", args("apiServer", "advertise-address=NODE_IP") + sed, "warn: may rewrite it"},
		{"1.34", args("apiServer", "cloud-provider=external") + sed, "refuse: in 1.33"},
	})
}

func TestKubeadmAndCloudInit(t *testing.T) {
	file := func(fields string) string { return "files: [{path: /a, " + fields + "}]" }
	judgeAll(t, components.Facts{}, []judgement{
		{"1.34", "clusterConfiguration: {apiServer: {certSANs: [A.example.com, '*.example.com', '::1']}}", ""},
		{"1.34", "clusterConfiguration: {apiServer: {certSANs: ['a.example.com:6443']}}", `refuse: certSANs: kubeadm would fail on "a.example.com:6443"`},
		{"1.34", "clusterConfiguration: {imageRepository: 'https://example.com'}", "refuse: no scheme"},
		{"1.34", "clusterConfiguration: {scheduler: {extraVolumes: [{name: my_config, hostPath: /a, mountPath: /a}]}}", "refuse: extraVolumes.name"},
		{"1.34", "joinConfiguration: {nodeRegistration: {taints: [{key: a, effect: Never}]}}", "refuse: one of NoSchedule"},
		{"1.34", "joinConfiguration: {nodeRegistration: {ignorePreflightErrors: [all, Swap]}}", "refuse: keep one or the other"},
		{"1.34", "joinConfiguration: {controlPlane: {localAPIEndpoint: {bindPort: 70000}}}", "refuse: up to 65535"},
		{"1.33", "clusterConfiguration: {encryptionAlgorithm: ECDSA-P384}", "refuse: from 1.34"},
		{"1.34", "clusterConfiguration: {encryptionAlgorithm: ECDSA-P384}", ""},
		{"1.34", "initConfiguration: {nodeRegistration: {name: '@@HOSTNAME@@'}}", ""},
		{"1.34", "initConfiguration: {skipPhases: [addon/kube-proxy]}", ""},
		{"1.34", "initConfiguration: {skipPhases: [addon/kubeproxy]}", `refuse: did you mean "addon/kube-proxy"?`},
		{"1.34", "joinConfiguration: {skipPhases: [addon/kube-proxy]}", "refuse: it belongs to initConfiguration.skipPhases"},
		{"1.34", file(`encoding: base64, content: "aGVsbG8g\n d29ybGQ=\n"`), ""},
		{"1.34", file(`encoding: base64, content: "aGk=aGk=="`), ""},
		{"1.34", file(`encoding: base64, content: "apiVersion: v1"`), "refuse: files[/a].encoding: the content is not base64"},
		{"1.34", file(`encoding: base64, content: aGk`), "refuse: not base64"},
		{"1.34", file(`encoding: gzip+base64, content: H4sIAAAAAAAAA8vIBACsKpPYAgAAAA==`), ""},
		{"1.34", file(`encoding: gzip+base64, content: aGVsbG8gd29ybGQ=`), "refuse: other than gzip"},
		{"1.34", file(`encoding: gzip, content: a`), "refuse: gzip+base64"},
		{"1.34", file(`encoding: gzip, contentFrom: {secret: {name: a, key: b}}`), ""},
		{"1.34", file(`content: "  a\nb"`), "refuse: first line"},
		{"1.34", file(`permissions: rw-r--r--`), "warn: not an octal mode"},
		{"1.34", "users: [{name: a, sudo: 'ALL=(ALL) NOPASSWD: ALL'}]", "refuse: users[a].sudo"},
		{"1.34", "format: ignition\nusers: [{name: a, sudo: 'ALL=(ALL) NOPASSWD: ALL'}]", ""},
	})
}

func TestSecretsStayOutOfMessages(t *testing.T) {
	findings := components.Judge(spec(t, "1.34", args("apiServer", "v=hunter2")+`
files: [{path: /a, encoding: base64, content: "  key: hunter2\nb"}]
users: [{name: a, passwd: "*hunter2"}]
joinConfiguration: {discovery: {tlsBootstrapToken: hunter2, file: {kubeConfigPath: "http://a/?signature=hunter2"}}}`), components.Facts{})
	g := NewWithT(t)
	g.Expect(findings).To(HaveLen(6))
	for _, found := range findings {
		g.Expect(found.String()).NotTo(ContainSubstring("hunter2"))
	}
}

func TestMounts(t *testing.T) {
	const policy = "{name: audit-policy-file, value: /etc/audit/policy.yaml}"
	mounted := func(path string) string {
		return "clusterConfiguration: {apiServer: {extraArgs: [" + policy + "], extraVolumes: [{name: a, hostPath: /a, mountPath: " + path + "}]}}"
	}
	judgeAll(t, components.Facts{}, []judgement{
		{"1.34", mounted("/etc/audit/"), ""},
		{"1.34", mounted("/etc/audit/policy.yaml"), ""},
		{"1.34", mounted("/etc/aud"), `warn: no volume mounts "/etc/audit/policy.yaml"`},
		{"1.34", args("apiServer", "kubelet-certificate-authority=/etc/kubernetes/pki/kubelet.crt", "audit-log-path=/dev/stdout", "etcd-prefix=/a"), ""},
		{"1.34", args("scheduler", "config=/etc/kubernetes/pki/scheduler.yaml"), "warn: kube-scheduler cannot reach"},
		{"1.34", args("etcd", "wal-dir=/mnt/wal"), "warn: under the dataDir"},
		{"1.34", args("join", "resolv-conf=/a", "image-credential-provider-config=/a"), ""},
	})
}

func TestEtcdVersions(t *testing.T) {
	const patch = "joinConfiguration: {patches: {directory: /p}}\nfiles: [{path: /p/etcd.yaml, content: 'spec: {containers: [{name: etcd, image: own}]}'}]"
	judgeAll(t, running(t, "1.34", "1.34", "1.34"), []judgement{
		{"1.34", etcdTag("3.5.24-0"), "refuse: the tag is of etcd 3.5, which cannot join a cluster of 3.6"},
		{"1.33", "{}", "refuse: kubeadm 1.33 installs etcd 3.5"},
		{"1.33", patch, ""},
		{"1.34", etcdTag("v3.6.4_vendor.1"), ""},
		{"1.34", etcdTag("latest"), ""},
		{"1.33", etcdTag("3.7.0-0"), "warn: before 1.34"},
		{"1.37", "{}", ""},
	})
	judgeAll(t, running(t, "1.34", "1.33"), []judgement{
		{"1.33", "{}", ""},
		{"1.35", etcdTag("3.5.24-0"), ""},
		{"1.36", etcdTag("3.5.24-0"), "refuse: from 1.36 on"},
		{"1.35", etcdTag("3.7.0-0"), "refuse: set a tag of 3.6 first"},
	})
	allowing := running(t, "1.34")
	allowing.AllowedMinors = []versions.Minor{{Major: 1, Minor: 33}}
	judgeAll(t, allowing, []judgement{{"1.33", "{}", "warn: etcdctl downgrade"}})

	for _, unknown := range []components.Spec{spec(t, "1.34", etcdTag("latest")), {}} {
		facts := running(t, "1.34")
		facts.Machines = append(facts.Machines, unknown)
		judgeAll(t, facts, []judgement{{"1.34", etcdTag("3.5.24-0"), ""}})
	}
}

func TestAnUpgradeOfEtcdStartsFromItsFloor(t *testing.T) {
	reporting := func(kubernetes, etcd string) components.Facts {
		facts := running(t, kubernetes)
		facts.Etcd = semver.MustParse(etcd)
		return facts
	}
	judgeAll(t, reporting("1.36", "3.6.10"), []judgement{
		{"1.37", "{}", "refuse: a member runs 3.6.10, and etcd asks for 3.6.11 or newer before that upgrade: set a tag such as 3.6.11-0"},
		{"1.37", etcdTag("3.6.11-0"), ""},
		{"1.36", "{}", ""},
	})
	judgeAll(t, reporting("1.36", "3.6.11"), []judgement{{"1.37", "{}", ""}})
	judgeAll(t, reporting("1.33", "3.5.24"), []judgement{{"1.34", "{}", "refuse: 3.5.32 or newer"}})
	judgeAll(t, reporting("1.33", "3.5.32"), []judgement{{"1.34", "{}", ""}})

	start := spec(t, "1.35", "{}")
	findings, _ := components.JudgeSteps(start, []components.Spec{spec(t, "1.36", "{}"), spec(t, "1.37", "{}")}, reporting("1.35", "3.6.6"))
	expect(t, findings, "refuse: 3.6.11 or newer")
}

func TestCoreDNS(t *testing.T) {
	tag := func(tag string) string { return "clusterConfiguration: {dns: {imageTag: " + tag + "}}" }
	judgeAll(t, components.Facts{CoreDNS: "v1.12.0"}, []judgement{
		{"1.34", tag("v1.11.3"), "refuse: CoreDNS 1.12.0 runs"},
		{"1.34", tag("v1.12.0-vendor.1"), ""},
		{"1.34", tag("v1.12.1"), ""},
		{"1.34", tag("v1.99.0"), "warn: cannot migrate"},
	})
	judgeAll(t, components.Facts{}, []judgement{{"1.34", tag("v1.6.0"), ""}})
}

func TestCertificateRenewal(t *testing.T) {
	for _, c := range []struct {
		days, validity int32
		want           string
	}{{364, 0, ""}, {365, 0, "refuse: last 365 days"}, {400, 0, "refuse: certificatesExpiryDays"}, {400, 730, ""}, {30, 30, "refuse: last 30 days"}} {
		s := spec(t, "1.34", "{}")
		s.CertificatesExpiryDays, s.Config.ClusterConfiguration.CertificateValidityPeriodDays = c.days, c.validity
		expect(t, components.Judge(s, components.Facts{}), c.want)
	}
}

func TestEdits(t *testing.T) {
	const san = "clusterConfiguration: {apiServer: {certSANs: ['a:1']}}\n"
	provider, gate := args("apiServer", "cloud-provider=external"), "feature-gates=DevicePluginCDIDevices=true"
	for name, c := range map[string]struct{ from, before, to, after, want string }{
		"an upgrade past a removal":       {"1.32", provider, "1.33", provider, "refuse: in 1.33"},
		"the same, dropping the flag":     {"1.32", provider, "1.33", "{}", ""},
		"an unrelated edit":               {"1.33", provider, "1.33.9", provider + "verbosity: 2", ""},
		"another flag before a stored":    {"1.33", provider, "1.33", args("apiServer", "v=2", "cloud-provider=other"), ""},
		"a new fault beside a stored one": {"1.33", provider, "1.33", args("apiServer", "cloud-provider=external", "v=x"), `refuse: "v"`},
		"another bad value":               {"1.33", args("apiServer", "v=x"), "1.33", args("apiServer", "v=y"), `refuse: "v"`},
		"taking an upgrade back":          {"1.34", provider, "1.33", provider, ""},
		"a stored name at a newer minor":  {"1.33", provider, "1.34", provider, "refuse: in 1.33"},
		"a stored value at a newer minor": {"1.33", san, "1.34", san, ""},
		"a gate of joining nodes":         {"1.33", args("join", gate), "1.34", args("join", gate), "refuse: in 1.34"},
		"a gate of the first node":        {"1.33", args("init", gate), "1.34", args("init", gate), "warn: only a new cluster"},
		"a new fault for the first node":  {"1.34", "{}", "1.34", args("init", gate), "refuse: in 1.34"},
		"dropping encryption":             {"1.34", args("apiServer", "encryption-provider-config=/a"), "1.34", "{}", "warn: become unreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, components.JudgeEdit(spec(t, c.from, c.before), spec(t, c.to, c.after), running(t, "1.32")), c.want)
		})
	}
}

func TestGoingBackToWhatAMachineRuns(t *testing.T) {
	vendor, without := spec(t, "1.34", args("apiServer", "vendor-thing=1")), spec(t, "1.34", "{}")
	expect(t, components.JudgeEdit(without, vendor, components.Facts{Machines: []components.Spec{without, {}, vendor}}), "")
	expect(t, components.JudgeEdit(without, vendor, components.Facts{Machines: []components.Spec{without, {}}}), "refuse: vendor-thing")
}

func TestSteps(t *testing.T) {
	walk := func(config, target string) ([]components.Finding, string) {
		start := spec(t, "1.32", config)
		var steps []components.Spec
		for _, version := range versions.Steps(semver.MustParse(target), []semver.Version{start.Version}) {
			steps = append(steps, start.At(version))
		}
		findings, reached := components.JudgeSteps(start, steps, components.Facts{Machines: []components.Spec{start}})
		return findings, reached.String()
	}
	for config, want := range map[string][2]string{
		"{}": {"", "1.37.1"}, // Etcd goes from 3.5 to 3.7, one minor at a time.
		args("apiServer", "cloud-provider=external"): {"refuse: in 1.33", "1.33.0"},
		etcdTag("3.5.24-0"):                          {"refuse: from 1.36 on", "1.36.0"},
	} {
		findings, reached := walk(config, "1.37.1")
		expect(t, findings, want[0])
		NewWithT(t).Expect(reached).To(Equal(want[1]))
	}
}

func TestEncryptionThatCannotReadWhatIsStoredIsWarnedOf(t *testing.T) {
	const flag, key = "encryption-provider-config=/etc/kubernetes/pki/keys.yaml", "{secretbox: {keys: [{name: a, secret: b25seSBmb3IgdGhlIGxhYiwgYW5kIG5vIHNlY3JldCE=}]}}"
	encrypting := func(resources, providers string) string {
		return args("apiServer", flag) + fmt.Sprintf("files: [{path: /etc/kubernetes/pki/keys.yaml, content: %q}]",
			"apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources: [{resources: ["+resources+"], providers: ["+providers+"]}]")
	}
	for name, c := range map[string]struct{ before, after, want string }{
		"no identity at first":   {"{}", encrypting("secrets", key), "warn: become unreadable"},
		"identity comes last":    {"{}", encrypting("secrets", key+", {identity: {}}"), ""},
		"a resource is left out": {encrypting("secrets, configmaps", key), encrypting("configmaps", key), "warn: become unreadable"},
		"the old file is unseen": {args("apiServer", flag), encrypting("secrets", key), ""},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, components.JudgeEdit(spec(t, "1.34", c.before), spec(t, "1.34", c.after), running(t, "1.34")), c.want)
		})
	}
}
