// Package workergate keeps a MachineDeployment paused while its template is not the one that the planner has released.
//
// The controller writes only the release. Admission derives the pause from that, in every write, so a changed template is never
// stored unpaused. The pause is made to look like part of what Git or the topology applies. Without Keelson's webhook, their
// next apply therefore removes it, and a cluster that leaves Keelson is not left paused.
package workergate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/plan"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machinedeployments,verbs=get;list;watch;patch

// FieldOwner is the controller's. No other writer can change a release.
const FieldOwner = "keelson-workers"

const stoppedSuffix = ",stopped"

var (
	pausedField = gitops.Field{"spec", "paused"}
	markField   = gitops.Annotation(v1alpha1.PausedAnnotation)
)

// SameMachines reports whether Cluster API would take two templates for one.
func SameMachines(a, b *clusterv1.MachineSpec) bool {
	return digest(a, metav1.Time{}) == digest(b, metav1.Time{})
}

// Template returns a digest of all that makes a MachineDeployment replace its Machines.
func Template(d *clusterv1.MachineDeployment) string {
	return digest(&d.Spec.Template.Spec, d.Spec.Rollout.After)
}

func digest(m *clusterv1.MachineSpec, restartAfter metav1.Time) string {
	// Cluster API's defaulting, which adds the "v", may run after Keelson's webhook. API types always marshal.
	text, _ := json.Marshal([]any{strings.TrimPrefix(m.Version, "v"), m.Bootstrap, m.InfrastructureRef, m.FailureDomain, restartAfter})
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// ReleaseOf returns the zero value for a MachineDeployment that does not wait at the gates.
func ReleaseOf(d *clusterv1.MachineDeployment) (release plan.Release) {
	if metav1.HasLabel(d.ObjectMeta, v1alpha1.GatedLabel) {
		release.Template, release.Stopped = strings.CutSuffix(d.Annotations[v1alpha1.ReleasedTemplateAnnotation], stoppedSuffix)
	}
	return release
}

func setRelease(d *clusterv1.MachineDeployment, release plan.Release) {
	if release == (plan.Release{}) {
		delete(d.Labels, v1alpha1.GatedLabel)
		delete(d.Annotations, v1alpha1.ReleasedTemplateAnnotation)
		return
	}
	text := release.Template
	if release.Stopped {
		text += stoppedSuffix
	}
	metav1.SetMetaDataLabel(&d.ObjectMeta, v1alpha1.GatedLabel, "true")
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, v1alpha1.ReleasedTemplateAnnotation, text)
}

// Release stores a release, provided that the MachineDeployment has not changed since it was read.
func Release(ctx context.Context, writer client.Writer, d *clusterv1.MachineDeployment, release plan.Release) error {
	return write(ctx, writer, d, func(d *clusterv1.MachineDeployment) { setRelease(d, release) })
}

// Scale sets the replicas, on the same condition.
func Scale(ctx context.Context, writer client.Writer, d *clusterv1.MachineDeployment, replicas int) error {
	return write(ctx, writer, d, func(d *clusterv1.MachineDeployment) { d.Spec.Replicas = new(int32(replicas)) })
}

func write(ctx context.Context, writer client.Writer, d *clusterv1.MachineDeployment, change func(*clusterv1.MachineDeployment)) error {
	changed := d.DeepCopy()
	change(changed)
	patch := client.MergeFromWithOptions(d, client.MergeFromWithOptimisticLock{})
	if err := writer.Patch(ctx, changed, patch, client.FieldOwner(FieldOwner)); err != nil {
		return fmt.Errorf("writing to MachineDeployment %s: %w", d.Name, err)
	}
	return nil
}

// PausedByKeelson reports whether a MachineDeployment has Keelson's mark of a pause.
func PausedByKeelson(d *clusterv1.MachineDeployment) bool {
	return metav1.HasAnnotation(d.ObjectMeta, v1alpha1.PausedAnnotation)
}

// PausedByOwner reports whether someone else wants a MachineDeployment paused, perhaps as well as Keelson.
// Without its managedFields, only a pause that Keelson has not marked shows.
func PausedByOwner(d *clusterv1.MachineDeployment) bool {
	marking := gitops.Managers(d, markField)
	isOther := func(manager string) bool { return !slices.Contains(marking, manager) }
	return ptr.Deref(d.Spec.Paused, false) && (!PausedByKeelson(d) || slices.ContainsFunc(gitops.Managers(d, pausedField), isOther))
}

// Admit edits a write, so that the MachineDeployment is paused if and only if its owner or its release says so.
// It reports whether the release does.
func Admit(stored, d *clusterv1.MachineDeployment, fieldManager string) (waits bool, _ error) {
	if fieldManager != FieldOwner {
		// A write that replaces the whole object knows nothing of Keelson's label.
		setRelease(d, ReleaseOf(stored))
	}
	// Cluster API blanks the revision while no MachineSet has the template, and then fails to parse it before it removes a new
	// Node's taint. A worker that joined during the wait would run no Pod. An absent revision parses, and is not written again.
	if d.Annotations[clusterv1.RevisionAnnotation] == "" {
		delete(d.Annotations, clusterv1.RevisionAnnotation)
	}
	release := ReleaseOf(d)
	waits = release != plan.Release{} && release != plan.Release{Template: Template(d)}
	// A mark that a person removes takes the pause with it, or that would pass for theirs.
	asksForPause := func(manager string) bool {
		return manager == fieldManager || !slices.Contains(gitops.Managers(stored, markField), manager)
	}
	if PausedByKeelson(stored) && !slices.ContainsFunc(gitops.Managers(d, pausedField), asksForPause) {
		d.Spec.Paused = nil
	}
	switch {
	case PausedByOwner(d):
		delete(d.Annotations, v1alpha1.PausedAnnotation)
	case waits:
		d.Spec.Paused = new(true)
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, v1alpha1.PausedAnnotation, "true")
	case PausedByKeelson(d):
		d.Spec.Paused = nil
		delete(d.Annotations, v1alpha1.PausedAnnotation)
	}
	return waits, giveToApplier(d, PausedByKeelson(stored))
}

// giveToApplier has whoever applies the template own Keelson's pause and its mark, for as long as those are there.
// Anyone else who owns the field had set it to false, and would now pass for an owner who has paused it.
func giveToApplier(d *clusterv1.MachineDeployment, wasPaused bool) error {
	if !wasPaused && !PausedByKeelson(d) {
		return nil
	}
	appliers := gitops.Managers(d, gitops.Field{"spec", "template", "spec", "infrastructureRef"})
	applier := slices.IndexFunc(d.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" && slices.Contains(appliers, entry.Manager)
	})
	mark, pause := fieldpath.MakePathOrDie("metadata", "annotations", v1alpha1.PausedAnnotation), fieldpath.MakePathOrDie("spec", "paused")
	for i, entry := range d.ManagedFields {
		owned := &fieldpath.Set{}
		if err := owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return err
		}
		switch both := fieldpath.NewSet(mark, pause); {
		case PausedByKeelson(d) && i == applier:
			owned = owned.Union(both)
		case owned.Has(mark) || (PausedByKeelson(d) && owned.Has(pause)):
			owned = owned.Difference(both)
		default:
			continue
		}
		text, err := owned.ToJSON()
		if err != nil {
			return err
		}
		d.ManagedFields[i].FieldsV1 = metav1.NewFieldsV1(string(text))
	}
	return nil
}
