package main

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownImage is the value of --node-helper-image that follows the manager's own image. An override in clusterctl or the
// operator changes a container's image, and no argument.
const ownImage = "self"

// nodeHelperImage resolves the flag. A manager that cannot do so still repairs clusters, and says where it needs the image.
func nodeHelperImage(ctx context.Context, live client.Reader, flag string) string {
	if flag != ownImage {
		return flag
	}
	pod := &corev1.Pod{}
	err := live.Get(ctx, client.ObjectKey{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}, pod)
	for _, container := range pod.Spec.Containers {
		if container.Name == "manager" {
			return container.Image
		}
	}
	klog.ErrorS(err, "--node-helper-image=self needs a Pod with a container called manager, named by POD_NAMESPACE and POD_NAME: set those, or name an image")
	return ""
}
