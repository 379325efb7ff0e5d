package components

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

// fileFlag matches the names of the flags whose value is a file or a directory.
var fileFlag = regexp.MustCompile(`(file|config|path|manifest|dir|certificate|key|crl|outputs)$`)

// trustStores are the directories that kubeadm mounts for the API server and the controller manager, where they exist.
var trustStores = []string{"/etc/ssl/certs", "/etc/pki", "/etc/ca-certificates",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}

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
	j.add(f.finding().saying("no volume mounts %s, so %s cannot reach that path of the node: %s, unless a patch mounts it",
		quote(f.value), owner, remedy))
}

// mountsOf returns where a static Pod has volumes: kubeadm's own, and those of the spec.
func (j *judge) mountsOf(owner program) []string {
	cluster := &j.Config.ClusterConfiguration
	certificates := cmp.Or(cluster.CertificatesDir, "/etc/kubernetes/pki")
	switch owner {
	case apiServer:
		mounts := append(mountPaths(cluster.APIServer.ExtraVolumes), certificates)
		if external := cluster.Etcd.External; external.IsDefined() {
			mounts = append(mounts, path.Dir(external.CAFile), path.Dir(external.CertFile), path.Dir(external.KeyFile))
		}
		return append(mounts, trustStores...)
	case controllerManager:
		// Kubeadm mounts the directory that this flag names.
		plugins, _ := newCommandLine(release{program: owner}, "", cluster.ControllerManager.ExtraArgs).get("flex-volume-plugin-dir")
		own := []string{certificates, "/etc/kubernetes/controller-manager.conf", plugins.value}
		return slices.Concat(own, trustStores, mountPaths(cluster.ControllerManager.ExtraVolumes))
	case scheduler:
		return append(mountPaths(cluster.Scheduler.ExtraVolumes), "/etc/kubernetes/scheduler.conf")
	case etcd:
		return []string{path.Join(certificates, "etcd"), cmp.Or(cluster.Etcd.Local.DataDir, "/var/lib/etcd")}
	case kubelet, kubeadm:
	}
	return nil
}

func mountPaths(volumes []bootstrapv1.HostPathMount) (paths []string) {
	for _, volume := range volumes {
		paths = append(paths, volume.MountPath)
	}
	return paths
}

// isUnder reports whether a file is a directory or lies in it. Nothing lies in "".
func isUnder(file, directory string) bool {
	return directory != "" && strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(directory), "/")+"/")
}
