package nodehelper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/inplace/order"
)

// kubeadmsPath is where the usual images have kubeadm.
const kubeadmsPath = "/usr/bin:/usr/local/bin:/opt/bin:/usr/sbin:/usr/local/sbin"

var orderKey = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: order.SecretName}

// ReadOrder returns the Secret with a cluster's Order, or nil.
func ReadOrder(ctx context.Context, workload client.Reader) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := workload.Get(ctx, orderKey, secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return secret, nil
}

func courier(id string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "keelson-deliver-" + id}}
}

// HasCourier reports whether there is a Pod that starts an Order's helper, and gives the kubelet's reason if that does not run.
func HasCourier(ctx context.Context, workload client.Reader, id string) (exists bool, problem string, _ error) {
	return readPod(ctx, workload, courier(id))
}

// PlaceOrder creates an Order's Secret, unless that is there already, and the Pod that starts its helper. The Pod goes with
// the Secret, and the Secret with the Node.
func PlaceOrder(ctx context.Context, workload client.Client, image string, o order.Order, serviceAccountKey []byte) error {
	node := &corev1.Node{}
	sealed, err := o.Seal(serviceAccountKey)
	if err = errors.Join(err, workload.Get(ctx, client.ObjectKey{Name: o.Node}, node)); err != nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: orderKey.Namespace, Name: orderKey.Name, OwnerReferences: ownedBy("Node", node)},
		Type:       "keelson.cluster.x-k8s.io/update",
		Data:       map[string][]byte{order.IDKey: []byte(o.ID), order.NodeKey: []byte(o.Node), order.OrderKey: sealed},
	}
	if err = workload.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
		secret, err = ReadOrder(ctx, workload)
	}
	if err != nil || secret == nil || order.Read(secret.Data).ID != o.ID {
		return errors.Join(err, errors.New("the Order's Secret cannot be created"))
	}

	manifest, _ := json.Marshal(helperPod(image, o)) // API types always marshal.
	pod := courier(o.ID)
	pod.Labels, pod.OwnerReferences = helperLabels(), ownedBy("Secret", secret)
	pod.Spec = onNode(node.Name, helperContainer("deliver", image, "deliver", string(manifest)))
	mount(&pod.Spec, order.Manifests, order.HostRoot+order.Manifests, false)
	return client.IgnoreAlreadyExists(workload.Create(ctx, pod))
}

// helperPod is the static Pod that carries an Order out. Its spec names directories, and nothing that is in them.
func helperPod(image string, o order.Order) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: order.HelperPod, Labels: helperLabels()},
		Spec:       onNode("", helperContainer("update", image, "update", "--order="+o.ID)),
	}
	spec, container := &pod.Spec, &pod.Spec.Containers[0]
	// The kubelet goes by the number, since it cannot look the class up.
	spec.Priority = new(int32(2000001000))
	// It finds the old API server's process, to see that end.
	spec.HostPID = true
	container.Env = []corev1.EnvVar{{Name: "PATH", Value: kubeadmsPath}}
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
	spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: scratch}}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/etc"}}
	for _, programs := range []string{"/usr", "/opt"} {
		mount(spec, programs, programs, true)
	}
	mount(spec, order.PodLogs, order.HostRoot+order.PodLogs, true)

	dirs := []string{order.KubernetesDir, o.Before.PatchesDir, o.After.PatchesDir}
	for _, file := range o.Files {
		dirs = append(dirs, path.Dir(file.Path))
	}
	slices.Sort(dirs)
	var mounted []string
	for _, dir := range dirs {
		if dir != "" && !slices.ContainsFunc(mounted, func(outer string) bool { return order.Within(dir, outer) }) {
			mount(spec, dir, order.HostRoot+dir, false)
			mounted = append(mounted, dir)
		}
	}
	return pod
}

// mount gives a Pod's container a directory of the node.
func mount(spec *corev1.PodSpec, dir, at string, readOnly bool) {
	volume := hostPath(fmt.Sprint("host-", len(spec.Volumes)), dir)
	volume.HostPath.Type = new(corev1.HostPathDirectoryOrCreate)
	spec.Volumes = append(spec.Volumes, volume)
	container := &spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: at, ReadOnly: readOnly})
}

// Tell gives the node a word, provided that its Report is still the one that was read.
func Tell(ctx context.Context, workload client.Client, read *corev1.Secret, word order.Word) error {
	told := read.DeepCopy()
	told.Data[order.WordKey] = []byte(word)
	return workload.Update(ctx, told)
}

// WithdrawOrder deletes an Order's Secret, if there is one. A helper that has changed something undoes that.
func WithdrawOrder(ctx context.Context, workload client.Client, read *corev1.Secret) error {
	if read == nil {
		return nil
	}
	return client.IgnoreNotFound(workload.Delete(ctx, read, client.Preconditions{UID: &read.UID}))
}
