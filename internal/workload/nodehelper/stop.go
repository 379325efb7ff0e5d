// Package nodehelper is the manager's side of keelson-node: the Pods that run it on a workload cluster's nodes.
package nodehelper

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
)

const (
	// Program is where the image has keelson-node.
	Program = "/keelson-node"
	// Manifests is where kubeadm puts static Pods. That cannot be configured.
	Manifests = "/etc/kubernetes/manifests"
	// probeTimeout bounds the wait for a node that drops packets.
	probeTimeout = 2 * time.Second
)

// stopPod returns a Pod that has only the namespace and the name of a Machine's stop Pod.
func stopPod(machine string) *corev1.Pod {
	// A Machine's name may be as long as a Pod's.
	name := fmt.Sprintf("keelson-stop-%.40s-%.4x", strings.ReplaceAll(machine, ".", "-"), sha256.Sum256([]byte(machine)))
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
}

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

// CreateStopPod has a Machine's kubelet stop its API server, by taking that static Pod's manifest away.
func CreateStopPod(ctx context.Context, workload client.Client, image, machine, nodeName string) error {
	node := &corev1.Node{}
	if err := workload.Get(ctx, client.ObjectKey{Name: nodeName}, node); err != nil {
		return err
	}
	pod := stopPod(machine)
	// Cluster API drains the Node again and again while a hook keeps the Machine.
	pod.Labels = map[string]string{"app.kubernetes.io/name": "keelson-node", clusterv1.PodDrainLabel: "skip"}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	pod.Spec = corev1.PodSpec{
		NodeName: node.Name, RestartPolicy: corev1.RestartPolicyOnFailure, PriorityClassName: "system-node-critical",
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		// The host's network shows the Pod the node's addresses, and spares it the wait for a CNI.
		HostNetwork: true, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		// The kubelet will have no API server to confirm a deletion to.
		TerminationGracePeriodSeconds: new(int64(0)),
		Volumes:                       []corev1.Volume{hostPath("manifests", Manifests)},
		Containers: []corev1.Container{{
			Name: "stop", Image: image, ImagePullPolicy: corev1.PullIfNotPresent, SecurityContext: confined(),
			Command:      []string{Program, "stop-apiserver", "--manifests=" + Manifests, "--boot-id=" + node.Status.NodeInfo.BootID},
			VolumeMounts: []corev1.VolumeMount{{Name: "manifests", MountPath: Manifests}},
		}},
	}
	return client.IgnoreAlreadyExists(workload.Create(ctx, pod))
}

// DeleteStopPod deletes a Machine's stop Pod at once.
func DeleteStopPod(ctx context.Context, workload client.Client, machine string) error {
	return client.IgnoreNotFound(workload.Delete(ctx, stopPod(machine), client.GracePeriodSeconds(0)))
}

// ReadStopPod describes a Machine's stop Pod.
func ReadStopPod(ctx context.Context, workload client.Reader, machine string) (plan.StopPod, error) {
	pod := stopPod(machine)
	if err := workload.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
		return plan.StopPod{}, client.IgnoreNotFound(err)
	}
	described := plan.StopPod{Exists: true, Problem: pod.Status.Reason}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" {
			described.Problem = waiting.Reason
		}
	}
	return described, nil
}

// ProbeAPIServer has one of a cluster's API servers try the port of another. Nothing else shows that a server has gone:
// it leaves the kubernetes Service as its shutdown begins, and its kubelet has nobody left to report to.
func ProbeAPIServer(ctx context.Context, config *rest.Config, nodeName string, port int32) plan.Health {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return plan.Unknown
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var code int
	proxy := core.RESTClient().Get().Resource("nodes").Name(fmt.Sprintf("https:%s:%d", nodeName, port)).SubResource("proxy")
	err = proxy.Suffix("livez", "ping").MaxRetries(0).Do(ctx).StatusCode(&code).Error()
	// Only the proxy's own answer counts. An error on the way to the proxy is about another port.
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok && strings.Contains(answer.ErrStatus.Message, "connection refused") {
		return plan.Unhealthy
	}
	// A server that takes no anonymous request answers all the same.
	if code == http.StatusOK || code == http.StatusUnauthorized {
		return plan.Healthy
	}
	return plan.Unknown
}
