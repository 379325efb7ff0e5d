package nodehelper

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/store/mailbox"
)

const (
	kubernetesDir = order.KubernetesDir
	// ticketDir is on the host. A mirror Pod shows its arguments and environment to many, so the ticket is a file.
	ticketDir = kubernetesDir + "/keelson-restore"
	// patchSuffix sorts after the owner's own patches of a Pod.
	patchSuffix = "zzz-keelson-restore+strategic.json"

	// holdStaticPods moves the owner's static Pods aside until the word. kube-vip would otherwise take the live cluster's address.
	holdStaticPods = "mkdir -p " + ticketDir + "/held && for pod in " + Manifests + `/*; do ` +
		`if [ -e "$pod" ]; then mv "$pod" ` + ticketDir + "/held/ || exit 1; fi; done"
	// awaitAPIServer keeps the owner's last commands until they have a cluster to talk to. It only reads.
	awaitAPIServer = "until [ -e " + ticketDir + "/started ] && " +
		"kubeadm token list --kubeconfig " + kubernetesDir + "/admin.conf >/dev/null 2>&1; do sleep 2; done"
)

// remotePhases are those of kubeadm init that wait for an API server or write to one. Without them nothing in the snapshot
// is written over, and no webhook or timeout can stop the boot.
var remotePhases = []string{
	"wait-control-plane", "upload-config", "upload-certs", "mark-control-plane", "bootstrap-token", "kubelet-finalize", "addon",
	"show-join-command",
}

// CanRestore says why no Machine with this spec can start from a snapshot, or is nil.
func CanRestore(spec *bootstrapv1.KubeadmConfigSpec) error {
	// Without kubeadm's own etcd Pod there is nothing to patch, and whatever stands in for it would start empty.
	if slices.ContainsFunc(spec.InitConfiguration.SkipPhases, func(phase string) bool { return strings.HasPrefix(phase, "etcd") }) {
		return errors.New("initConfiguration.skipPhases skips etcd, so Keelson cannot put the snapshot in place")
	}
	for _, arg := range spec.ClusterConfiguration.Etcd.Local.ExtraArgs {
		if arg.Name == "data-dir" || arg.Name == "wal-dir" {
			return fmt.Errorf("etcd.local.extraArgs has %s, so etcd would not find what Keelson restores: "+
				"restore this snapshot by hand, and use etcd.local.dataDir from then on", arg.Name)
		}
	}
	return nil
}

// AddRestore changes a first Machine's spec, so that it builds etcd's data directory, touches no cluster, and starts only on the
// manager's word. The endpoint is the cluster's, with or without a port. It must not be put back into the spec.
func AddRestore(spec *bootstrapv1.KubeadmConfigSpec, image, endpoint string, ticket mailbox.Ticket) error {
	if err := CanRestore(spec); err != nil {
		return err
	}
	cutOff(spec, endpoint)
	registerWithTaints(&spec.InitConfiguration.NodeRegistration)

	ticketText, _ := json.Marshal(ticket) // A Ticket always marshals.
	spec.Files = append(spec.Files, secretFile(ticketDir+"/ticket.json", ticketText))
	own := corev1.VolumeMount{Name: "keelson-restore", MountPath: kubernetesDir}
	stage := helperContainer("keelson-restore", image, "restore", "--ticket="+ticketDir+"/ticket.json", "--manifests="+Manifests,
		"--data-dir=/data", "--certificates=/certificates")
	stage.VolumeMounts = []corev1.VolumeMount{
		own, {Name: "etcd-data", MountPath: "/data"}, {Name: "etcd-certs", MountPath: "/certificates", ReadOnly: true},
	}
	// An image may have given etcd's directory to a user of its own, and etcd may run as that user.
	stage.SecurityContext.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE", "CHOWN"}
	runFirst(spec, "etcd", stage, kubernetesDir)

	await := helperContainer("keelson-restore", image, "await-restore", ticketDir)
	await.VolumeMounts = []corev1.VolumeMount{{Name: own.Name, MountPath: ticketDir, ReadOnly: true}}
	runFirst(spec, "kube-apiserver", await, ticketDir)

	spec.PreKubeadmCommands = append(spec.PreKubeadmCommands, holdStaticPods)
	if len(spec.PostKubeadmCommands) > 0 {
		spec.PostKubeadmCommands = append([]string{awaitAPIServer}, spec.PostKubeadmCommands...)
	}
	return nil
}

// cutOff keeps the node from the cluster that it is to replace. With no endpoint in its configuration, kubeadm points every
// kubeconfig at the node's own API server, at any version. That server must still answer to the endpoint's name.
func cutOff(spec *bootstrapv1.KubeadmConfigSpec, endpoint string) {
	cluster, first := &spec.ClusterConfiguration, &spec.InitConfiguration
	address := url.URL{Host: cmp.Or(cluster.ControlPlaneEndpoint, endpoint)}
	if address.Host != "" {
		cluster.APIServer.CertSANs = append(cluster.APIServer.CertSANs, address.Hostname())
	}
	cluster.ControlPlaneEndpoint = ""
	first.SkipPhases = append(first.SkipPhases, remotePhases...)
}

// registerWithTaints has the kubelet do what the phase mark-control-plane would have, so that no Pod lands on the Node meanwhile.
func registerWithTaints(node *bootstrapv1.NodeRegistrationOptions) {
	const flag = "register-with-taints"
	usual := []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	var taints []string
	for _, taint := range ptr.Deref(node.Taints, usual) {
		taints = append(taints, taint.ToString())
	}
	if i := slices.IndexFunc(node.KubeletExtraArgs, func(arg bootstrapv1.Arg) bool { return arg.Name == flag }); i >= 0 {
		taints = append(taints, strings.FieldsFunc(ptr.Deref(node.KubeletExtraArgs[i].Value, ""), func(r rune) bool { return r == ',' })...)
		node.KubeletExtraArgs = slices.Delete(node.KubeletExtraArgs, i, i+1)
	}
	if slices.Sort(taints); len(taints) > 0 {
		node.KubeletExtraArgs = append(node.KubeletExtraArgs, bootstrapv1.Arg{Name: flag, Value: new(strings.Join(slices.Compact(taints), ","))})
	}
}

// runFirst gives one of kubeadm's Pods an init container, whose first mount is a directory of the host.
func runFirst(spec *bootstrapv1.KubeadmConfigSpec, pod string, container corev1.Container, hostDir string) {
	// A PodSpec would have "containers": null, which in a patch removes the component itself. API types always marshal.
	patch, _ := json.Marshal(map[string]any{"spec": map[string]any{
		"initContainers": []corev1.Container{container}, "volumes": []corev1.Volume{hostPath(container.VolumeMounts[0].Name, hostDir)},
	}})
	patches := &spec.InitConfiguration.Patches
	patches.Directory = cmp.Or(patches.Directory, kubernetesDir+"/keelson-patches")
	file := path.Join(patches.Directory, pod+patchSuffix)
	spec.Files = append(spec.Files, secretFile(file, patch))
	// One of the owner's commands may have cleared the directory, and kubeadm would then start an empty cluster.
	spec.PreKubeadmCommands = append(spec.PreKubeadmCommands, "test -s '"+strings.ReplaceAll(file, "'", `'\''`)+"' || exit 1")
}

// secretFile is in base64, so that nothing in it can be taken for a template.
func secretFile(path string, content []byte) bootstrapv1.File {
	encoded := base64.StdEncoding.EncodeToString(content)
	return bootstrapv1.File{Path: path, Owner: "root:root", Permissions: "0600", Encoding: bootstrapv1.Base64, Content: encoded}
}
