package upkeep

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
)

func controllerRef(kcp *controlplanev1.KubeadmControlPlane) metav1.OwnerReference {
	return *metav1.NewControllerRef(kcp, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
}

// setOwners writes an object's owner references, if they differ.
func (k Keeper) setOwners(ctx context.Context, object client.Object, change func([]metav1.OwnerReference) []metav1.OwnerReference) error {
	base, _ := object.DeepCopyObject().(client.Object)
	object.SetOwnerReferences(change(object.GetOwnerReferences()))
	if equality.Semantic.DeepEqual(base.GetOwnerReferences(), object.GetOwnerReferences()) {
		return nil
	}
	if err := k.Client.Patch(ctx, object, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("setting the owner of %s: %w", object.GetName(), err)
	}
	return nil
}

// ownTemplate makes the Cluster an owner of the template, so that clusterctl move takes it along.
func (k Keeper) ownTemplate(ctx context.Context, state *observe.State) error {
	if state.Template == nil {
		return nil
	}
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: state.Cluster.Name, UID: state.Cluster.UID}
	return k.setOwners(ctx, state.Template, func(owners []metav1.OwnerReference) []metav1.OwnerReference {
		return util.EnsureOwnerRef(owners, owner)
	})
}

// control makes the control plane the controller of a Secret that Cluster API made. One of another type is its user's own.
func (k Keeper) control(ctx context.Context, state *observe.State, s *corev1.Secret) error {
	owner, current := controllerRef(state.KCP), metav1.GetControllerOf(s)
	if s.Type != clusterv1.ClusterSecretType && (current == nil || current.Kind != owner.Kind) {
		return nil
	}
	return k.setOwners(ctx, s, func(owners []metav1.OwnerReference) []metav1.OwnerReference {
		others := slices.DeleteFunc(owners, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) && ref.UID != owner.UID })
		return util.EnsureOwnerRef(others, owner)
	})
}
