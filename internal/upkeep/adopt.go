package upkeep

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
)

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
