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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
)

// probeTimeout bounds the wait for a node that drops packets.
const probeTimeout = 2 * time.Second

// stopPod returns a Pod that has only the namespace and the name of a Machine's stop Pod.
func stopPod(machine string) *corev1.Pod {
	// A Machine's name may be as long as a Pod's.
	name := fmt.Sprintf("keelson-stop-%.40s-%.4x", strings.ReplaceAll(machine, ".", "-"), sha256.Sum256([]byte(machine)))
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
}

// CreateStopPod has a Machine's kubelet stop its API server, by taking that static Pod's manifest away.
func CreateStopPod(ctx context.Context, workload client.Client, image, machine, nodeName string) error {
	node := &corev1.Node{}
	if err := workload.Get(ctx, client.ObjectKey{Name: nodeName}, node); err != nil {
		return err
	}
	pod := stopPod(machine)
	pod.Labels, pod.OwnerReferences = helperLabels(), ownedBy("Node", node)
	stopper := helperContainer("stop", image, "stop-apiserver", "--manifests="+Manifests, "--boot-id="+node.Status.NodeInfo.BootID)
	pod.Spec = onNode(node.Name, stopper)
	pod.Spec.Volumes = []corev1.Volume{hostPath("manifests", Manifests)}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "manifests", MountPath: Manifests}}
	return client.IgnoreAlreadyExists(workload.Create(ctx, pod))
}

// DeleteStopPod deletes a Machine's stop Pod at once.
func DeleteStopPod(ctx context.Context, workload client.Client, machine string) error {
	return client.IgnoreNotFound(workload.Delete(ctx, stopPod(machine), client.GracePeriodSeconds(0)))
}

// ReadStopPod describes a Machine's stop Pod.
func ReadStopPod(ctx context.Context, workload client.Reader, machine string) (plan.StopPod, error) {
	exists, problem, err := readPod(ctx, workload, stopPod(machine))
	return plan.StopPod{Exists: exists, Problem: problem}, err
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
