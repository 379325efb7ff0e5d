package components

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

const (
	enablePluginsFlag  = "enable-admission-plugins"
	disablePluginsFlag = "disable-admission-plugins"
	encryptionFlag     = "encryption-provider-config"
	apiServerArgsPath  = clusterPath + ".apiServer.extraArgs"
)

// flag is an extra argument as its program will read it.
type flag struct {
	path, name, value string
}

// finding starts an objection to the flag's value.
func (f flag) finding() Finding { return Finding{Path: f.path, Subject: f.name, value: f.value} }

// commandLine is the extra arguments of one program.
type commandLine struct {
	release
	flags []flag
}

func newCommandLine(r release, path string, args []bootstrapv1.Arg) commandLine {
	line := commandLine{release: r}
	for _, arg := range args {
		// Kubeadm writes --name=value, so an equals sign in the name starts the value.
		name, value, _ := strings.Cut(arg.Name+"="+ptr.Deref(arg.Value, ""), "=")
		if r.program != etcd && !placeholder.MatchString(name) {
			name = strings.ReplaceAll(name, "_", "-") // The Kubernetes components take either.
		}
		line.flags = append(line.flags, flag{keyed(path, name), name, value})
	}
	return line
}

func (c commandLine) get(name string) (flag, bool) {
	i := slices.IndexFunc(c.flags, func(f flag) bool { return f.name == name })
	if i < 0 {
		return flag{}, false
	}
	return c.flags[i], true
}

func (j *judge) checkFlags() {
	cluster := &j.Config.ClusterConfiguration
	of := func(p program, path string, args []bootstrapv1.Arg) commandLine {
		return newCommandLine(release{p, j.Version}, path, args)
	}
	var unchecked []string
	for _, line := range []commandLine{
		of(apiServer, apiServerArgsPath, cluster.APIServer.ExtraArgs),
		of(controllerManager, clusterPath+".controllerManager.extraArgs", cluster.ControllerManager.ExtraArgs),
		of(scheduler, clusterPath+".scheduler.extraArgs", cluster.Scheduler.ExtraArgs),
		of(kubelet, initPath+".nodeRegistration.kubeletExtraArgs", j.Config.InitConfiguration.NodeRegistration.KubeletExtraArgs),
		of(kubelet, joinPath+".nodeRegistration.kubeletExtraArgs", j.Config.JoinConfiguration.NodeRegistration.KubeletExtraArgs),
		newCommandLine(release{etcd, j.etcdVersion()}, etcdPath+".extraArgs", cluster.Etcd.Local.ExtraArgs),
	} {
		for _, f := range line.flags {
			j.checkFlag(line, f)
		}
		if covered := line.coverage(); len(line.flags) > 0 && (covered == beforeTable || covered == beyondTable) {
			unchecked = append(unchecked, line.String())
		}
	}
	if len(unchecked) > 0 {
		oldest, newest := release{program: apiServer}.askedMinors()
		firstEtcd, lastEtcd := release{program: etcd}.askedMinors()
		j.add(Finding{Path: configPath, Subject: "extraArgs", Versioned: true, Message: fmt.Sprintf(
			"Keelson knows the flags and gates of Kubernetes %s to %s and etcd %s to %s: check those of %s yourself",
			oldest, newest, firstEtcd, lastEtcd, strings.Join(slices.Compact(unchecked), ", "))})
	}
}

func (j *judge) checkFlag(line commandLine, f flag) {
	if j.allows(f.name) || placeholder.MatchString(f.name) {
		return
	}
	if line.program == kubelet {
		// The kubelet's arguments pass through a file that systemd splits into words, by its own rules for quotes.
		if strings.ContainsAny(f.name, " \t\n") {
			return
		}
		f.value = strings.TrimRight(f.value, " ")
		if strings.ContainsAny(f.value, " \t\n\"'\\") {
			j.checkName(line.release, f, flagClass, f.name)
			j.checkWords(f)
			return
		}
	}
	if !j.checkName(line.release, f, flagClass, f.name) {
		return
	}
	switch {
	case f.name == "feature-gates":
		j.checkGates(line, f)
	case line.program == kubelet && f.name == "node-labels":
		j.checkNodeLabels(f)
	case line.program == apiServer && (f.name == enablePluginsFlag || f.name == disablePluginsFlag || f.name == "admission-control"):
		j.checkPlugins(line, f)
	default:
		j.checkType(line.release, f)
		j.checkMount(line.program, f)
	}
}

// checkName judges a flag, or a name in its value, and reports whether the program may take the name.
func (j *judge) checkName(r release, f flag, kind class, name string) bool {
	if placeholder.MatchString(name) || (kind != flagClass && j.isPlaceholder(name) && len(r.history(kind, name)) == 0) {
		return false
	}
	found := r.judgeName(kind, name)
	if bare := strings.TrimLeft(name, "-"); kind == flagClass && bare != name {
		found = Finding{Subject: name}.refusing("kubeadm adds the dashes itself, so %s would not start: write %s", r.program, quote(bare))
	}
	found.Path = f.path
	j.add(found)
	return !found.Refused
}

func (j *judge) checkWords(f flag) {
	words := strings.Fields(f.value)
	if !strings.ContainsAny(f.value, `"'\`) && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
		j.add(f.finding().saying("systemd ends a kubelet's argument at a space, " +
			"and the kubelet does not start with the word that is left over: take the spaces out"))
	}
}

func (j *judge) checkPlugins(line commandLine, f flag) {
	// Kubeadm enables this plugin unless the spec has a list of its own.
	enabled := []string{"NodeRestriction"}
	if own, set := line.get(enablePluginsFlag); set {
		enabled = splitList(own.value)
	}
	for _, plugin := range splitList(f.value) {
		switch bare := strings.TrimSpace(plugin); {
		case (bare == "" || bare != plugin) && line.coverage() != beforeTable:
			j.refuseValue(line.release, f, "takes names with a comma and nothing else between them")
		case !j.checkName(line.release, f, pluginClass, plugin):
		case f.name == disablePluginsFlag && slices.Contains(enabled, plugin):
			j.add(Finding{Path: f.path, Subject: plugin}.refusing("the admission plugin %s is both enabled and disabled, "+
				"so %s would not start: set %s to a list without it", quote(plugin), apiServer, enablePluginsFlag))
		}
	}
}

// splitList reads a list as the components do. One that has a placeholder or does not parse has no names to judge.
func splitList(value string) []string {
	names, err := csv.NewReader(strings.NewReader(value)).Read()
	if err != nil || placeholder.MatchString(value) {
		return nil
	}
	return names
}

// droppedEncryption warns of an edit that takes away the API server's keys.
func droppedEncryption(before, after Spec, facts Facts) []Finding {
	keysFile := func(spec Spec) string {
		f, _ := newCommandLine(release{program: apiServer}, "", spec.Config.ClusterConfiguration.APIServer.ExtraArgs).get(encryptionFlag)
		return f.value
	}
	if keysFile(before) == "" || keysFile(after) != "" || slices.Contains(facts.Allowed, encryptionFlag) {
		return nil
	}
	found := Finding{Path: keyed(apiServerArgsPath, encryptionFlag), Subject: encryptionFlag}
	return []Finding{found.saying("without this flag the stored Secrets that were encrypted become unreadable: " +
		"first put the identity provider at the head of the file, and rewrite every Secret")}
}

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
