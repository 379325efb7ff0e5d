package upkeep

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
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

// adopt takes over the control-plane Machines that have no controller: all of them, or none.
func (k Keeper) adopt(ctx context.Context, state *observe.State) error {
	unfit := func(machine *clusterv1.Machine) bool { return observe.Unadoptable(state.KCP, machine) != "" }
	if len(state.Orphans) == 0 || slices.ContainsFunc(state.Orphans, unfit) {
		return nil
	}
	// The garbage collector may have orphaned them on purpose, in a deletion that the cache has yet to show.
	live := &controlplanev1.KubeadmControlPlane{}
	err := k.Live.Get(ctx, client.ObjectKeyFromObject(state.KCP), live)
	if err != nil || live.UID != state.KCP.UID || !live.DeletionTimestamp.IsZero() {
		return err
	}
	var secrets corev1.SecretList
	if err := k.Live.List(ctx, &secrets, observe.InCluster(state.Cluster)...); err != nil {
		return fmt.Errorf("listing the Secrets to adopt: %w", err)
	}
	for _, machine := range state.Orphans {
		if err := k.adoptOne(ctx, machine, secrets.Items, controllerRef(live)); err != nil {
			return err
		}
	}
	return nil
}

func (k Keeper) adoptOne(ctx context.Context, machine *clusterv1.Machine, secrets []corev1.Secret, owner metav1.OwnerReference) error {
	config, key := &bootstrapv1.KubeadmConfig{}, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.Bootstrap.ConfigRef.Name}
	if err := k.Live.Get(ctx, key, config); err != nil {
		return fmt.Errorf("reading the KubeadmConfig of Machine %s to adopt it: %w", machine.Name, err)
	}
	// The first Machine's KubeadmConfig owns the cluster's CAs, which would otherwise be deleted with it.
	isConfig := func(ref metav1.OwnerReference) bool { return ref.UID == config.UID }
	for i, secret := range secrets {
		if secret.Name == config.Status.DataSecretName || !slices.ContainsFunc(secret.OwnerReferences, isConfig) {
			continue
		}
		owned, err := setOwner(ctx, k.Client, &secret, owner, isConfig)
		if err != nil {
			return err
		}
		secrets[i] = *owned // Another Machine's KubeadmConfig may own it too.
	}
	_, err := setOwner(ctx, k.Client, machine, owner, nil)
	return err
}
