package main

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/inplace/order"
)

// staticPod is a manifest. Its methods go by the first container, which in kubeadm's Pods is the component.
type staticPod struct{ corev1.Pod }

func readStaticPod(path string) (staticPod, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return staticPod{}, err
	}
	return parseStaticPod(text)
}

// parseStaticPod drops the decoder's error, which can quote the text.
func parseStaticPod(text []byte) (pod staticPod, _ error) {
	if yaml.Unmarshal(text, &pod.Pod) != nil || len(pod.Spec.Containers) == 0 {
		return staticPod{}, errors.New("it is no Pod")
	}
	pod.Namespace = cmp.Or(pod.Namespace, metav1.NamespaceDefault)
	return pod, nil
}

func (p staticPod) first() corev1.Container {
	if len(p.Spec.Containers) == 0 {
		return corev1.Container{}
	}
	return p.Spec.Containers[0]
}

func (p staticPod) commandLine() []string { return slices.Concat(p.first().Command, p.first().Args) }

// flags has every value of each flag, by its name without the dashes.
func (p staticPod) flags() map[string][]string {
	flags, name := map[string][]string{}, ""
	for _, arg := range p.commandLine() {
		value := arg
		if strings.HasPrefix(arg, "-") {
			name, value, _ = strings.Cut(strings.TrimLeft(arg, "-"), "=")
		}
		flags[name] = append(flags[name], value)
	}
	return flags
}

// flag returns the value that counts of a flag that takes only one.
func (p staticPod) flag(name string) string {
	values := append([]string{""}, p.flags()[name]...)
	return values[len(values)-1]
}

// user is who a container runs as.
type user struct{ id, group int }

func (p staticPod) user() user {
	own := ptr.Deref(p.first().SecurityContext, corev1.SecurityContext{})
	pods := ptr.Deref(p.Spec.SecurityContext, corev1.PodSecurityContext{})
	return user{int(ptr.Deref(cmp.Or(own.RunAsUser, pods.RunAsUser), 0)), int(ptr.Deref(cmp.Or(own.RunAsGroup, pods.RunAsGroup), 0))}
}

// mounts reports whether a file of the node is in one of the Pod's volumes.
func (p staticPod) mounts(file string) bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil && order.Within(file, v.HostPath.Path) })
}

// onNode returns where the node has a file that the container sees. It is empty if no directory of the node has that file.
func (p staticPod) onNode(file string) string {
	var innermost corev1.VolumeMount
	for _, mount := range p.first().VolumeMounts {
		if order.Within(file, mount.MountPath) && len(mount.MountPath) > len(innermost.MountPath) {
			innermost = mount
		}
	}
	for _, volume := range p.Spec.Volumes {
		if volume.Name == innermost.Name && volume.HostPath != nil {
			return path.Join(volume.HostPath.Path, innermost.SubPath, strings.TrimPrefix(path.Clean(file), path.Clean(innermost.MountPath)))
		}
	}
	return ""
}

// proxySettings returns the variables of the kind that kubeadm copies from its own environment.
func (p staticPod) proxySettings() map[string]string {
	settings := map[string]string{}
	for _, variable := range p.first().Env {
		if strings.HasSuffix(strings.ToLower(variable.Name), "_proxy") {
			settings[variable.Name] = variable.Value
		}
	}
	return settings
}
