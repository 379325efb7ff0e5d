// Package workerskip lends a MachineSet a skip of Cluster API's preflight checks, and takes it back.
//
// The lent checks go at the end of Cluster API's annotation, and an annotation of Keelson's repeats them. So the owner's
// own value can always be told apart, and is restored to the letter.
package workerskip

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/plan"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinesets,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=bootstrap.cluster.x-k8s.io,resources=*,verbs=get

const (
	skipKey = clusterv1.MachineSetSkipPreflightChecksAnnotation
	loanKey = v1alpha1.LentSkipAnnotation

	// checks are those that fail only because spec.version is not the running version. KubernetesVersionSkew still runs.
	checks = string(clusterv1.MachineSetPreflightCheckControlPlaneIsStable + "," + clusterv1.MachineSetPreflightCheckKubeadmVersionSkew + "," +
		clusterv1.MachineSetPreflightCheckControlPlaneVersionSkew)

	fieldOwner = client.FieldOwner("keelson-worker-skip")
)

// Own returns the owner's part of the skip annotation, and whether Keelson's part is there too.
func Own(set metav1.Object) (own string, state plan.SkipState) {
	value := set.GetAnnotations()[skipKey]
	lent, onRecord := set.GetAnnotations()[loanKey]
	if !onRecord {
		return value, plan.NoSkip
	}
	if own, found := strings.CutSuffix(","+value, ","+lent); found {
		return strings.TrimPrefix(own, ","), plan.SkipLent
	}
	return value, plan.SkipOverwritten
}

// Reinstate edits a MachineSet whose loan is on record, so that the lent checks follow the owner's.
func Reinstate(set metav1.Object) {
	own, _ := Own(set)
	annotations := set.GetAnnotations()
	annotations[skipKey] = annotations[loanKey]
	if own != "" {
		annotations[skipKey] = own + "," + annotations[loanKey]
	}
	set.SetAnnotations(annotations)
}

// Remove edits a MachineSet so that it has only the owner's value.
func Remove(set metav1.Object) {
	own, _ := Own(set)
	annotations := set.GetAnnotations()
	delete(annotations, loanKey)
	delete(annotations, skipKey)
	if own != "" {
		annotations[skipKey] = own
	}
	set.SetAnnotations(annotations)
}

// Lend gives a MachineSet the skip, provided that it has not changed since it was read. Live must not be a cache.
func Lend(ctx context.Context, live client.Client, set *clusterv1.MachineSet) error {
	changed, lent := set.DeepCopy(), checks
	Remove(changed)
	// Cluster API falls back on the bootstrap template's annotation only while the MachineSet has none.
	if ref := set.Spec.Template.Spec.Bootstrap.ConfigRef; changed.Annotations[skipKey] == "" && ref.IsDefined() {
		apiVersion, err := upstream.APIVersion(ctx, live, ref.GroupKind())
		template := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: ref.Kind}}
		if err == nil {
			err = live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: ref.Name}, template)
		}
		// A MachineSet with no template makes no Machine in any case.
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading the bootstrap template of MachineSet %s: %w", set.Name, err)
		}
		if inherited := template.Annotations[skipKey]; inherited != "" {
			lent = inherited + "," + lent
		}
	}
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, loanKey, lent)
	Reinstate(changed)
	return write(ctx, live, set, changed)
}

// TakeBack removes the skip, provided that the MachineSet has not changed since it was read.
func TakeBack(ctx context.Context, live client.Client, set *clusterv1.MachineSet) error {
	changed := set.DeepCopy()
	Remove(changed)
	if err := write(ctx, live, set, changed); err != nil {
		return err
	}
	// Restoring the owner's value has made Keelson a manager of it, which would keep it there after the owner's next apply drops it.
	i := slices.IndexFunc(changed.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == string(fieldOwner) })
	if i < 0 {
		return nil
	}
	entry := fmt.Sprintf("/metadata/managedFields/%d", i)
	patch := fmt.Appendf(nil, `[{"op":"test","path":"%s/manager","value":%q},{"op":"remove","path":"%[1]s"}]`, entry, fieldOwner)
	if err := live.Patch(ctx, changed, client.RawPatch(types.JSONPatchType, patch), fieldOwner); err != nil {
		return fmt.Errorf("giving up the skip annotation of MachineSet %s: %w", set.Name, err)
	}
	return nil
}

func write(ctx context.Context, live client.Client, before, after *clusterv1.MachineSet) error {
	if err := live.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), fieldOwner); err != nil {
		return fmt.Errorf("changing the skipped preflight checks of MachineSet %s: %w", before.Name, err)
	}
	return nil
}
