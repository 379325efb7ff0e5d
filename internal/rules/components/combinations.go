package components

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme" //nolint:depguard // It is only a table of the API's groups.
	cliflag "k8s.io/component-base/cli/flag"
)

// pluginsThatNeedAFile have no defaults.
var pluginsThatNeedAFile = []string{"EventRateLimit", "ImagePolicyWebhook"}

// knows reports whether a Pod surely lacks what it seems to lack.
// A class's patch may add to a template, and a command may add what it names.
func (j *judge) knows(pod *kubeadmPod, words ...string) bool {
	return !j.isTemplate() && !pod.Unsure && !j.disk.MayTouch(words...)
}

// enables reports whether an API server surely runs an admission plugin.
func (p *kubeadmPod) enables(plugin string) bool {
	lists := func(name string) bool { return slices.Contains(splitList(p.allValues(name)), plugin) }
	return lists(enablePluginsFlag) || (plugin == "PodSecurity" && !lists(disablePluginsFlag))
}

// anonymousProbe names a probe that restarts the container, asks with no credentials, and is not allowed to.
func (p *kubeadmPod) anonymousProbe(allows func(path string) bool) string {
	fails := func(probe *corev1.Probe) bool {
		return probe != nil && probe.HTTPGet != nil && len(probe.HTTPGet.HTTPHeaders) == 0 && !allows(probe.HTTPGet.Path)
	}
	switch container := p.container(); {
	case fails(container.StartupProbe):
		return "startup probe"
	case fails(container.LivenessProbe):
		return "liveness probe"
	}
	return ""
}

// clash is a flag that does not go with the rest of its command line.
type clash struct {
	flag, other string
	// text gives the cause and the way out.
	text string
}

// checkCombinations judges the flags that need or exclude each other.
func (j *judge) checkCombinations(pod *kubeadmPod) {
	if len(pod.flags) == 0 || pod.coverage() != asked {
		return
	}
	clashes := slices.Concat(tlsClashes(pod), leaseClashes(pod))
	if pod.program == apiServer {
		clashes = slices.Concat(clashes, authenticationClashes(pod), authorizationClashes(pod), admissionClashes(pod), goneAPIs(pod))
	}
	for _, c := range clashes {
		f, _ := pod.get(c.flag)
		found := f.finding().refusing("%s would not start: %s", pod.program, c.text)
		if c.other != "" && !j.knows(pod, c.flag, c.other) {
			found = found.doubting("a command or patch of this spec may mend that")
		}
		j.about(f, pod.release, func(j *judge) { j.add(found) })
	}
}

func authenticationClashes(pod *kubeadmPod) (clashes []clash) {
	const issuer, client = "oidc-issuer-url", "oidc-client-id"
	first := slices.IndexFunc(pod.flags, func(f flag) bool {
		return strings.HasPrefix(f.name, "oidc-") && pod.history(flagClass, f.name) != nil
	})
	switch hasIssuer, hasClient := pod.value(issuer) != "", pod.value(client) != ""; {
	case first < 0:
	case pod.value(authenticationFlag) != "":
		clashes = append(clashes, clash{authenticationFlag, "oidc-", "this flag excludes those that begin with oidc-: move them into its file"})
	case !hasIssuer || !hasClient:
		text := "any flag for OIDC needs both " + issuer + " and " + client + ": set them"
		clashes = append(clashes, clash{pod.flags[first].name, "oidc-", text})
	case !httpsURL.takes(pod.value(issuer)):
		clashes = append(clashes, clash{flag: issuer, text: "the issuer must be " + httpsURL.wants})
	}
	if allowed, err := strconv.ParseBool(pod.value("anonymous-auth")); err == nil && !allowed {
		if probe := pod.anonymousProbe(func(string) bool { return false }); probe != "" {
			clashes = append(clashes, clash{"anonymous-auth", "Probe", "the kubelet's " + probe + " has no credentials, and would never pass: " +
				"allow /livez, /readyz and /healthz under anonymous in an " + authenticationFlag + " instead, or patch the probes"})
		}
	}
	return clashes
}

func authorizationClashes(pod *kubeadmPod) (clashes []clash) {
	const modeFlag = "authorization-mode"
	if pod.value(authorizationFlag) != "" {
		authorizes := func(f flag) bool { return f.name == modeFlag || strings.HasPrefix(f.name, "authorization-webhook-") }
		if slices.ContainsFunc(pod.flags, authorizes) {
			const text = "this flag excludes " + modeFlag + " and those that begin with authorization-webhook-: move them into its file"
			return []clash{{authorizationFlag, "authorization-", text}}
		}
		return nil
	}
	modes := pod.allValues(modeFlag)
	for _, pair := range [][2]string{{"Webhook", "authorization-webhook-config-file"}, {"ABAC", "authorization-policy-file"}} {
		mode, file := pair[0], pair[1]
		switch hasMode, hasFile := slices.Contains(splitList(modes), mode), pod.value(file) != ""; {
		case placeholder.MatchString(modes):
		case hasMode && !hasFile:
			clashes = append(clashes, clash{modeFlag, file, "the mode " + mode + " needs the flag " + file + ": set it"})
		case hasFile && !hasMode:
			clashes = append(clashes, clash{file, modeFlag, "this flag needs the mode " + mode + ": add that to " + modeFlag})
		}
	}
	return clashes
}

func admissionClashes(pod *kubeadmPod) (clashes []clash) {
	for _, plugin := range pluginsThatNeedAFile {
		if pod.enables(plugin) && pod.value(admissionFlag) == "" {
			clashes = append(clashes, clash{enablePluginsFlag, admissionFlag, plugin + " needs a configuration: set " + admissionFlag})
		}
	}
	return clashes
}

func tlsClashes(pod *kubeadmPod) (clashes []clash) {
	if pod.program == etcd {
		return nil
	}
	suites := slices.DeleteFunc(splitList(pod.allValues("tls-cipher-suites")), func(name string) bool { return name == "" })
	if !parses(cliflag.TLSCipherSuites(suites)) {
		clashes = append(clashes, clash{flag: "tls-cipher-suites", text: "one of the suites is not known: use Go's names, with no spaces"})
	}
	if !parses(cliflag.TLSVersion(pod.value("tls-min-version"))) {
		clashes = append(clashes, clash{flag: "tls-min-version", text: "the version is not known: write VersionTLS12 or VersionTLS13"})
	}
	return clashes
}

// leaseClashes judges the timers by which a leader is kept.
func leaseClashes(pod *kubeadmPod) []clash {
	// outlasts objects if the first timer is not that many times the second. A value that does not parse has its own finding.
	outlasts := func(long, short string, holds func(long, short time.Duration) bool, defaults [2]string, unit, rule string) []clash {
		longer, longErr := time.ParseDuration(pod.valueOr(long, defaults[0]) + unit)
		shorter, shortErr := time.ParseDuration(pod.valueOr(short, defaults[1]) + unit)
		if longErr != nil || shortErr != nil || holds(longer, shorter) {
			return nil
		}
		text := fmt.Sprintf("%s, %s by default, must be %s %s, %s by default: raise it", long, defaults[0], rule, short, defaults[1])
		found := clash{short, long, text}
		if pod.value(long) != "" {
			found.flag, found.other = long, short
		}
		return []clash{found}
	}
	switch {
	case pod.program == etcd && pod.value("config-file") == "":
		fivefold := func(long, short time.Duration) bool { return long >= 5*short }
		return outlasts("election-timeout", "heartbeat-interval", fivefold, [2]string{"1000", "100"}, "ms", "at least five times")
	case pod.program == controllerManager && pod.value("leader-elect") == "":
		longer := func(long, short time.Duration) bool { return long > short }
		return outlasts("leader-elect-lease-duration", "leader-elect-renew-deadline", longer, [2]string{"15s", "10s"}, "", "longer than")
	}
	return nil
}

// apiRemovals has the first minor that no longer knows a version, or a whole group. Most versions that are no longer served are still
// known, and so do no harm in runtime-config.
var apiRemovals = map[string]uint64{
	"auditregistration.k8s.io": 19, "settings.k8s.io": 20, "batch/v2alpha1": 21, "discovery.k8s.io/v1alpha1": 21,
	"resource.k8s.io/v1alpha1": 27, "flowcontrol.apiserver.k8s.io/v1alpha1": 29, "resource.k8s.io/v1alpha2": 31,
	"coordination.k8s.io/v1alpha1": 32, "networking.k8s.io/v1alpha1": 34, "storagemigration.k8s.io/v1alpha1": 35,
	"autoscaling/v2beta1": 36, "autoscaling/v2beta2": 36, "scheduling.k8s.io/v1alpha1": 36,
}

// clientsMinor is that of the imported client, which lists the groups that Kubernetes has had until then.
const clientsMinor = 36

// groupsWithoutClient are the API server's too.
var groupsWithoutClient = []string{"api", "apiextensions.k8s.io", "apiregistration.k8s.io", "imagepolicy.k8s.io", "admission.k8s.io"}

func goneAPIs(pod *kubeadmPod) (clashes []clash) {
	const name = "runtime-config"
	for entry := range strings.SplitSeq(pod.allValues(name), ",") {
		key, _, _ := strings.Cut(strings.TrimSpace(entry), "=")
		group, rest, hasVersion := strings.Cut(key, "/")
		version, _, _ := strings.Cut(rest, "/")
		api := schema.GroupVersion{Group: group, Version: version}.String()
		if _, isGone := apiRemovals[group]; isGone {
			api = group
		}
		switch removed, isListed := apiRemovals[api]; {
		case isListed && pod.minor().Minor >= removed:
			clashes = append(clashes, clash{flag: name, text: fmt.Sprintf("it has not known %s since 1.%d: take that out", api, removed)})
		case isListed || !hasVersion || pod.minor().Minor > clientsMinor || slices.Contains(groupsWithoutClient, group):
		case !scheme.Scheme.IsGroupRegistered(group):
			clashes = append(clashes, clash{flag: name, text: "it does not know the group " + quote(group) + ": correct that"})
		}
	}
	return clashes
}
