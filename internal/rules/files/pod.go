package files

import (
	"fmt"
	"iter"
	"path"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson/keelson/internal/rules/versions"
)

// hasMoreThanComments is false of a manifest that its owner has turned off.
var hasMoreThanComments = regexp.MustCompile(`(?m)^\s*[^#\s]`)

// StaticPod decodes a manifest. The Pod is nil if the kubelet would find none in it.
func StaticPod(content []byte, minor versions.Minor) (Verdict, *corev1.Pod) {
	v, pod := verdictAt(minor), &corev1.Pod{}
	f := format{kind: "Pod", versions: map[string]uint64{"v1": 0}, strictSince: never}
	if !hasMoreThanComments.Match(content) || !v.decode(content, f, pod) {
		return v, nil
	}
	return v, pod
}

// Pod judges what the kubelet asks of any static Pod. That is a small part of Kubernetes' validation, which cannot be imported.
func Pod(pod *corev1.Pod) (v Verdict) {
	if len(validation.IsDNS1123Subdomain(pod.Name+"-node")) > 0 {
		v.refuse("metadata.name is missing or not valid: write lower-case letters, digits and dashes")
	}
	if len(pod.Spec.Containers) == 0 {
		v.refuse("spec.containers is empty: add a container")
	}
	volumes := map[string]bool{}
	for i, volume := range pod.Spec.Volumes {
		if volumes[volume.Name] || len(validation.IsDNS1123Label(volume.Name)) > 0 {
			v.refuse("spec.volumes[%d] has no valid name of its own: write lower-case letters, digits and dashes", i)
		}
		volumes[volume.Name] = true
	}
	for field, container := range containersOf(pod) {
		if container.Image == "" || len(validation.IsDNS1123Label(container.Name)) > 0 {
			v.refuse("%s lacks an image or a valid name: add that, or give it the name of the container that it is to patch", field)
		}
		if i := slices.IndexFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return !volumes[m.Name] }); i >= 0 {
			v.refuse("%s mounts a volume that the Pod does not have: add it to spec.volumes", field)
		}
	}
	return v
}

// containersOf yields each container under its field.
func containersOf(pod *corev1.Pod) iter.Seq2[string, *corev1.Container] {
	return func(yield func(string, *corev1.Container) bool) {
		for i := range pod.Spec.InitContainers {
			if !yield(fmt.Sprintf("spec.initContainers[%d]", i), &pod.Spec.InitContainers[i]) {
				return
			}
		}
		for i := range pod.Spec.Containers {
			if !yield(fmt.Sprintf("spec.containers[%d]", i), &pod.Spec.Containers[i]) {
				return
			}
		}
	}
}

// APIReference names the first field of a Pod that refers to an object of the API. It is empty if there is none.
func APIReference(pod *corev1.Pod) string {
	switch spec := &pod.Spec; {
	case spec.ServiceAccountName != "" || spec.DeprecatedServiceAccount != "":
		return "spec.serviceAccountName"
	case len(spec.ImagePullSecrets) > 0:
		return "spec.imagePullSecrets"
	case len(spec.ResourceClaims) > 0:
		return "spec.resourceClaims"
	}
	for field, container := range containersOf(pod) {
		if len(container.EnvFrom) > 0 || slices.ContainsFunc(container.Env, isFromAPI) {
			return "a variable of " + field
		}
	}
	for i, volume := range pod.Spec.Volumes {
		projects := volume.Projected != nil &&
			slices.ContainsFunc(volume.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.DownwardAPI == nil })
		if projects || volume.ConfigMap != nil || volume.Secret != nil || volume.PersistentVolumeClaim != nil || volume.CSI != nil {
			return fmt.Sprintf("spec.volumes[%d]", i)
		}
	}
	return ""
}

func isFromAPI(variable corev1.EnvVar) bool {
	return variable.ValueFrom != nil && (variable.ValueFrom.ConfigMapKeyRef != nil || variable.ValueFrom.SecretKeyRef != nil)
}

// Mounts reports whether a Pod has a volume of just this file of the node.
func Mounts(pod *corev1.Pod, file string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && path.Clean(v.HostPath.Path) == file
	})
}
