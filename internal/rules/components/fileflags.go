package components

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/rules/encryption"
	"github.com/keelson/keelson/internal/rules/files"
	"github.com/keelson/keelson/internal/rules/versions"
)

const (
	authenticationFlag = "authentication-config"
	authorizationFlag  = "authorization-config"
	admissionFlag      = "admission-control-config-file"
)

// fileFlag matches the names of the flags whose value is a file or a directory.
var fileFlag = regexp.MustCompile(`(file|config|path|manifest|dir|certificate|key|crl|outputs)$`)

// configReader judges the content of a file, which the Pod has at a path.
type configReader func(j *judge, pod *kubeadmPod, at string, content []byte) files.Verdict

// readerOf returns nil unless a flag names a configuration that Keelson can read.
func readerOf(owner program, name string) configReader {
	return map[string]configReader{
		"kube-apiserver audit-policy-file": func(j *judge, _ *kubeadmPod, _ string, content []byte) files.Verdict {
			return files.AuditPolicy(content, j.minor())
		},
		"kube-apiserver " + authorizationFlag: func(j *judge, _ *kubeadmPod, _ string, content []byte) files.Verdict {
			return files.Authorization(content, j.minor())
		},
		"kube-apiserver " + encryption.Flag:    (*judge).readEncryption,
		"kube-apiserver " + authenticationFlag: (*judge).readAuthentication,
		"kube-apiserver " + admissionFlag:      (*judge).readAdmission,
		"kube-scheduler config":                (*judge).readScheduler,
	}[string(owner)+" "+name]
}

// checkFileFlag follows a flag to the file that it names.
func (j *judge) checkFileFlag(pod *kubeadmPod, f flag) {
	isPath := fileFlag.MatchString(f.name) && path.IsAbs(f.value) && !files.Within(f.value, "/dev") && f.name != "etcd-prefix"
	if last, _ := pod.get(f.name); !isPath || last != f || j.allows(f.name) || placeholder.MatchString(f.value) {
		return
	}
	read := readerOf(pod.program, f.name)
	j.about(f, pod.release, func(j *judge) {
		if found := j.reach(pod, f.value, read != nil); found.Message != "" {
			found.Path, found.Subject, found.value = f.path, f.name, f.value
			j.add(found)
		}
	})
	file, _ := pod.onNode(f.value)
	if content := j.contentOf(file); read != nil && content != nil {
		j.addConfig(pod, file, "", read(j, pod, f.value, content))
	}
}

// addConfig tells a verdict, and follows the paths that the file names. The prefix says which part of the file was judged.
func (j *judge) addConfig(pod *kubeadmPod, file, prefix string, verdict files.Verdict) {
	for i := range verdict.Faults {
		verdict.Faults[i].Text = prefix + verdict.Faults[i].Text
	}
	j.addVerdict(file, fmt.Sprintf("%s would not start with this file", pod.program), verdict)
	for _, need := range verdict.Needs[:min(len(verdict.Needs), mostFindingsInAFile)] {
		if !path.IsAbs(need.Path) || j.isTemplate() {
			continue
		}
		found := j.reach(pod, need.Path, true)
		onNode, mounted := pod.onNode(need.Path)
		if !mounted && !pod.Unsure {
			// No image of Kubernetes has a socket, a kubeconfig or a plugin's configuration.
			found.Refused = !j.disk.MayTouch("extraVolumes", "volumeMounts")
		}
		if found.Message != "" {
			found.value = need.Field
			unquoted := strings.NewReplacer(quote(need.Path), "that path", quote(onNode), "that path")
			found.Message = prefix + need.Field + ": " + unquoted.Replace(found.Message)
			j.addAbout(file, found)
		}
	}
}

// reach objects to a path that a Pod cannot see, or that the spec has under another name. Only one that is read at the start is refused.
func (j *judge) reach(pod *kubeadmPod, at string, isRead bool) (found Finding) {
	isRead = isRead && !j.isTemplate() && !pod.Unsure
	file, mounted := pod.onNode(at)
	if !mounted {
		remedy := "add it to extraVolumes"
		if pod.program == etcd {
			remedy = "put it under the dataDir or etcd's certificates"
		}
		// If the spec does not write the file either, the Pod's image may have it.
		found.Refused = isRead && j.disk.Has(path.Clean(at)) && !j.disk.MayTouch("extraVolumes", "volumeMounts")
		return found.saying("no volume mounts %s, so %s cannot reach that path of the node: %s", quote(at), pod.program, remedy)
	}
	if meant := j.speltOtherwise(file); meant != "" && isRead {
		return found.refusing("no file is written to %s, so %s would not start: did you mean %s?", quote(file), pod.program, quote(meant))
	}
	return found
}

// speltOtherwise returns the file of the spec that a missing one is most likely meant to be. The node's image may have any other.
func (j *judge) speltOtherwise(file string) string {
	if file == "" || j.disk.Has(file) || j.disk.MayMake(file) {
		return ""
	}
	unused := slices.DeleteFunc(j.disk.Paths(), func(other string) bool {
		return !isAlike(file, other) || j.isNamedByAFlag(other) || j.disk.MayTouch(path.Base(other))
	})
	return versions.Nearest(file, unused, len(file))
}

// isAlike reports whether two paths differ by a slip, or only in their directory.
func isAlike(a, b string) bool {
	stem := func(file string) string { return strings.TrimSuffix(file, path.Ext(file)) }
	isSlip := versions.Nearest(stem(a), []string{stem(b)}, min(maxTypos, len(path.Base(stem(a)))/3)) != ""
	isYAML := func(file string) bool { return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file)) }
	return path.Base(a) == path.Base(b) || (isSlip && (path.Ext(a) == path.Ext(b) || (isYAML(a) && isYAML(b))))
}

// isNamedByAFlag reports whether a file has a use already.
func (j *judge) isNamedByAFlag(file string) bool {
	return path.Dir(file) == manifestsDir || slices.ContainsFunc(j.kubeadmPods(), func(pod *kubeadmPod) bool {
		return slices.ContainsFunc(pod.flags, func(f flag) bool {
			if !path.IsAbs(f.value) {
				return false
			}
			named, _ := pod.onNode(f.value)
			return named == file
		})
	})
}

func refusal(format string, args ...any) files.Fault {
	return files.Fault{Refused: true, Text: fmt.Sprintf(format, args...)}
}

func (j *judge) readEncryption(pod *kubeadmPod, _ string, content []byte) files.Verdict {
	verdict, needsKMSv1 := files.Encryption(content, j.minor())
	if needsKMSv1 && j.knows(pod, "feature-gates") && !strings.Contains(pod.allValues("feature-gates"), "KMSv1") {
		verdict.Faults = append(verdict.Faults, refusal("a KMS provider has no apiVersion v2, and v1 is off: move to v2, or set the gate KMSv1"))
	}
	return verdict
}

func (j *judge) readAuthentication(pod *kubeadmPod, _ string, content []byte) files.Verdict {
	verdict, anonymous := files.Authentication(content, j.minor())
	_, hasFlag := pod.get("anonymous-auth")
	switch probe := pod.anonymousProbe(anonymous.Allows); {
	case !anonymous.IsSet || !j.knows(pod, "anonymous-auth", "Probe"):
	case hasFlag:
		verdict.Faults = append(verdict.Faults, refusal("anonymous is set beside the flag anonymous-auth: drop the flag"))
	case probe != "":
		verdict.Faults = append(verdict.Faults,
			refusal("anonymous keeps the kubelet's %s out: enable it for /livez, /readyz and /healthz", probe))
	}
	return verdict
}

func (j *judge) readAdmission(pod *kubeadmPod, at string, content []byte) files.Verdict {
	verdict, plugins := files.Admission(content, j.minor())
	file, _ := pod.onNode(at)
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		if plugin := plugins[name]; pod.enables(name) {
			j.readPlugin(pod, name, plugin, at, file)
		}
	}
	for _, name := range pluginsThatNeedAFile {
		plugin := plugins[name]
		if plugins != nil && plugin.Inline == nil && plugin.Path == "" && pod.enables(name) && j.knows(pod, name) {
			verdict.Faults = append(verdict.Faults, refusal("it has no configuration for %s, which is enabled: add one", name))
		}
	}
	return verdict
}

// readPlugin takes the admission configuration's path in the Pod, and on the node.
func (j *judge) readPlugin(pod *kubeadmPod, name string, plugin files.Plugin, at, file string) {
	if plugin.Inline != nil {
		j.addConfig(pod, file, "in "+plugin.Field+".configuration, ", files.PluginConfiguration(name, plugin.Inline, j.minor()))
	}
	if plugin.Path == "" {
		return
	}
	if !path.IsAbs(plugin.Path) {
		plugin.Path = path.Join(path.Dir(at), plugin.Path)
	}
	j.addConfig(pod, file, "", files.Verdict{Needs: []files.Need{{Field: plugin.Field + ".path", Path: plugin.Path}}})
	own, _ := pod.onNode(plugin.Path)
	if content := j.contentOf(own); content != nil {
		j.addConfig(pod, own, "", files.PluginConfiguration(name, content, j.minor()))
	}
}

func (j *judge) readScheduler(pod *kubeadmPod, _ string, content []byte) files.Verdict {
	verdict, lacksKubeconfig := files.Scheduler(content, j.minor())
	if _, hasMaster := pod.get("master"); lacksKubeconfig && !hasMaster && j.knows(pod, "master") {
		verdict.Faults = append(verdict.Faults, refusal("with a file, it ignores kubeadm's flag kubeconfig: "+
			"set clientConnection.kubeconfig to /etc/kubernetes/scheduler.conf"))
	}
	return verdict
}
