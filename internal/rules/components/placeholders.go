package components

import (
	"regexp"
	"slices"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

var (
	// placeholder matches what cloud-init's Jinja, envsubst, systemd, a Pod's $(VARIABLE) or a provider's script replaces on the node.
	placeholder = regexp.MustCompile(`\{[{%#]|\$[{(A-Za-z_]|@@\w+@@`)
	// standIn matches the words that authors of templates leave for a ClusterClass patch to replace.
	standIn = regexp.MustCompile(`(?i:replace|placeholder|change.?me|patch|overrid|overwrit)|^[A-Z]+(_[A-Z]+)+$`)
	// marker matches a word, such as NODE_IP, that a script may look for.
	marker = regexp.MustCompile(`[A-Z_][A-Z0-9_]{2,}`)
	// nodeConfiguration matches the files through which a spec reaches kubeadm and the components.
	nodeConfiguration = regexp.MustCompile(`kubeadm(-join-config)?\.ya?ml|/run/kubeadm|kubeadm-flags\.env|/etc/kubernetes/manifests`)
)

func (j *judge) isPlaceholder(value string) bool {
	// The content of a file is no stand-in merely because one of those words is in it.
	const longestStandIn = 80
	return placeholder.MatchString(value) || (j.isTemplate() && len(value) <= longestStandIn && standIn.MatchString(value))
}

// rewritingScripts returns the commands and files that touch the configuration on the node, and kubeadm's patches.
func rewritingScripts(config *bootstrapv1.KubeadmConfigSpec) []string {
	var scripts []string
	texts := slices.Concat(config.BootCommands, config.PreKubeadmCommands, []string{config.Ignition.ContainerLinuxConfig.AdditionalConfig})
	for _, file := range config.Files {
		if isPatch(config, file) {
			scripts = append(scripts, file.Content)
		} else {
			texts = append(texts, file.Content)
		}
	}
	return append(scripts, slices.DeleteFunc(texts, func(text string) bool { return !nodeConfiguration.MatchString(text) })...)
}

func isPatch(config *bootstrapv1.KubeadmConfigSpec, file bootstrapv1.File) bool {
	return isUnder(file.Path, config.InitConfiguration.Patches.Directory) || isUnder(file.Path, config.JoinConfiguration.Patches.Directory)
}

// mayBeRewritten reports whether such a script names the fault, as `sed -i s/NODE_IP/.../` on kubeadm's file does.
func (j *judge) mayBeRewritten(f Finding) bool {
	// Cloud-init writes the files before it runs a command.
	if !strings.HasPrefix(f.Path, clusterPath) && !f.InitOnly() && !strings.HasPrefix(f.Path, joinPath) {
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
