package keptsecret

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/revision"
)

const fieldOwner = client.FieldOwner("keelson")

// Keeper writes one control plane's copies, and puts their originals back.
type Keeper struct {
	// Live must not be a cache.
	Live    client.Client
	KCP     *controlplanev1.KubeadmControlPlane
	Cluster string
	Set     Set
	// KnowsAllUses is true if the Set was told of every Reference. Until then no copy is deleted, and none loses a key for being unused.
	KnowsAllUses bool
}

// names returns those of the originals that were read, sorted.
func (s Set) names() []string { return slices.Sorted(maps.Keys(s.originals)) }

func (k Keeper) metadata(name, role string) metav1.ObjectMeta {
	owner := metav1.NewControllerRef(k.KCP, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	if role == restoredRole {
		// Whatever made the original must be free to take the Secret over.
		owner.Controller, owner.BlockOwnerDeletion = nil, nil
	}
	labels := map[string]string{
		clusterv1.ClusterNameLabel: k.Cluster, clusterv1.MachineControlPlaneNameLabel: format.MustFormatValue(k.KCP.Name), roleLabel: role,
	}
	return metav1.ObjectMeta{Namespace: k.KCP.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{*owner}, Labels: labels}
}

// Keep brings the copies in line with the originals that were read, and deletes those that nothing refers to. It writes only what differs.
// A copy whose original is gone stays as it is, even if an earlier release made it of the whole Secret.
func (k Keeper) Keep(ctx context.Context, machines []revision.Machine) (err error) {
	for _, name := range k.Set.names() {
		original := k.Set.originals[name]
		// The cluster's own certificates and kubeconfig have rules of their own about when they may be made again.
		if cluster, _, parseErr := secret.ParseSecretName(name); original == nil || (parseErr == nil && cluster == k.Cluster) {
			continue
		}
		err = errors.Join(err, k.copy(ctx, original, machines))
		if slices.Contains(k.Set.restored, name) && isTakenOver(original) {
			err = errors.Join(err, k.disown(ctx, original))
		}
	}
	unused := maps.Clone(k.Set.copies)
	for r := range k.Set.inUse {
		delete(unused, r.Secret)
	}
	for _, kept := range unused {
		if k.KnowsAllUses {
			err = errors.Join(err, k.delete(ctx, kept))
		}
	}
	return err
}

func (k Keeper) copy(ctx context.Context, original *corev1.Secret, machines []revision.Machine) (err error) {
	booted, _ := json.Marshal(k.Set.behind(original.Name, machines)) // It holds only texts.
	name := revision.OwnedName(k.KCP.Name, "-kept-"+digest([]byte(original.Name)))
	wanted := &corev1.Secret{ObjectMeta: k.metadata(name, copyRole), Type: Type, Data: maps.Clone(original.Data)}
	if k.KnowsAllUses {
		maps.DeleteFunc(wanted.Data, func(key string, _ []byte) bool { return !k.Set.inUse.Has(Reference{Secret: original.Name, Key: key}) })
	}
	wanted.Annotations = map[string]string{nameAnnotation: original.Name, typeAnnotation: string(original.Type)}
	wanted.Annotations[bootedAnnotation] = string(booted)

	if stored := k.Set.copies[original.Name]; stored == nil {
		err = k.Live.Create(ctx, wanted, fieldOwner)
	} else {
		updated := stored.DeepCopy()
		updated.Data, updated.OwnerReferences = wanted.Data, wanted.OwnerReferences
		maps.Copy(updated.Annotations, wanted.Annotations)
		if !equality.Semantic.DeepEqual(stored, updated) {
			err = k.Live.Update(ctx, updated, fieldOwner)
		}
	}
	if err != nil {
		return fmt.Errorf("keeping a copy of Secret %s: %w", original.Name, err)
	}
	return nil
}

// NoteDelivered records that an update in place has given a Machine some keys. Unless it is known that they had the content
// which they have now, they go on record as stale.
func (k Keeper) NoteDelivered(ctx context.Context, machine string, delivered []Reference, current bool) error {
	for _, name := range k.Set.names() {
		stored := k.Set.copies[name]
		if stored == nil {
			continue
		}
		booted := bootedWith{}
		_ = json.Unmarshal([]byte(stored.Annotations[bootedAnnotation]), &booted) // With no record, every Machine got what the copy has.
		got := map[string]string{}
		maps.Copy(got, booted[machine])
		for _, r := range slices.DeleteFunc(slices.Clone(delivered), func(r Reference) bool { return r.Secret != name }) {
			if got[r.Key] = unknownContent; current {
				got[r.Key] = digest(k.Set.Content(r))
			}
		}
		if maps.Equal(got, booted[machine]) {
			continue
		}
		booted[machine] = got
		text, _ := json.Marshal(booted) // It holds only texts.
		updated := stored.DeepCopy()
		updated.Annotations[bootedAnnotation] = string(text)
		if err := k.Live.Update(ctx, updated, fieldOwner); err != nil {
			return fmt.Errorf("noting which content of Secret %s a Machine has: %w", name, err)
		}
	}
	return nil
}

// Restore creates a Secret that is OnlyKept again. It overwrites nothing.
func (k Keeper) Restore(ctx context.Context, name string) error {
	kept := k.Set.copies[name]
	originalType := corev1.SecretType(kept.Annotations[typeAnnotation])
	restored := &corev1.Secret{ObjectMeta: k.metadata(name, restoredRole), Type: originalType, Data: kept.Data}
	err := k.Live.Create(ctx, restored, fieldOwner)
	if apierrors.IsInvalid(err) {
		// A type such as kubernetes.io/tls insists on keys that may not be in use, and so not in the copy.
		restored.Type = corev1.SecretTypeOpaque
		err = k.Live.Create(ctx, restored, fieldOwner)
	}
	if client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("putting back Secret %s: %w", name, err)
	}
	return nil
}

// RemoveRestored deletes the Secrets that were put back, so that their owner's deletion stands. One that anyone else has written to stays.
func (k Keeper) RemoveRestored(ctx context.Context) (err error) {
	for _, name := range k.Set.restored {
		restored := &corev1.Secret{}
		switch getErr := k.Live.Get(ctx, client.ObjectKey{Namespace: k.KCP.Namespace, Name: name}, restored); {
		case getErr != nil:
			err = errors.Join(err, client.IgnoreNotFound(getErr))
		case restored.Labels[roleLabel] != restoredRole:
		case isTakenOver(restored):
			err = errors.Join(err, k.disown(ctx, restored))
		default:
			err = errors.Join(err, k.delete(ctx, restored))
		}
	}
	return err
}

func isTakenOver(restored *corev1.Secret) bool {
	return slices.ContainsFunc(restored.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager != string(fieldOwner) })
}

// disown keeps a Secret that is its owner's again from being deleted with the control plane.
func (k Keeper) disown(ctx context.Context, restored *corev1.Secret) error {
	if restored.Labels[roleLabel] != restoredRole {
		return nil
	}
	freed := restored.DeepCopy()
	freed.OwnerReferences = slices.DeleteFunc(freed.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == k.KCP.UID })
	delete(freed.Labels, roleLabel)
	delete(freed.Labels, clusterv1.MachineControlPlaneNameLabel)
	if err := k.Live.Patch(ctx, freed, client.MergeFromWithOptions(restored, client.MergeFromWithOptimisticLock{}), fieldOwner); err != nil {
		return fmt.Errorf("handing back Secret %s: %w", restored.Name, err)
	}
	return nil
}

func (k Keeper) delete(ctx context.Context, object *corev1.Secret) error {
	if err := k.Live.Delete(ctx, object, client.Preconditions{ResourceVersion: &object.ResourceVersion}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Secret %s: %w", object.Name, err)
	}
	return nil
}
