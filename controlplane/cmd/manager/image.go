package main

import (
	"context"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownImage is the value of --node-helper-image that follows the manager's own image. An override in clusterctl or the
// operator changes a container's image, and no argument.
const ownImage = "self"

// ownImagePatience outlasts a hiccup of the API server, and ends before the liveness probe gives up.
const ownImagePatience = 10 * time.Second

// nodeHelperImage resolves the flag. A manager that cannot do so still repairs clusters, and says where it needs the image.
func nodeHelperImage(ctx context.Context, live client.Reader, flag string) string {
	if flag != ownImage {
		return flag
	}
	key, pod := client.ObjectKey{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}, &corev1.Pod{}
	var lastError error
	// The last read's error says more than the poll's own, which is only that the time is up.
	_ = wait.PollUntilContextTimeout(ctx, time.Second/2, ownImagePatience, true, func(ctx context.Context) (bool, error) {
		lastError = live.Get(ctx, key, pod)
		return lastError == nil, nil
	})
	for _, container := range pod.Spec.Containers {
		if container.Name == "manager" {
			return container.Image
		}
	}
	klog.ErrorS(lastError, "--node-helper-image=self needs a Pod with a container called manager, named by POD_NAMESPACE and POD_NAME: "+
		"set those, or name an image")
	return ""
}
