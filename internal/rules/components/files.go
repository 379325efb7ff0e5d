package components

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/files"
)

// mostFindingsInAFile keeps a file that is wrong all over from filling the answer.
const mostFindingsInAFile = 5

// contentOf returns nil for a file that cannot be judged. A template's short file may be a stand-in for what a class's patch writes.
func (j *judge) contentOf(file string) []byte {
	content := j.disk.Content(file)
	if j.isTemplate() && len(content) <= longestStandIn {
		return nil
	}
	return content
}

// addAbout records a finding about a file's content, which the file's path in the annotation exempts.
func (j *judge) addAbout(file string, f Finding) {
	if f.Message == "" || j.allows(f.Subject) {
		return
	}
	f.Path, f.Subject = keyed(configPath+".files", file), subjectOf(file)
	f.value = digest(f.value)
	if f.Refused && j.disk.MayRewrite(file) {
		f = f.doubting("a command of this spec may rewrite the file")
	}
	told := 0
	for _, other := range j.findings {
		if other.Path == f.Path && (other.Refused || !f.Refused) {
			told++
		}
	}
	if told < mostFindingsInAFile {
		j.add(f)
	}
}

// addVerdict takes the words for what a refusal leads to.
func (j *judge) addVerdict(file, consequence string, verdict files.Verdict) {
	for _, fault := range verdict.Faults {
		found := Finding{value: fault.Text}.saying("%s", fault.Text)
		if fault.Refused {
			found = found.refusing("%s: %s", consequence, fault.Text)
		}
		j.addAbout(file, j.ifMinorIsKnown(found))
	}
}

// ifMinorIsKnown makes a warning of a refusal where the programs of the spec's minor have not been asked.
func (j *judge) ifMinorIsKnown(f Finding) Finding {
	if covered := (release{apiServer, j.Version}).coverage(); f.Refused && (covered == beforeTable || covered == beyondTable) {
		return f.doubting("Keelson does not know this minor")
	}
	return f
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// inFile runs the checks of a flag that a file has, and tells what they find with none of the file's own words.
func (j *judge) inFile(file string, r release, check func(*judge)) {
	inner := &judge{Spec: j.Spec, facts: j.facts, disk: j.disk}
	check(inner)
	for _, f := range inner.findings {
		f.value = f.Subject + "=" + f.value
		f.Message = quoted.ReplaceAllStringFunc(f.Message, func(text string) string {
			name, _ := strconv.Unquote(text) // What does not unquote is no name.
			if slices.ContainsFunc([]class{flagClass, gateClass, pluginClass}, func(kind class) bool { return r.history(kind, name) != nil }) {
				return text
			}
			return `"…"`
		})
		j.addAbout(file, f)
	}
}

const superAdmin = "/etc/kubernetes/super-admin.conf"

func (j *judge) checkStaticPod(file string, kubelet *kubeletSetup) {
	content := j.contentOf(file)
	if len(content) == 0 {
		return
	}
	verdict, pod := files.StaticPod(content, j.minor())
	// The kubelet only logs that it cannot read a file, so one with notes does no harm.
	if pod != nil || slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(file)) {
		j.addVerdict(file, podFails, verdict)
	}
	if pod == nil {
		return
	}
	j.checkPod(file, pod, kubelet)
	if files.Mounts(pod, superAdmin) && !j.disk.Has(superAdmin) {
		found := Finding{value: superAdmin}.refusing("it mounts %s, which no joining node has: "+
			"mount admin.conf, and have a command change that on the first node alone", superAdmin)
		if j.disk.MayTouch(path.Base(superAdmin)) {
			found = found.doubting("a command of this spec may make that file")
		} else if len(j.facts.Machines) == 0 {
			found = found.doubting("a new cluster's first node has it")
		}
		j.addAbout(file, found)
	}
}

const podFails = "the kubelet would not run this Pod"

func (j *judge) checkPod(file string, pod *corev1.Pod, kubelet *kubeletSetup) {
	const gate, since, optionalUntil = "PreventStaticPodAPIReferences", 34, 36
	j.addVerdict(file, podFails, files.Pod(pod))
	prevents, isSet := kubelet.Object.FeatureGates[gate]
	isLifted := j.minor().Minor <= optionalUntil && ((isSet && !prevents) || kubelet.Unsure)
	if field := files.APIReference(pod); field != "" && j.minor().Minor >= since && !isLifted {
		j.addAbout(file, Finding{value: field}.refusing("%s: from 1.%d on, a static Pod may refer to no object of the API: take out %s",
			podFails, since, field))
	}
}

// checkJinja judges what cloud-init renders before it reads any of it.
func (j *judge) checkJinja() {
	if j.Config.Format == bootstrapv1.Ignition || j.facts.OwnBootstrap {
		return
	}
	const fails = "cloud-init would not render the bootstrap data"
	// A template may be for a provider that renders Go's templates itself.
	isRaw, hasGoTemplates := false, j.isTemplate()
	check := func(path, subject, text string, isGoTemplate bool) {
		if isRaw = isRaw || files.LeavesRawOpen(text); isRaw {
			return
		}
		for _, fault := range files.Jinja(text, hasGoTemplates || isGoTemplate).Faults {
			j.add(Finding{Path: path, Subject: subject, value: digest(text)}.refusing("%s: %s", fails, fault.Text))
		}
	}
	for _, file := range j.Config.Files {
		if file.Encoding == "" {
			isGoTemplate := file.ContentFormat == bootstrapv1.FileContentFormatTemplate
			check(keyed(configPath+".files", file.Path), subjectOf(file.Path), string(j.disk.Source(file)), isGoTemplate)
		}
	}
	checkCommands := func(field string, commands []string) {
		for i, command := range commands {
			check(fmt.Sprintf("%s.%s[%d]", configPath, field, i), field, command, false)
		}
	}
	checkCommands("bootCommands", j.Config.BootCommands)
	checkCommands("preKubeadmCommands", j.Config.PreKubeadmCommands)
	checkCommands("postKubeadmCommands", j.Config.PostKubeadmCommands)
}

// subjectOf returns a file's path, or as much of its end as the annotation can hold.
func subjectOf(file string) string { return file[strings.LastIndexFunc(file, separatesNames)+1:] }

// digest stands for a text in a Finding's value, where the text itself could be taken for a placeholder.
func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
