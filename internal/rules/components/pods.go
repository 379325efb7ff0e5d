package components

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/files"
)

// kubeadmPod is one of kubeadm's four static Pods, as a node will run it. Its command has none of kubeadm's own flags.
type kubeadmPod struct {
	commandLine
	files.Patched[corev1.Pod]
	// lastPatch is the file that changed it last.
	lastPatch string
}

// trustStores are the directories that kubeadm mounts for the API server and the controller manager, where they exist.
var trustStores = []string{"/etc/pki", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}

func hostMount(name, dir string) bootstrapv1.HostPathMount {
	return bootstrapv1.HostPathMount{Name: name, HostPath: dir, MountPath: dir}
}

// kubeadmPods returns the Pods before any patch.
func (j *judge) kubeadmPods() []*kubeadmPod {
	cluster := &j.Config.ClusterConfiguration
	certificates := cmp.Or(cluster.CertificatesDir, "/etc/kubernetes/pki")
	trust := []bootstrapv1.HostPathMount{hostMount("k8s-certs", certificates), hostMount("ca-certs", "/etc/ssl/certs")}
	for _, dir := range trustStores {
		trust = append(trust, hostMount(strings.ReplaceAll(dir[1:], "/", "-"), dir))
	}
	line := func(p program, path string, args []bootstrapv1.Arg) commandLine {
		return newCommandLine(release{p, j.Version}, path, args)
	}

	serverMounts := slices.Clone(trust)
	if external := cluster.Etcd.External; external.IsDefined() {
		for i, file := range []string{external.CAFile, external.CertFile, external.KeyFile} {
			serverMounts = append(serverMounts, hostMount(fmt.Sprint("etcd-certs-", i), path.Dir(file)))
		}
	}
	manager := line(controllerManager, clusterPath+".controllerManager.extraArgs", cluster.ControllerManager.ExtraArgs)
	plugins := cmp.Or(manager.value("flex-volume-plugin-dir"), "/usr/libexec/kubernetes/kubelet-plugins/volume/exec")
	managerMounts := append(trust, hostMount("kubeconfig", "/etc/kubernetes/controller-manager.conf"), hostMount("flexvolume-dir", plugins))
	etcdMounts := []bootstrapv1.HostPathMount{
		hostMount("etcd-data", cmp.Or(cluster.Etcd.Local.DataDir, "/var/lib/etcd")), hostMount("etcd-certs", path.Join(certificates, "etcd")),
	}
	return []*kubeadmPod{
		newKubeadmPod(line(apiServer, apiServerArgsPath, cluster.APIServer.ExtraArgs), serverMounts, cluster.APIServer.ExtraVolumes),
		newKubeadmPod(manager, managerMounts, cluster.ControllerManager.ExtraVolumes),
		newKubeadmPod(line(scheduler, clusterPath+".scheduler.extraArgs", cluster.Scheduler.ExtraArgs),
			[]bootstrapv1.HostPathMount{hostMount("kubeconfig", "/etc/kubernetes/scheduler.conf")}, cluster.Scheduler.ExtraVolumes),
		newKubeadmPod(newCommandLine(release{etcd, j.etcdVersion()}, etcdPath+".extraArgs", cluster.Etcd.Local.ExtraArgs), etcdMounts, nil),
	}
}

// newKubeadmPod gives the Pod every field that kubeadm sets in some minor, with values that stand for any.
func newKubeadmPod(line commandLine, own, extra []bootstrapv1.HostPathMount) *kubeadmPod {
	probe := func(at string) *corev1.Probe {
		get := &corev1.HTTPGetAction{Host: "127.0.0.1", Path: at, Port: intstr.FromInt32(1), Scheme: corev1.URISchemeHTTPS}
		return &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, InitialDelaySeconds: 1, TimeoutSeconds: 1, PeriodSeconds: 1, FailureThreshold: 1,
		}
	}
	name, one := string(line.program), resource.MustParse("1")
	container := corev1.Container{
		Name: name, Image: name, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{name},
		Env: []corev1.EnvVar{{Name: "KUBEADM"}}, Ports: []corev1.ContainerPort{{ContainerPort: 1}},
		Resources:     corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: one, corev1.ResourceMemory: one}},
		LivenessProbe: probe("/livez"), StartupProbe: probe("/livez"), ReadinessProbe: probe("/readyz"),
	}
	for _, f := range line.flags {
		container.Command = append(container.Command, f.word())
	}
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}}
	pod.Name, pod.Namespace, pod.CreationTimestamp = name, metav1.NamespaceSystem, metav1.Unix(0, 0)
	pod.Labels = map[string]string{"component": name, "tier": "control-plane"}
	pod.Annotations = map[string]string{
		"kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint": "", "kubeadm.kubernetes.io/etcd.advertise-client-urls": "",
	}
	pod.Spec = corev1.PodSpec{
		HostNetwork: true, Priority: new(int32(1)), PriorityClassName: "system-node-critical",
		SecurityContext: &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
	}
	isOverridden := func(mount bootstrapv1.HostPathMount) bool {
		return slices.ContainsFunc(extra, func(other bootstrapv1.HostPathMount) bool { return other.Name == mount.Name })
	}
	for _, mount := range slices.Concat(slices.DeleteFunc(slices.Clone(own), isOverridden), extra) {
		source := &corev1.HostPathVolumeSource{Path: mount.HostPath, Type: ptr.To(mount.PathType)}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{HostPath: source}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: mount.Name, MountPath: mount.MountPath})
	}
	pod.Spec.Containers = []corev1.Container{container}
	return &kubeadmPod{commandLine: line, Patched: files.Patched[corev1.Pod]{Object: pod}}
}

// container returns the program's own, which a patch may have moved or removed.
func (p *kubeadmPod) container() corev1.Container {
	containers := p.Object.Spec.Containers
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == string(p.program) }); i >= 0 {
		return containers[i]
	}
	return corev1.Container{}
}

// onNode returns where the node has a path of the container. That is empty for a volume which is not the node's.
func (p *kubeadmPod) onNode(file string) (_ string, mounted bool) {
	var nearest corev1.VolumeMount
	for _, mount := range p.container().VolumeMounts {
		if placeholder.MatchString(mount.MountPath) {
			return "", true
		}
		if files.Within(file, mount.MountPath) && len(mount.MountPath) >= len(nearest.MountPath) {
			nearest = mount
		}
	}
	for _, volume := range p.Object.Spec.Volumes {
		if nearest.MountPath != "" && volume.Name == nearest.Name && volume.HostPath != nil {
			return path.Join(volume.HostPath.Path, nearest.SubPath, strings.TrimPrefix(path.Clean(file), path.Clean(nearest.MountPath))), true
		}
	}
	return "", nearest.MountPath != ""
}

// takeCommand makes the flags those of the container, as a patch has just left it.
func (p *kubeadmPod) takeCommand(patch string) {
	container := p.container()
	words := slices.Concat(container.Command, container.Args)
	if p.lastPatch = patch; len(words) == 0 || path.Base(words[0]) != string(p.program) {
		// Another program, such as a shell, now decides what the component gets.
		p.flags, p.Unsure = nil, p.Unsure || len(words) > 0
		return
	}
	earlier := map[string]flag{}
	for _, f := range p.flags {
		earlier[f.word()] = f
	}
	p.flags = flagsIn(p.release, patch, words[1:])
	for i, f := range p.flags {
		p.flags[i] = cmp.Or(earlier[f.word()], f)
	}
}
