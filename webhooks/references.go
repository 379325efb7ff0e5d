package webhooks

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/repair/keptsecret"
)

const waitsForIt = "Keelson makes no Machine from this spec until it does"

// checkReferences warns of a Secret, key, template or kind that an edit newly names and that does not exist. It cannot
// refuse, since the same apply may bring the object. A read that fails gives no warning: the planner reads it again.
func (w *controlPlaneWebhook) checkReferences(ctx context.Context, found *findings, before, after *controlplanev1.KubeadmControlPlane) {
	// Objects are restored and moved in no particular order.
	if annotations.HasPaused(after) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, budget/4)
	defer cancel()
	known := keptsecret.References(&before.Spec.KubeadmConfigSpec)
	for _, reference := range keptsecret.References(&after.Spec.KubeadmConfigSpec) {
		if slices.Contains(known, reference) {
			continue
		}
		secret := &corev1.Secret{}
		err := w.live.Get(ctx, client.ObjectKey{Namespace: after.Namespace, Name: reference.Secret}, secret)
		if _, hasKey := secret.Data[reference.Key]; apierrors.IsNotFound(err) {
			found.warn(specPath.Child("kubeadmConfigSpec"), fmt.Sprintf("Secret %q does not exist, and %s", reference.Secret, waitsForIt))
		} else if err == nil && !hasKey {
			found.warn(specPath.Child("kubeadmConfigSpec"), fmt.Sprintf("Secret %q does not have the key %q, and %s", reference.Secret, reference.Key, waitsForIt))
		}
	}
	if ref := after.Spec.MachineTemplate.Spec.InfrastructureRef; ref != before.Spec.MachineTemplate.Spec.InfrastructureRef {
		if missing := w.missingTemplate(ctx, after.Namespace, ref); missing != "" {
			found.warn(specPath.Child("machineTemplate", "spec", "infrastructureRef"), missing+" does not exist, and "+waitsForIt)
		}
	}
}

// missingTemplate names the kind or the template, if one of them is known not to exist.
func (w *controlPlaneWebhook) missingTemplate(ctx context.Context, namespace string, ref clusterv1.ContractVersionedObjectReference) string {
	apiVersion, err := upstream.APIVersion(ctx, w.live, ref.GroupKind())
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("the kind %q", ref.GroupKind())
	}
	template := &unstructured.Unstructured{}
	template.SetAPIVersion(apiVersion)
	template.SetKind(ref.Kind)
	if err == nil && apierrors.IsNotFound(w.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, template)) {
		return fmt.Sprintf("%s %q", ref.Kind, ref.Name)
	}
	return ""
}
