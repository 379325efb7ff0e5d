package components

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

// fileFlag matches the names of the flags whose value is a file or a directory.
var fileFlag = regexp.MustCompile(`(file|config|path|manifest|dir|certificate|key|crl|outputs)$`)

// trustStores are the directories that kubeadm mounts for the API server and the controller manager, where they exist.
var trustStores = []string{"/etc/ssl/certs", "/etc/pki", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}

// checkMount warns of a file that the static Pod cannot see. It never refuses, since a patch may add the volume.
func (j *judge) checkMount(owner program, f flag) {
	if owner == kubelet || !fileFlag.MatchString(f.name) || !path.IsAbs(f.value) || isUnder(f.value, "/dev") || f.name == "etcd-prefix" {
		return
	}
	if slices.ContainsFunc(j.mountsOf(owner), func(mount string) bool { return isUnder(f.value, mount) || placeholder.MatchString(mount) }) {
		return
	}
	remedy := "add it to extraVolumes"
	if owner == etcd {
		remedy = "put it under the dataDir or etcd's certificates"
	}
	j.add(Finding{Path: f.path, Subject: f.name, value: f.value,
		Message: fmt.Sprintf("no volume mounts %s, so %s cannot reach that path of the node: %s, unless a patch mounts it", quote(f.value), owner, remedy)})
}

// mountsOf returns where a static Pod has volumes: kubeadm's own, and those of the spec.
func (j *judge) mountsOf(owner program) []string {
	cluster := &j.Config.ClusterConfiguration
	certificates := cmp.Or(cluster.CertificatesDir, "/etc/kubernetes/pki")
	var mounts []string
	var extra []bootstrapv1.HostPathMount
	switch owner {
	case apiServer:
		mounts, extra = append([]string{certificates}, trustStores...), cluster.APIServer.ExtraVolumes
		if external := cluster.Etcd.External; external.IsDefined() {
			mounts = append(mounts, path.Dir(external.CAFile), path.Dir(external.CertFile), path.Dir(external.KeyFile))
		}
	case controllerManager:
		mounts, extra = append([]string{certificates, "/etc/kubernetes/controller-manager.conf"}, trustStores...), cluster.ControllerManager.ExtraVolumes
		// Kubeadm mounts the directory that this flag names.
		if plugins, set := newCommandLine(release{program: owner}, "", cluster.ControllerManager.ExtraArgs).get("flex-volume-plugin-dir"); set {
			mounts = append(mounts, plugins.value)
		}
	case scheduler:
		mounts, extra = []string{"/etc/kubernetes/scheduler.conf"}, cluster.Scheduler.ExtraVolumes
	case etcd:
		mounts = []string{path.Join(certificates, "etcd"), cmp.Or(cluster.Etcd.Local.DataDir, "/var/lib/etcd")}
	case kubelet, kubeadm:
	}
	for _, volume := range extra {
		mounts = append(mounts, volume.MountPath)
	}
	return mounts
}

// isUnder reports whether a file is a directory or lies in it. Nothing lies in "".
func isUnder(file, directory string) bool {
	return directory != "" && strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(directory), "/")+"/")
}
