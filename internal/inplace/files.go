package inplace

import (
	"bytes"
	"cmp"
	"io/fs"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/rules/files"
)

func entriesFor(s *spec, path string) []bootstrapv1.File {
	return only(s.Files, func(file bootstrapv1.File) bool { return file.Path == path })
}

func referenceOf(file bootstrapv1.File) keptsecret.Reference {
	return keptsecret.Reference{Secret: file.ContentFrom.Secret.Name, Key: file.ContentFrom.Secret.Key}
}

func (c Change) isStale(file bootstrapv1.File) bool {
	return slices.Contains(c.Stale, referenceOf(file))
}

// coveredPaths returns the files that change, and can do so in place.
func (c Change) coveredPaths() (paths []string) {
	from, to := &c.From.KubeadmConfigSpec, &c.To.KubeadmConfigSpec
	for _, file := range slices.Concat(from.Files, to.Files) {
		before, after := entriesFor(from, file.Path), entriesFor(to, file.Path)
		changes := !reflect.DeepEqual(before, after) || c.isStale(file)
		if changes && !slices.Contains(paths, file.Path) && c.canWrite(before, after) && c.isOnlyForPods(file.Path, len(before) > 0) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// Delivered returns the references whose content an update gives to the node. One that another file has too stays behind in that.
func (c Change) Delivered() (delivered []keptsecret.Reference) {
	covered := c.coveredPaths()
	for _, file := range c.To.KubeadmConfigSpec.Files {
		if file.ContentFrom.Secret.Name != "" && slices.Contains(covered, file.Path) {
			delivered = append(delivered, referenceOf(file))
		}
	}
	return delivered
}

// Refreshes reports whether an update would bring a file up to date with its Secret.
func (c Change) Refreshes() bool {
	return len(c.Stale) > 0 && slices.ContainsFunc(c.Delivered(), func(r keptsecret.Reference) bool { return slices.Contains(c.Stale, r) })
}

// jinja finds what cloud-init would take for a template.
var jinja = regexp.MustCompile(`\{[{%#]`)

// canWrite reports whether the helper can make of a file's entries just what a boot would.
func (c Change) canWrite(before, after []bootstrapv1.File) bool {
	isPlain := func(file bootstrapv1.File) bool {
		content := c.contentOf(file)
		unrendered := content
		if filetemplate.IsTemplate(file) {
			// Cluster API has rendered its own placeholders by the time that cloud-init sees the file.
			unrendered = bytes.ReplaceAll(content, []byte("{{"), nil)
		}
		templated := file.Encoding == "" && c.To.KubeadmConfigSpec.Format != bootstrapv1.Ignition && jinja.Match(unrendered)
		_, err := c.decode(file, content)
		return path.IsAbs(file.Path) && path.Clean(file.Path) == file.Path && !jinja.MatchString(file.Path) && !templated && err == nil &&
			!ptr.Deref(file.Append, false) && slices.Contains([]string{"", "root", "root:root"}, file.Owner)
	}
	return len(before) <= 1 && len(after) <= 1 && len(only(slices.Concat(before, after), isPlain)) == len(before)+len(after)
}

func (c Change) contentOf(file bootstrapv1.File) []byte {
	if file.ContentFrom.Secret.Name != "" {
		return c.Content(referenceOf(file))
	}
	return []byte(file.Content)
}

// decode returns a file as a boot leaves it. Content that is not known gives an empty file.
func (c Change) decode(file bootstrapv1.File, content []byte) (*order.File, error) {
	mode, err := strconv.ParseUint(cmp.Or(file.Permissions, "0644"), 8, 9)
	if err == nil {
		content, err = files.Written(file.Encoding, content)
	}
	if err != nil {
		return nil, err
	}
	return &order.File{Content: content, Mode: fs.FileMode(mode)}, nil
}

// kubeadmsOwn are the files that kubeadm makes, and the helper's.
var kubeadmsOwn = regexp.MustCompile(`^` + order.KubernetesDir + `/(` +
	`manifests/(etcd|kube-apiserver|kube-controller-manager|kube-scheduler)\.yaml|(manifests/)?keelson-.*|` +
	`(admin|super-admin|kubelet|bootstrap-kubelet|controller-manager|scheduler)\.conf|` +
	`pki/(ca|sa|apiserver|apiserver-etcd-client|apiserver-kubelet-client|front-proxy-ca|front-proxy-client|etcd/.*)\.(crt|key|pub))$`)

// isOnlyForPods reports whether restarting static Pods is all that a file's change takes.
func (c Change) isOnlyForPods(file string, existed bool) bool {
	from, to := &c.From.KubeadmConfigSpec, &c.To.KubeadmConfigSpec
	switch dir := to.JoinConfiguration.Patches.Directory; {
	case kubeadmsOwn.MatchString(file):
		return false
	case order.IsManifest(file):
		// kube-vip's own guide has commands edit its manifest, and edit it back. The node's disk shows whether anything is left of that.
		return existed || !isNamedByCommands(to, file)
	case dir != "" && order.Within(file, dir):
		return isPatchOfPod(file, dir) && !isNamedByCommands(to, file)
	}
	return (isMounted(from, file) || isMounted(to, file)) && !isNamedByCommands(to, file) && !isNamedByKubelet(to, file)
}

func isPatchOfPod(file, dir string) bool {
	targets := func(component string) bool { return strings.HasPrefix(path.Base(file), component) }
	return path.Dir(file) == path.Clean(dir) && slices.ContainsFunc(order.Components, targets)
}

// isMounted leaves out a mount as wide as /etc or /var/lib, which has other programs' files too.
func isMounted(s *spec, file string) bool {
	cluster := &s.ClusterConfiguration
	volumes := slices.Concat(cluster.APIServer.ExtraVolumes, cluster.ControllerManager.ExtraVolumes, cluster.Scheduler.ExtraVolumes)
	return order.Within(file, order.Certificates) || slices.ContainsFunc(volumes, func(volume bootstrapv1.HostPathMount) bool {
		dir := path.Clean(volume.HostPath)
		return order.Within(file, dir) && strings.Count(dir, "/") > 1 && dir != "/var/lib" && !order.Within(dir, "/var/lib/kubelet")
	})
}

// isNamedByCommands reports whether a command, or a script or a unit among the files, may run, read or edit a file.
func isNamedByCommands(s *spec, file string) bool {
	texts := slices.Concat(s.BootCommands, s.PreKubeadmCommands, s.PostKubeadmCommands)
	texts = append(texts, s.Ignition.ContainerLinuxConfig.AdditionalConfig)
	for _, other := range s.Files {
		isScript := strings.HasPrefix(other.Content, "#!")
		if other.Path != file && (isScript || (!order.IsManifest(other.Path) && !isMounted(s, other.Path))) {
			texts = append(texts, other.Content)
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, path.Base(file)) })
}

func isNamedByKubelet(s *spec, file string) bool {
	args := slices.Concat(s.InitConfiguration.NodeRegistration.KubeletExtraArgs, s.JoinConfiguration.NodeRegistration.KubeletExtraArgs)
	return slices.ContainsFunc(args, func(arg bootstrapv1.Arg) bool {
		value := ptr.Deref(arg.Value, "")
		return path.IsAbs(value) && order.Within(file, value)
	})
}
