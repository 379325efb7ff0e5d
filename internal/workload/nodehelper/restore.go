package nodehelper

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/store/archive"
)

const (
	// ticketDir is on the host. A mirror Pod shows its arguments and environment to many, so the ticket is a file.
	ticketDir = "/etc/kubernetes/keelson-restore"
	// restorePatch sorts after the owner's own patches of etcd's Pod.
	restorePatch = "etcdzzz-keelson-restore+strategic.json"
	// healthCheckSeconds is how long kubeadm init waits for the control plane, which now includes the download.
	healthCheckSeconds = 20 * 60
)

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

// AddRestore changes a first Machine's spec, so that its etcd starts from a snapshot or not at all.
func AddRestore(spec *bootstrapv1.KubeadmConfigSpec, image string, ticket archive.Ticket) error {
	if err := CanRestore(spec); err != nil {
		return err
	}
	container := corev1.Container{
		Name: "keelson-restore", Image: image, ImagePullPolicy: corev1.PullIfNotPresent, SecurityContext: confined(),
		Command: []string{Program, "restore", "--ticket=/ticket/ticket.json", "--manifest=/manifests/etcd.yaml", "--data-dir=/data"},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "etcd-data", MountPath: "/data"},
			{Name: "keelson-ticket", MountPath: "/ticket", ReadOnly: true},
			{Name: "keelson-manifests", MountPath: "/manifests", ReadOnly: true},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	// An image may have given etcd's directory to a user of its own.
	container.SecurityContext.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE"}
	// A PodSpec would have "containers": null, which in a patch removes etcd itself.
	patch := map[string]any{"spec": map[string]any{
		"initContainers": []corev1.Container{container},
		"volumes":        []corev1.Volume{hostPath("keelson-ticket", ticketDir), hostPath("keelson-manifests", Manifests)},
	}}
	// API types and a Ticket always marshal.
	patchText, _ := json.Marshal(patch)
	ticketText, _ := json.Marshal(ticket)

	first := &spec.InitConfiguration
	first.Patches.Directory = cmp.Or(first.Patches.Directory, "/etc/kubernetes/keelson-patches")
	ownSeconds := ptr.Deref(first.Timeouts.ControlPlaneComponentHealthCheckSeconds, 0)
	first.Timeouts.ControlPlaneComponentHealthCheckSeconds = new(max(healthCheckSeconds, ownSeconds))
	// In base64, nothing in either file can be taken for a template.
	file := func(path string, content []byte) bootstrapv1.File {
		encoded := base64.StdEncoding.EncodeToString(content)
		return bootstrapv1.File{Path: path, Owner: "root:root", Permissions: "0600", Encoding: bootstrapv1.Base64, Content: encoded}
	}
	patchFile := path.Join(first.Patches.Directory, restorePatch)
	spec.Files = append(spec.Files, file(ticketDir+"/ticket.json", ticketText), file(patchFile, patchText))
	// One of the owner's commands may have cleared the directory, and kubeadm would then make an empty cluster.
	spec.PreKubeadmCommands = append(spec.PreKubeadmCommands, "test -s '"+strings.ReplaceAll(patchFile, "'", `'\''`)+"' || exit 1")
	return nil
}
