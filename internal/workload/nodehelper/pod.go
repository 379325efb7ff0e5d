// Package nodehelper is the manager's side of keelson-node: the Pods that run it on a workload cluster's nodes.
package nodehelper

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/inplace/order"
)

const (
	// Program is where the image has keelson-node.
	Program = "/keelson-node"
	// Manifests is where kubeadm puts static Pods. That cannot be configured.
	Manifests = order.Manifests
)

func hostPath(name, dir string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}}
}

// confined runs as root, which owns the host's directory, and with no capability.
func confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		// Where SELinux enforces, an ordinary container may not write to the host.
		SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"},
	}
}

func helperContainer(name, image string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent, SecurityContext: confined(),
		Command: append([]string{Program}, args...), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// helperLabels keep a Pod from being evicted. Cluster API drains a Node again and again while a hook keeps its Machine.
func helperLabels() map[string]string {
	return map[string]string{"app.kubernetes.io/name": "keelson-node", clusterv1.PodDrainLabel: "skip"}
}

func ownedBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}}
}

// onNode is the spec of a Pod that runs one container to its end, on a Node in any state.
func onNode(node string, container corev1.Container) corev1.PodSpec {
	return corev1.PodSpec{
		NodeName: node, RestartPolicy: corev1.RestartPolicyOnFailure, PriorityClassName: "system-node-critical",
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		// The host's network shows the Pod the node's addresses, and spares it the wait for a CNI.
		HostNetwork: true, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		// The kubelet may have no API server to confirm a deletion to.
		TerminationGracePeriodSeconds: new(int64(0)),
		Containers:                    []corev1.Container{container},
	}
}

// readPod reports whether the Pod with a name exists, and gives the kubelet's reason if it does not run.
func readPod(ctx context.Context, workload client.Reader, pod *corev1.Pod) (exists bool, problem string, _ error) {
	if err := workload.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
		return false, "", client.IgnoreNotFound(err)
	}
	problem = pod.Status.Reason
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" {
			problem = waiting.Reason
		}
	}
	return true, problem, nil
}
