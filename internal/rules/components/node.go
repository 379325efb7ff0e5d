package components

import (
	"path"
	"slices"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/files"
)

const manifestsDir = "/etc/kubernetes/manifests"

// node is what runs on the first Machine, or on one that joins.
type node struct {
	pods    []*kubeadmPod
	kubelet kubeletSetup
}

// checkNodes works out what each kind of node will really run, and judges that.
func (j *judge) checkNodes() {
	first, join := &j.Config.InitConfiguration, &j.Config.JoinConfiguration
	// A fault of both kinds is told once. It must then not count as one that only a new cluster has, so joining comes first.
	joining := j.nodeOf(joinPath, join.Patches.Directory, join.NodeRegistration.KubeletExtraArgs, j.kubeadmPods())
	j.checkKubeadmPods(joining)
	for _, file := range j.disk.Paths() {
		if path.Dir(file) == manifestsDir && !strings.HasPrefix(path.Base(file), ".") {
			j.checkStaticPod(file, &joining.kubelet)
		}
	}

	var otherPods []*kubeadmPod
	if first.Patches.Directory != join.Patches.Directory {
		otherPods = j.kubeadmPods()
	}
	j.onFirstNode = true
	starting := j.nodeOf(initPath, first.Patches.Directory, first.NodeRegistration.KubeletExtraArgs, otherPods)
	j.checkKubeadmPods(starting)
	j.onFirstNode = false

	j.checkCoverage(joining, starting)
	j.checkFirstNodeIsLikeTheRest(starting.kubelet.commandLine, joining.kubelet.commandLine)
}

// nodeOf applies the patches to some of kubeadm's Pods and to the kubelet, and judges the kubelet.
func (j *judge) nodeOf(section, patchesDir string, kubeletArgs []bootstrapv1.Arg, pods []*kubeadmPod) node {
	n := node{pods: pods, kubelet: j.newKubeletSetup(section, kubeletArgs)}
	j.applyPatches(&n, section, patchesDir)
	j.checkKubelet(&n.kubelet)
	return n
}

func (j *judge) checkKubeadmPods(n node) {
	for _, pod := range n.pods {
		for _, f := range pod.flags {
			j.checkFlag(pod.commandLine, f)
			j.checkFileFlag(pod, f)
		}
		j.checkCombinations(pod)
		if pod.lastPatch != "" && !pod.Unsure {
			j.checkPod(pod.lastPatch, pod.Object, &n.kubelet)
		}
	}
}

// usualDirs are there on any node by the time that kubeadm runs.
var usualDirs = []string{
	"/", "/etc", "/etc/kubernetes", "/home", "/opt", "/root", "/run", "/run/kubeadm", "/srv", "/tmp", "/var", "/var/tmp",
}

// checkPatchDirectory is for a directory with none of the spec's files.
// An image may bring one, and a Machine that has joined shows that it does.
func (j *judge) checkPatchDirectory(section, dir string) {
	usedIt := func(m Spec) bool {
		return m.Config != nil && (m.Config.InitConfiguration.Patches.Directory == dir || m.Config.JoinConfiguration.Patches.Directory == dir)
	}
	if j.isTemplate() || j.disk.MayMake(dir) || slices.Contains(usualDirs, path.Clean(dir)) || slices.ContainsFunc(j.facts.Machines, usedIt) {
		return
	}
	found := Finding{Path: section + ".patches.directory", Subject: "directory", value: dir}.refusing(
		"no file or command makes this directory, so kubeadm would fail unless the image has it: put a patch there, or drop the field")
	if len(j.facts.Machines) == 0 {
		found = found.doubting("a new cluster has nothing to lose")
	}
	j.add(found)
}

func (j *judge) applyPatches(n *node, section, dir string) {
	if dir == "" {
		return
	}
	patches := slices.DeleteFunc(j.disk.Paths(), func(file string) bool { return !files.Within(file, dir) })
	if len(patches) == 0 {
		j.checkPatchDirectory(section, dir)
	}
	for _, file := range patches {
		j.applyPatch(n, file)
	}
	// A directory with none of the spec's files has the image's.
	if len(patches) == 0 || j.disk.MayTouch(path.Clean(dir)) || placeholder.MatchString(dir) {
		for _, pod := range n.pods {
			pod.Unsure = true
		}
		n.kubelet.Unsure = true
	}
}

func (j *judge) applyPatch(n *node, file string) {
	const fails = "kubeadm would fail on this patch"
	verdict, target, kind := files.PatchName(file)
	j.addVerdict(file, fails, verdict)
	content, unsure := j.contentOf(file), false
	if target == files.KubeletTarget {
		j.addVerdict(file, "the kubelet would not start with this patch", n.kubelet.Apply(kind, content))
		n.kubelet.sources, unsure = append(n.kubelet.sources, file), n.kubelet.Unsure
	}
	for _, pod := range n.pods {
		if string(pod.program) == target {
			j.addVerdict(file, fails, pod.Apply(kind, content))
			pod.takeCommand(file)
			unsure = pod.Unsure
		}
	}
	if unsure {
		j.scripts = append(j.scripts, string(j.disk.Text(file)))
	}
}

// checkFirstNodeIsLikeTheRest warns of what a new cluster has, and loses in its first rollout.
func (j *judge) checkFirstNodeIsLikeTheRest(first, joining commandLine) {
	if j.isTemplate() {
		return
	}
	for _, f := range first.flags {
		isTold := slices.ContainsFunc(j.findings, func(found Finding) bool { return found.Path == f.path })
		if _, joinHas := joining.get(f.name); !joinHas && !isTold && f.file == "" {
			j.add(Finding{Path: f.path, Subject: f.name}.saying(
				"only the first Machine's kubelet gets this flag: add it to joinConfiguration.nodeRegistration.kubeletExtraArgs too"))
		}
	}
	if j.Config.InitConfiguration.Patches.Directory != "" && j.Config.JoinConfiguration.Patches.Directory == "" {
		j.add(Finding{Path: initPath + ".patches", Subject: "patches"}.saying(
			"only the first Machine gets these patches: set joinConfiguration.patches too"))
	}
}
