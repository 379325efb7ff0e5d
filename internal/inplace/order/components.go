package order

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// These are the static Pods that kubeadm makes.
const (
	Etcd              = "etcd"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// Components lists them, each after the one that it needs.
var Components = []string{Etcd, APIServer, ControllerManager, Scheduler}

// ManifestOf returns the path of a static Pod's manifest.
func ManifestOf(pod string) string { return Manifests + "/" + pod + ".yaml" }

// IsManifest reports whether the kubelet takes a file for a static Pod.
func IsManifest(file string) bool {
	return path.Dir(file) == Manifests && !strings.HasPrefix(path.Base(file), ".")
}

// Within reports whether a path is a directory's own, or below it.
func Within(file, dir string) bool {
	return strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(dir), "/")+"/")
}

// pinnedFlags say who a component is, where others find it, or where its data is. With another data-dir, for one,
// the first node's etcd would start a new and empty cluster.
var pinnedFlags = map[string]*regexp.Regexp{
	Etcd: regexp.MustCompile(
		`^(name|data-dir|wal-dir|config-file|force-new-cluster|initial-(cluster|advertise).*|discovery.*|.*-(peer|client)-urls)$`),
	APIServer: regexp.MustCompile(`^(advertise-address|bind-address|secure-port|etcd-servers.*|etcd-prefix|service-cluster-ip-range)$`),
}

// IsPinned reports whether a flag must not change on a node that runs. etcd also takes each flag from a variable.
func IsPinned(component, flag string) bool {
	if name, isVariable := strings.CutPrefix(flag, "ETCD_"); isVariable {
		flag = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	}
	pinned := pinnedFlags[component]
	return pinned != nil && pinned.MatchString(strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-"))
}

// wordPattern leaves a key in base64 whole, but for its padding and its slashes.
var wordPattern = regexp.MustCompile(`[\pL\pN+_-]{4,}:?`)

// escapePattern would join a word that follows it, in a text that quotes a file.
var escapePattern = regexp.MustCompile(`\\+(?:[nrt]|u[[:xdigit:]]{4})`)

// WordsOf returns what to hide of a file. The names of its fields are left out, since an error needs them to make sense.
func WordsOf(content []byte) (words []string) {
	content = escapePattern.ReplaceAll(content, []byte(" "))
	for _, at := range wordPattern.FindAllIndex(content, -1) {
		word, hasColon := strings.CutSuffix(string(content[at[0]:at[1]]), ":")
		isField := hasColon && (at[1] == len(content) || content[at[1]] <= ' ')
		if !isField {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// Hide takes some words out of a text.
func Hide(text string, hidden []string) string {
	return wordPattern.ReplaceAllStringFunc(escapePattern.ReplaceAllString(text, " "), func(found string) string {
		if word := strings.TrimSuffix(found, ":"); slices.Contains(hidden, word) {
			return "…" + found[len(word):]
		}
		return found
	})
}
