package controlplane

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
)

// setAsideType marks a Secret that holds annotations for which a control plane had no room.
const setAsideType corev1.SecretType = "keelson.cluster.x-k8s.io/set-aside"

// makeRoom moves annotations out of a control plane, into a Secret, until the rest fit. It returns what to tell the owner
// once the control plane is written, or "" if all fitted.
//
// Admission keeps room for the record, but a control plane may have been stored before that, or moved here. Without
// its record no Machine is made, and a lost Machine matters more than a note.
func (r *reconciler) makeRoom(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (string, error) {
	moved := takeExcess(kcp.Annotations)
	if len(moved) == 0 {
		return "", nil
	}
	content, _ := json.Marshal(moved) // Strings always marshal.
	// It is a Secret because kubectl's annotation has the spec's files. It is named by its content, so a second try makes no second one.
	secret := &corev1.Secret{Type: setAsideType, Data: map[string][]byte{"annotations.json": content}}
	secret.Namespace = kcp.Namespace
	secret.Name = revision.OwnedName(kcp.Name, fmt.Sprintf("-annotations-%.5x", sha256.Sum256(content)))
	owner := metav1.NewControllerRef(kcp, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	secret.OwnerReferences = []metav1.OwnerReference{*owner}
	if err := r.client.Create(ctx, secret); client.IgnoreAlreadyExists(err) != nil {
		return "", fmt.Errorf("setting annotations aside to make room for the record: %w", err)
	}
	return fmt.Sprintf("The annotations left no room for Keelson's record, which repair needs, so Secret %s now holds %q. "+
		"kubectl apply --server-side needs no such room", secret.Name, slices.Sorted(maps.Keys(moved))), nil
}

// takeExcess removes annotations until the rest fit, and returns them. kubectl's copy of the spec goes first, and then the largest.
func takeExcess(annotations map[string]string) map[string]string {
	fits := func() bool { return validation.ValidateAnnotationsSize(annotations) == nil }
	if fits() {
		return nil
	}
	keys := slices.Sorted(maps.Keys(annotations))
	slices.SortStableFunc(keys, func(a, b string) int { return len(annotations[b]) - len(annotations[a]) })
	taken := map[string]string{}
	for _, key := range append([]string{corev1.LastAppliedConfigAnnotation}, keys...) {
		value, exists := annotations[key]
		switch {
		case fits():
			return taken
		case !exists, slices.Contains(record.Keys(record.OnControlPlane), key), key == v1alpha1.ApprovalsAnnotation:
		case key == v1alpha1.HoldAnnotation:
			// The hold itself must stay, so only its reason goes.
			taken[key], annotations[key] = value, ""
		default:
			taken[key] = value
			delete(annotations, key)
		}
	}
	return taken
}
