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
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
)

func controllerRef(kcp *controlplanev1.KubeadmControlPlane) metav1.OwnerReference {
	return *metav1.NewControllerRef(kcp, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
}

// setOwner gives an object an owner, in place of those that it displaces. It returns the object as it is then stored.
func setOwner[T client.Object](
	ctx context.Context, c client.Writer, object T, owner metav1.OwnerReference, displaces func(metav1.OwnerReference) bool,
) (T, error) {
	owners := slices.Clone(object.GetOwnerReferences())
	if displaces != nil {
		owners = slices.DeleteFunc(owners, displaces)
	}
	owners = util.EnsureOwnerRef(owners, owner)
	if equality.Semantic.DeepEqual(owners, object.GetOwnerReferences()) {
		return object, nil
	}
	owned := object.DeepCopyObject().(T)
	owned.SetOwnerReferences(owners)
	if err := c.Patch(ctx, owned, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
		return object, fmt.Errorf("setting the owner of %s: %w", object.GetName(), err)
	}
	return owned, nil
}

// ownTemplate makes the Cluster an owner of the template, so that clusterctl move takes it along.
func (k Keeper) ownTemplate(ctx context.Context, state *observe.State) error {
	if state.Template == nil {
		return nil
	}
	cluster := state.Cluster
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster.Name, UID: cluster.UID}
	_, err := setOwner(ctx, k.Client, state.Template, owner, nil)
	return err
}

// control makes the control plane the controller of a Secret that Cluster API made. One of another type is its user's own.
func (k Keeper) control(ctx context.Context, state *observe.State, s *corev1.Secret) (*corev1.Secret, error) {
	owner, current := controllerRef(state.KCP), metav1.GetControllerOf(s)
	if s.Type != clusterv1.ClusterSecretType && (current == nil || current.Kind != owner.Kind) {
		return s, nil
	}
	otherController := func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) && ref.UID != owner.UID }
	return setOwner(ctx, k.Client, s, owner, otherController)
}

// CreateCertificates makes the certificate authorities that the owner has not supplied. Unlike the rest of upkeep it
// is not always safe, so it is called only when the planner says so.
func (k Keeper) CreateCertificates(ctx context.Context, state *observe.State) error {
	var missing secret.Certificates
	for _, certificate := range state.Certificates {
		if certificate.Secret == nil && !certificate.External {
			missing = append(missing, new(*certificate))
		}
	}
	if err := missing.Generate(); err != nil {
		return fmt.Errorf("generating the cluster's certificate authorities: %w", err)
	}
	return missing.SaveGenerated(ctx, k.Client, client.ObjectKeyFromObject(state.Cluster), controllerRef(state.KCP))
}

func (k Keeper) ownCertificates(ctx context.Context, state *observe.State) error {
	for _, certificate := range state.Certificates {
		if certificate.Secret != nil && state.Observation.Certificates.Wanted {
			if _, err := k.control(ctx, state, certificate.Secret); err != nil {
				return err
			}
		}
	}
	return nil
}
