package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/webhooks/preview"
)

// foresee sets a subject's outcome: the controller's answer to its edit, and what only the whole input shows.
func (p *planner) foresee(ctx context.Context, s *subject) error {
	outcome, state, err := p.observeEdit(ctx, s.edit)
	if err != nil {
		return err
	}
	s.outcome = &outcome
	if state == nil {
		return nil
	}
	seesGates := p.rights.hiddenGates(state.Observation.Fleet) == ""
	if !seesGates && !s.isEdited() && p.controller() == report.Keelson {
		s.takeReportedGates()
	}
	s.describeRotation(state)
	s.addLaterSteps()
	if s.unnamed != "" && state.Spec.Name != state.Admitted.Name {
		outcome.Unname(s.unnamed)
	}
	if outcome.Creates > 0 {
		p.warnOfMissingSecrets(ctx, s)
	}
	if len(outcome.Deletes) == 0 && !outcome.SettingsOnly {
		return nil
	}
	if p.controller() == report.Keelson && seesGates {
		s.warnOfGates(state)
	}
	if outcome.Held == nil && len(outcome.Deletes) > 0 && !annotations.IsPaused(state.Cluster, state.KCP) {
		s.budgets = slices.DeleteFunc(slices.Clone(state.Observation.Fleet.Policies), func(p policy.Policy) bool { return p.MaxConcurrent == 0 })
	}
	return nil
}

// isEdited reports whether the input, or Cluster API, changes the control plane or anything around it.
func (s *subject) isEdited() bool {
	return s.clusterChanges || s.classChanges || s.policyChanges || !equality.Semantic.DeepEqual(s.before.Spec, s.after.Spec) ||
		!maps.Equal(keelsonAnnotations(s.before), keelsonAnnotations(s.after))
}

func keelsonAnnotations(object client.Object) map[string]string {
	own := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(own, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") })
	return own
}

// takeReportedGates goes by the controller, which can read what this user cannot.
func (s *subject) takeReportedGates() {
	gates := record.StatusOf(s.before).Gates
	if len(gates) == 0 || (len(s.outcome.Deletes) == 0 && !s.outcome.SettingsOnly) || s.before.Status.ObservedGeneration != s.before.Generation {
		return
	}
	s.outcome.Gates, s.outcome.When = describeGates(s.before, gates), preview.When(plan.Forecast{Held: &gates[0]}, false)
	s.outcome.Held = &report.Hold{Reason: gates[0].Reason, Message: gates[0].Message}
}

// describeRotation names the fields of a new machine template, in place of the name that stands in for its own.
func (s *subject) describeRotation(state *observe.State) {
	if len(s.rotation) == 0 || state.Spec.InfrastructureRef != s.after.Spec.MachineTemplate.Spec.InfrastructureRef {
		return
	}
	s.unnamed = "Cluster API gives the new machine template a random name"
	s.outcome.Causes = withRotation(s.outcome.Causes, s.rotation)
}

func withRotation(causes, rotation []string) []string {
	i := slices.IndexFunc(causes, func(cause string) bool { return strings.HasPrefix(cause, report.TemplateCause) })
	if i < 0 || len(rotation) == 0 {
		return causes
	}
	var fields []string
	for _, field := range rotation {
		fields = append(fields, "machine template "+strings.TrimPrefix(field, "spec.template."))
	}
	return slices.Concat(causes[:i], fields, causes[i+1:])
}

func (s *subject) addLaterSteps() {
	if len(s.later) == 0 {
		return
	}
	o := s.outcome
	if o.Creates > 0 || len(o.Deletes) > 0 {
		o.Steps = []report.Step{{Version: s.after.Spec.Version, Deletes: len(o.Deletes), Creates: o.Creates, Causes: o.Causes}}
	}
	for _, step := range s.later {
		o.Steps, o.Creates = append(o.Steps, step), o.Creates+step.Creates
	}
	o.Notes = append(o.Notes, "Each step of the upgrade is a revision of its own, which must pass the gates again. Workers and hooks can delay the next.")
}

// warnOfGates points out an input that opens a gate, and one that shuts a gate too late.
func (s *subject) warnOfGates(state *observe.State) {
	o := s.outcome
	if held := conditions.Get(s.before, v1alpha1.RolloutHeldCondition); o.Held == nil && held != nil && held.Status == metav1.ConditionTrue {
		if s.isEdited() {
			o.Warnings = append(o.Warnings, fmt.Sprintf("it is held now (%s), and would not be with this input", held.Reason))
		}
		return
	}
	if o.Held == nil || len(revision.Changes(revision.Of(s.before), state.Spec)) == 0 {
		return
	}
	manual := o.Held.Reason == v1alpha1.ManualHoldReason
	if (manual && s.classChanges && len(observe.Holds(s.before, s.storedCluster)) == 0) || (!manual && s.policyChanges) {
		o.Warnings = append(o.Warnings, "if the change is stored before the hold or policy in this input, the rollout may start: apply that first, by itself")
	}
}

// warnOfMissingSecrets looks in the input and in the cluster. It says nothing of a Secret that this user may not read.
func (p *planner) warnOfMissingSecrets(ctx context.Context, s *subject) {
	for _, name := range secretsOf(&s.after.Spec.KubeadmConfigSpec) {
		id := objectID{secretKind, client.ObjectKey{Namespace: s.after.Namespace, Name: name}}
		// Some providers make a Secret for each machine template, under its name.
		followsTemplate := len(s.rotation) > 0 && strings.Contains(name, s.after.Spec.MachineTemplate.Spec.InfrastructureRef.Name)
		if _, inInput := p.positions[id]; inInput || followsTemplate {
			continue
		}
		secret := &metav1.PartialObjectMetadata{}
		secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(secretKind.Kind))
		if apierrors.IsNotFound(p.client.Get(ctx, id.key, secret)) {
			s.outcome.Warnings = append(s.outcome.Warnings, fmt.Sprintf("Secret %s is neither stored nor in the input, and no new Machine boots without it", name))
		}
	}
}
