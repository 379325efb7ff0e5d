package components

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	netutils "k8s.io/utils/net"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/files"
)

// valueTypes has a test for each type that the tables name. Where the programs' parsers differ, it is the laxest.
var valueTypes = map[string]struct {
	description string
	takes       func(value string) bool
}{
	"bool":       {"true or false", func(v string) bool { return parses(strconv.ParseBool(v)) }},
	"int":        {"a whole number", func(v string) bool { return parses(strconv.ParseInt(v, 0, 64)) }},
	"int32":      {"a whole number below 2^31", isInt32},
	"uint":       {"a whole number that is not negative", func(v string) bool { return parses(strconv.ParseUint(v, 0, 64)) }},
	"float":      {"a number", func(v string) bool { return parses(strconv.ParseFloat(v, 64)) }},
	"duration":   {"a duration with a unit up to hours, such as 90s or 168h", func(v string) bool { return parses(time.ParseDuration(v)) }},
	"ip":         {"one IP address", func(v string) bool { return v == "" || netutils.ParseIPSloppy(strings.TrimSpace(v)) != nil }},
	"quantity":   {"a quantity such as 64Ki", func(v string) bool { return parses(resource.ParseQuantity(v)) }},
	"ports":      {"a range of ports such as 30000-32767", func(v string) bool { return parses(utilnet.ParsePortRange(v)) }},
	"pairs":      {"a list such as a=1,b=2", listOf(containing("="))},
	"thresholds": {"a list such as memory.available<100Mi,nodefs.available<10%", listOf(containing("<"))},
	"taints":     {"a list such as key=value:NoSchedule", listOf(isTaint)},
	"urls":       {"a list of URLs such as https://0.0.0.0:2379, each with a port and no path", listOf(isEtcdURL)},
}

func parses[T any](_ T, err error) bool { return err == nil }

func isInt32(v string) bool {
	return parses(strconv.ParseInt(v, 0, 32)) || parses(strconv.ParseInt(v, 10, 32))
}

func containing(sign string) func(string) bool {
	return func(v string) bool { return strings.Contains(v, sign) }
}

func listOf(takes func(string) bool) func(string) bool {
	return func(list string) bool {
		return !slices.ContainsFunc(strings.Split(list, ","), func(item string) bool { return item != "" && !takes(item) })
	}
}

// isTaint looks only at the effect, which may be left out.
func isTaint(text string) bool {
	_, effect, has := strings.Cut(text, ":")
	return !has || slices.Contains(taintEffects, effect)
}

func isEtcdURL(text string) bool {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return false
	}
	if u.Scheme == "unix" || u.Scheme == "unixs" {
		return true
	}
	_, _, err = net.SplitHostPort(u.Host)
	return err == nil && u.Path == "" && (u.Scheme == "http" || u.Scheme == "https")
}

func (j *judge) checkType(r release, f flag) {
	typeName, _ := r.detail(flagClass, f.name)
	if valueType, known := valueTypes[typeName]; known && !valueType.takes(f.value) {
		j.refuseValue(r, f, "takes "+valueType.description)
	}
}

// refuseValue objects to a flag's value without quoting it. It says nothing of a minor whose binary was not asked.
func (j *judge) refuseValue(r release, f flag, rule string) {
	if covered := r.coverage(); covered == asked || covered == unversioned {
		j.add(f.finding().refusing("the flag %s %s, so %s would not start: correct the value", quote(f.name), rule, r.program))
	}
}

var (
	// A kubelet may set no label under reservedDomains, except those under kubeletDomains and the kubeletLabels.
	reservedDomains = []string{"kubernetes.io", "k8s.io"}
	kubeletDomains  = []string{corev1.LabelNamespaceSuffixKubelet, corev1.LabelNamespaceSuffixNode}
	kubeletLabels   = []string{
		corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone,
		corev1.LabelFailureDomainBetaRegion, corev1.LabelInstanceType, corev1.LabelOSStable, corev1.LabelArchStable,
		"beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	}
)

// checkNodeLabels judges the value of the kubelet's node-labels flag, whose rules are the same in every minor.
func (j *judge) checkNodeLabels(f flag) {
	if j.isPlaceholder(f.value) {
		return
	}
	for entry := range strings.SplitSeq(f.value, ",") {
		key, value, _ := strings.Cut(entry, "=")
		found := Finding{Path: f.path, Subject: key, value: entry}
		switch {
		case entry == "":
		case isReservedLabel(key):
			j.add(found.refusing("a kubelet may not set the label %s, so it would not start: put the label in "+
				"spec.machineTemplate.metadata.labels if Cluster API passes it on to the Node, or use a domain of your own", quote(key)))
		case !labelKey.takes(key) || !labelValue.takes(value):
			j.add(found.refusing("%s is not a valid label, so the kubelet would not start: "+
				"a name or value has at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", quote(entry)))
		}
	}
}

func isReservedLabel(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	within := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	exempt := slices.ContainsFunc(kubeletDomains, within) || slices.Contains(kubeletLabels, key)
	return prefixed && slices.ContainsFunc(reservedDomains, within) && !exempt
}

var (
	placeholder = files.Placeholder
	// standIn matches the words that authors of templates leave for a ClusterClass patch to replace.
	standIn = regexp.MustCompile(`(?i:replace|placeholder|change.?me|patch|overrid|overwrit)|^[A-Z]+(_[A-Z]+)+$`)
	// marker matches a word, such as NODE_IP, that a script may look for.
	marker = regexp.MustCompile(`[A-Z_][A-Z0-9_]{2,}`)
	// nodeConfiguration matches the files through which a spec reaches kubeadm and the components.
	nodeConfiguration = regexp.MustCompile(`kubeadm(-join-config)?\.ya?ml|/run/kubeadm|kubeadm-flags\.env|/etc/kubernetes/manifests`)
)

// longestStandIn is a length. The content of a file is no stand-in merely because one of those words is in it.
const longestStandIn = 80

func (j *judge) isPlaceholder(value string) bool {
	return placeholder.MatchString(value) || (j.isTemplate() && len(value) <= longestStandIn && standIn.MatchString(value))
}

// rewritingScripts returns the commands and files that touch the configuration on the node.
func rewritingScripts(config *bootstrapv1.KubeadmConfigSpec) []string {
	texts := slices.Concat(config.BootCommands, config.PreKubeadmCommands, []string{config.Ignition.ContainerLinuxConfig.AdditionalConfig})
	for _, file := range config.Files {
		if !isPatch(config, file) {
			texts = append(texts, file.Content)
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return !nodeConfiguration.MatchString(text) })
}

func isPatch(config *bootstrapv1.KubeadmConfigSpec, file bootstrapv1.File) bool {
	return files.Within(file.Path, config.InitConfiguration.Patches.Directory) ||
		files.Within(file.Path, config.JoinConfiguration.Patches.Directory)
}

// mayBeRewritten reports whether such a script names the fault, as `sed -i s/NODE_IP/.../` on kubeadm's file does.
func (j *judge) mayBeRewritten(f Finding) bool {
	// Cloud-init writes the files before it runs a command.
	if !strings.HasPrefix(f.Path, clusterPath) && !strings.HasPrefix(f.Path, initPath) && !strings.HasPrefix(f.Path, joinPath) {
		return false
	}
	words := append(marker.FindAllString(f.value, -1), f.value)
	if f.value == "" {
		words = append(words, f.Subject)
	}
	return slices.ContainsFunc(j.scripts, func(script string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return len(word) > 2 && strings.Contains(script, word) })
	})
}
