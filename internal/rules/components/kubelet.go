package components

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/files"
)

// kubeadmsKubeletFile is written by kubeadm, over any that the spec has.
const kubeadmsKubeletFile = "/var/lib/kubelet/config.yaml"

// environmentFiles give the kubelet more flags: the first on Debian's family, and the second on Red Hat's.
var environmentFiles = []string{"/etc/default/kubelet", "/etc/sysconfig/kubelet"}

// kubeletSetup is all that a node's kubelet is told.
// Its configuration leaves out kubeadm's defaults, and so has only what the spec changes.
type kubeletSetup struct {
	commandLine
	files.Patched[files.Kubelet]
	// sources are the files of its configuration, in the order in which they count.
	sources []string
}

func (j *judge) newKubeletSetup(section string, args []bootstrapv1.Arg) kubeletSetup {
	k := kubeletSetup{commandLine: newCommandLine(release{kubelet, j.Version}, section+".nodeRegistration.kubeletExtraArgs", args)}
	k.Object = &files.Kubelet{StaticPodPath: manifestsDir}
	for _, file := range environmentFiles {
		k.flags = append(k.flags, flagsIn(k.release, file, files.KubeletArguments(j.disk.Content(file)))...)
	}
	return k
}

func (j *judge) checkKubelet(k *kubeletSetup) {
	for _, f := range k.flags {
		j.checkFlag(k.commandLine, f)
	}
	j.readKubeletFiles(k)
	for _, name := range slices.Sorted(maps.Keys(k.Object.FeatureGates))[:min(len(k.Object.FeatureGates), mostFlagsInAFile)] {
		f := flag{file: j.sourceOf(k, name), name: "feature-gates", value: name + "=" + strconv.FormatBool(k.Object.FeatureGates[name])}
		j.about(f, k.release, func(j *judge) { j.checkGates(k.commandLine, f) })
	}
	k.takeFlags()
	hasUnreadFlags := slices.ContainsFunc(environmentFiles, func(file string) bool {
		return j.disk.Has(file) && files.KubeletArguments(j.disk.Content(file)) == nil
	})
	if k.Unsure = k.Unsure || hasUnreadFlags; !k.Unsure && k.coverage() == asked {
		j.checkKubeletRules(k)
	}
}

// readKubeletFiles takes a file of the owner's in place of kubeadm's, and then the drop-ins.
func (j *judge) readKubeletFiles(k *kubeletSetup) {
	const fails = "the kubelet would not start with this file"
	if f, isSet := k.get("config"); isSet && path.Clean(f.value) != kubeadmsKubeletFile {
		file := path.Clean(f.value)
		k.Patched, k.sources = files.Patched[files.Kubelet]{Object: &files.Kubelet{}, Unsure: true}, []string{file}
		if meant := j.speltOtherwise(file); meant != "" && !j.isTemplate() {
			found := f.finding().refusing("no file is written there, so the kubelet would not start: did you mean %s?", quote(meant))
			j.about(f, k.release, func(j *judge) { j.add(found) })
		}
		if content := j.contentOf(file); content != nil {
			verdict, own := files.KubeletFile(content, j.minor())
			if j.addVerdict(file, fails, verdict); own != nil {
				k.Object, k.Unsure = own, false
			}
		}
	}
	dir := k.value("config-dir")
	dropIns := slices.DeleteFunc(j.disk.Paths(), func(file string) bool { return !files.Within(file, dir) || path.Ext(file) != ".conf" })
	for _, file := range dropIns {
		j.addVerdict(file, fails, k.Apply(files.MergePatch, j.contentOf(file)))
	}
	k.sources, k.Unsure = append(k.sources, dropIns...), k.Unsure || (dir != "" && len(dropIns) == 0)
}

// takeFlags lets the flags outweigh the fields that the rules need from either.
func (k *kubeletSetup) takeFlags() {
	k.Object.CPUManagerPolicy = k.valueOr("cpu-manager-policy", k.Object.CPUManagerPolicy)
	gates := k.allValues("feature-gates")
	for entry := range strings.SplitSeq(gates, ",") {
		name, value, _ := strings.Cut(entry, "=")
		if enabled, err := strconv.ParseBool(strings.TrimSpace(value)); err == nil {
			if k.Object.FeatureGates == nil {
				k.Object.FeatureGates = map[string]bool{}
			}
			k.Object.FeatureGates[strings.TrimSpace(name)] = enabled
		}
	}
	k.Unsure = k.Unsure || placeholder.MatchString(gates) || strings.Contains(gates, "AllAlpha") || k.Object.FeatureGates["AllAlpha"]
}

func (j *judge) checkKubeletRules(k *kubeletSetup) {
	isSet := func(name string) bool { return k.value(name) != "" }
	for _, rule := range files.KubeletRules {
		if rule.IsBroken(k.Object) && !slices.ContainsFunc(rule.Flags, isSet) {
			j.refuseKubelet(k, rule.Field, rule.Text, rule.Flags...)
		}
	}
	for _, gated := range files.GatedFields {
		if gated.LacksGate(k.Object, j.minor()) {
			j.refuseKubelet(k, gated.Field, "needs the feature gate "+gated.Gate+": turn that on", gated.Gate)
		}
	}
}

// refuseKubelet takes the words that a command would have if it mended the fault.
func (j *judge) refuseKubelet(k *kubeletSetup, field, text string, remedies ...string) {
	found := Finding{value: field + text}.refusing("the kubelet would not start: %s %s", field, text)
	if j.disk.MayTouch(slices.Concat(remedies, environmentFiles, []string{field, kubeadmsKubeletFile})...) {
		found = found.doubting("a command of this spec may mend that")
	}
	if f, isSet := k.get("cpu-manager-policy"); isSet && field == "cpuManagerPolicy" {
		found.Path, found.Subject, found.value = f.path, f.name, f.value
		j.about(f, k.release, func(j *judge) { j.add(found) })
	} else if file := j.sourceOf(k, field); file != "" {
		j.addAbout(file, found)
	}
}

// sourceOf returns the last file of the configuration that has a word, or else the last of all.
func (j *judge) sourceOf(k *kubeletSetup, word string) (source string) {
	for _, file := range slices.Backward(k.sources) {
		if bytes.Contains(j.disk.Content(file), []byte(word)) {
			return file
		}
		if source == "" {
			source = file
		}
	}
	return source
}
