package topology

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/storage/names"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/reconcilers/topology/cluster/structuredmerge"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/localapply"
)

// storeTemplate starts a Step with the machine template that core would leave. Core never edits the spec of one: it
// makes another, which replaces every Machine.
func (v *evaluation) storeTemplate(ctx context.Context, current, desired *unstructured.Unstructured) (Step, error) {
	const what = "its machine template would be refused"
	intent := intentOf(desired)
	merged, err := v.merge(what, current, intent)
	if err != nil {
		return Step{}, err
	}
	changed := changedFields("spec", current.Object["spec"], merged.Object["spec"])
	if len(changed) == 0 {
		return Step{Template: current}, nil
	}

	name := names.SimpleNameGenerator.GenerateName(v.cluster.Name + "-")
	intent.SetName(name)
	created, err := v.dryRun(ctx, what, intent)
	if err != nil {
		return Step{}, err
	}
	if created == nil {
		merged.SetName(name)
		return Step{Template: merged, Rotation: changed, Estimated: true}, nil
	}
	// A field that the provider defaults back to what it was is no change.
	stillChanged := changedFields("spec", current.Object["spec"], created.Object["spec"])
	changed = slices.DeleteFunc(changed, func(field string) bool { return !slices.Contains(stillChanged, field) })
	if len(changed) == 0 {
		return Step{Template: current}, nil
	}
	return Step{Template: created, Rotation: changed}, nil
}

// storeControlPlane completes a Step with the control plane that core's apply would leave.
func (v *evaluation) storeControlPlane(ctx context.Context, step Step, current, desired *unstructured.Unstructured,
	stored bool) (_ Step, err error) {
	what := "its control plane would be refused"
	intent := intentOf(desired)
	if step.ControlPlane, err = v.merge(what, current, intent); err != nil {
		return step, err
	}
	step.Changed = !equality.Semantic.DeepEqual(current.Object["spec"], step.ControlPlane.Object["spec"]) ||
		!maps.Equal(current.GetAnnotations(), step.ControlPlane.GetAnnotations())
	if !step.Changed {
		return step, nil
	}
	v.lendOverrides(intent, step.ControlPlane.GetAnnotations())
	if !stored {
		step.Estimated = true
		return step, v.tryAsNew(ctx, fmt.Sprintf("at %s %s", versionOf(intent), what), intent)
	}
	answer, err := v.dryRun(ctx, what, intent)
	if answer == nil {
		step.Estimated = true
		return step, err
	}
	step.ControlPlane = answer
	return step, nil
}

// create returns the one Step of a Cluster that has no control plane yet.
func (v *evaluation) create(ctx context.Context) (Step, error) {
	desired, err := v.desire(ctx, nil)
	if err != nil {
		return Step{}, err
	}
	intent := intentOf(desired.ControlPlane)
	v.lendOverrides(intent, intent.GetAnnotations())
	step := Step{ControlPlane: desired.ControlPlane, Template: desired.Template, Changed: true, Estimated: true}
	return step, v.tryAsNew(ctx, "its control plane would be refused", intent)
}

// tryAsNew has admission judge a spec by itself, as that of a cluster with no Machines. As an edit, a later step of an
// upgrade would be refused for skipping the steps before it.
func (v *evaluation) tryAsNew(ctx context.Context, what string, intent *unstructured.Unstructured) error {
	name := names.SimpleNameGenerator.GenerateName(v.cluster.Name + "-")
	labels := intent.GetLabels()
	labels[clusterv1.ClusterNameLabel] = name
	intent.SetLabels(labels)
	intent.SetName(name)
	intent.SetOwnerReferences(nil)
	_, err := v.dryRun(ctx, what, intent)
	return err
}

// overridePrefix starts the annotations that lift one of admission's rules.
var overridePrefix = v1alpha1.GroupVersion.Group + "/allow-"

// lendOverrides adds the Cluster's overrides to the control plane's own. Admission heeds both, but in a dry run it
// reads the stored Cluster, which may not have them yet.
func (v *evaluation) lendOverrides(intent *unstructured.Unstructured, own map[string]string) {
	lent := metav1.ObjectMeta{Annotations: intent.GetAnnotations()}
	for key, value := range v.cluster.Annotations {
		if !strings.HasPrefix(key, overridePrefix) {
			continue
		}
		if isList := key != v1alpha1.AllowVersionAnnotation; isList && own[key] != "" {
			value += "," + own[key]
		}
		metav1.SetMetaDataAnnotation(&lent, key, value)
	}
	intent.SetAnnotations(lent.Annotations)
}

// intentOf returns the part of a desired object that core applies.
func intentOf(desired *unstructured.Unstructured) *unstructured.Unstructured {
	intent := &unstructured.Unstructured{Object: map[string]any{"spec": desired.DeepCopy().Object["spec"]}}
	intent.SetGroupVersionKind(desired.GroupVersionKind())
	intent.SetNamespace(desired.GetNamespace())
	intent.SetName(desired.GetName())
	intent.SetLabels(desired.GetLabels())
	intent.SetAnnotations(desired.GetAnnotations())
	intent.SetOwnerReferences(desired.GetOwnerReferences())
	return intent
}

func (v *evaluation) merge(what string, current, intent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	merged, err := v.Merger.Apply(current, intent, structuredmerge.TopologyManagerName)
	if _, misfit := errors.AsType[*localapply.MisfitError](err); misfit {
		return nil, v.refused(what, err, current, intent)
	}
	return merged, err
}

// dryRun sends an apply as core would, and returns what would be stored. That is nil, with no error, if this user may
// not ask or the namespace does not exist yet.
func (v *evaluation) dryRun(ctx context.Context, what string, intent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	answer := intent.DeepCopy()
	err := v.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(answer), client.DryRunAll,
		client.FieldOwner(structuredmerge.TopologyManagerName), client.ForceOwnership)
	_, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case err == nil:
		return answer, nil
	case LacksRight(err), apierrors.IsNotFound(err):
		return nil, nil
	case !answered:
		return nil, fmt.Errorf("trying the %s of Cluster %s: %w", intent.GetKind(), v.cluster.Name, err)
	}
	// Without the name, the clusters of a fleet all give the same message.
	return nil, v.refused(what, errors.New(strings.ReplaceAll(err.Error(), fmt.Sprintf(" %q", intent.GetName()), "")), intent)
}

// changedFields returns the paths at which two decoded JSON values differ. A list counts as one field.
func changedFields(path string, before, after any) []string {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	was, _ := before.(map[string]any)
	is, _ := after.(map[string]any)
	keys := sets.List(sets.KeySet(was).Union(sets.KeySet(is)))
	if len(keys) == 0 {
		return []string{path}
	}
	var fields []string
	for _, key := range keys {
		fields = append(fields, changedFields(path+"."+key, was[key], is[key])...)
	}
	return fields
}
