package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ControlPlaneStatus writes a control plane's status, and gives changed its new resourceVersion.
// A lost race is no error: the write that won it wakes the loop again.
func ControlPlaneStatus(ctx context.Context, c client.Client, stored, changed *controlplanev1.KubeadmControlPlane) error {
	before, after := &controlplanev1.KubeadmControlPlane{Status: stored.Status}, &controlplanev1.KubeadmControlPlane{Status: changed.Status}
	return patchStatusAt(ctx, c, changed, stored.ResourceVersion, before, after)
}

// MachineConditions does the same for a Machine's conditions. Cluster API rewrites a changing Machine's status
// many times a second, so where it can, this write insists only on the conditions that it touches.
func MachineConditions(ctx context.Context, c client.Client, stored, changed *clusterv1.Machine) error {
	operations, ok := conditionOperations(stored, changed)
	if !ok {
		before, after := &clusterv1.Machine{Status: stored.Status}, &clusterv1.Machine{Status: changed.Status}
		return patchStatusAt(ctx, c, changed, stored.ResourceVersion, before, after)
	}
	patch, _ := json.Marshal(operations) // API types always marshal.
	if err := patchStatus(ctx, c, changed, client.RawPatch(types.JSONPatchType, patch)); !failedItsTests(err) {
		return err
	}
	return nil
}

// RebasedMachineConditions is MachineConditions for a reading that c may have overtaken. It makes the same changes to the
// newer Machine, so that the write is not refused, unless someone else has changed the same conditions.
func RebasedMachineConditions(ctx context.Context, c client.Client, stored, changed *clusterv1.Machine) error {
	latest := &clusterv1.Machine{}
	if c.Get(ctx, client.ObjectKeyFromObject(stored), latest) != nil || !IsNewer(latest, stored) {
		return MachineConditions(ctx, c, stored, changed)
	}
	current, currentErr := conditions.NewPatch(stored, changed)
	deprecated, deprecatedErr := v1beta1conditions.NewPatch(stored, changed)
	if err := errors.Join(currentErr, deprecatedErr); err != nil {
		return fmt.Errorf("comparing the conditions of %s: %w", stored.Name, err)
	}
	rebased := latest.DeepCopy()
	if clashes := latest.UID != stored.UID || current.Apply(rebased) != nil || deprecated.Apply(rebased) != nil; clashes {
		return nil
	}
	err := MachineConditions(ctx, c, latest, rebased)
	if rebased.ResourceVersion != latest.ResourceVersion {
		changed.ResourceVersion = rebased.ResourceVersion
	}
	return err
}

// IsNewer reports whether one version of an object was stored after another.
func IsNewer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

// patchStatusAt writes the difference between two statuses, provided that the object is still at a resourceVersion.
func patchStatusAt(ctx context.Context, c client.Client, object client.Object, version string, before, after client.Object) error {
	before.SetResourceVersion(version)
	patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(after)
	if err != nil {
		return fmt.Errorf("encoding the status of %s: %w", object.GetName(), err)
	}
	return patchStatus(ctx, c, object, client.RawPatch(types.MergePatchType, patch))
}

func patchStatus(ctx context.Context, c client.Client, object client.Object, patch client.Patch) error {
	kind, err := c.GroupVersionKindFor(object)
	if err != nil {
		return fmt.Errorf("finding the kind of %s: %w", object.GetName(), err)
	}
	// The answer is then only metadata, which is far cheaper to decode.
	result := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()}}
	result.SetGroupVersionKind(kind)
	switch err := c.Status().Patch(ctx, result, patch); {
	case err == nil:
		object.SetResourceVersion(result.ResourceVersion)
	case !apierrors.IsConflict(err) && !apierrors.IsNotFound(err):
		return fmt.Errorf("writing the status of %s: %w", object.GetName(), err)
	}
	return nil
}

// failedItsTests tells a JSON patch that did not apply from a refusal of its result, which names fields or a webhook.
func failedItsTests(err error) bool {
	status, invalid := asInvalid(err)
	return invalid && (status.Details == nil || len(status.Details.Causes) == 0) && !strings.HasPrefix(status.Message, "admission webhook")
}

// conditionOperations returns a JSON patch that changes only the conditions that differ, if there is a safe one.
func conditionOperations(stored, changed *clusterv1.Machine) ([]jsonpatch.Operation, bool) {
	current, currentOK := listOperations("/status/conditions", stored.GetConditions(), changed.GetConditions(),
		func(c metav1.Condition) (string, string) { return c.Type, string(c.Status) })
	deprecated, deprecatedOK := listOperations("/status/deprecated/v1beta1/conditions",
		stored.GetV1Beta1Conditions(), changed.GetV1Beta1Conditions(),
		func(c clusterv1.Condition) (string, string) { return string(c.Type), string(c.Status) })
	sameMachine := []jsonpatch.Operation{jsonpatch.NewOperation("test", "/metadata/uid", stored.UID)}
	return slices.Concat(sameMachine, current, deprecated), currentOK && deprecatedOK
}

// listOperations replaces a condition only if its place still holds that type with that status. It inserts one only before
// the same neighbour or at the same end, so that a repeat cannot add it twice. It declines to start a list, remove or reorder.
func listOperations[Condition any](path string, stored, changed []Condition,
	read func(Condition) (kind, status string)) (operations []jsonpatch.Operation, ok bool) {
	if len(stored) == 0 {
		return nil, len(changed) == 0
	}
	op := jsonpatch.NewOperation
	for i, condition := range changed {
		place := fmt.Sprint(path, "/", i)
		if len(stored) == 0 {
			// A JSON patch cannot test a list's length, but it can test where a marker has landed.
			const marker = "end"
			operations = append(operations, op("add", path+"/-", marker), op("test", place, marker), op("replace", place, condition))
			continue
		}
		kind, _ := read(condition)
		storedKind, storedStatus := read(stored[0])
		switch inPlace := op("test", place+"/type", storedKind); {
		case kind != storedKind:
			operations = append(operations, inPlace, op("add", place, condition))
			continue
		case !equality.Semantic.DeepEqual(stored[0], condition):
			operations = append(operations, inPlace, op("test", place+"/status", storedStatus), op("replace", place, condition))
		}
		stored = stored[1:]
	}
	return operations, len(stored) == 0
}
