package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/convert"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/redact"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/webhooks/preview"
)

// foresee sets a subject's outcome: the controller's answer to its edit, and what only the whole input shows.
func (p *planner) foresee(ctx context.Context, s *subject) error {
	outcome, state, err := p.ForecastEdit(ctx, s.Edit)
	if err != nil {
		return err
	}
	s.outcome = &outcome
	if state == nil {
		return nil
	}
	s.completeWorkers(state, p.Controller)
	seesGates := p.Rights.HiddenGates(state.Observation.Fleet) == ""
	if !seesGates && !s.isEdited() && p.Controller == report.Keelson {
		s.takeReportedGates()
	}
	s.describeRotation(state)
	s.addLaterSteps()
	if s.unnamed != "" && state.Spec.Name != state.Admitted.Name {
		outcome.Unname(s.unnamed)
	}
	if outcome.Creates > 0 || outcome.Rolls() {
		p.warnOfMissingSecrets(ctx, s)
	}
	if !s.passesGates() {
		return nil
	}
	if p.Controller == report.Keelson && seesGates {
		s.warnOfGates(state)
	}
	if outcome.Held == nil && outcome.Rolls() && !annotations.IsPaused(state.Cluster, state.KCP) {
		s.budgets = slices.DeleteFunc(slices.Clone(state.Observation.Fleet.Policies), func(p policy.Policy) bool { return p.MaxConcurrent == 0 })
	}
	return nil
}

// passesGates reports whether the outcome is one that a gate could keep waiting.
func (s *subject) passesGates() bool { return s.outcome.Rolls() || s.outcome.SettingsOnly }

// isEdited reports whether the input, or Cluster API, changes the control plane or anything around it.
func (s *subject) isEdited() bool {
	return s.clusterChanges || s.classChanges || s.policyChanges || !equality.Semantic.DeepEqual(s.Before.Spec, s.After.Spec) ||
		!maps.Equal(keelsonAnnotations(s.Before), keelsonAnnotations(s.After))
}

func keelsonAnnotations(object client.Object) map[string]string {
	own := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(own, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") })
	return own
}

// takeReportedGates goes by the controller, which can read what this user cannot.
func (s *subject) takeReportedGates() {
	gates := record.StatusOf(s.Before).Gates
	if len(gates) == 0 || !s.passesGates() || s.Before.Status.ObservedGeneration != s.Before.Generation {
		return
	}
	s.outcome.Gates = plugin.DescribeGates(s.Before, gates)
	s.outcome.When = preview.When(plan.Forecast{Held: &gates[0]}, false)
	s.outcome.Held = &report.Gate{Reason: gates[0].Reason, Message: gates[0].Message}
}

// describeRotation names the fields of a new machine template, in place of the name that stands in for its own.
func (s *subject) describeRotation(state *observe.State) {
	if len(s.rotation) == 0 || state.Spec.InfrastructureRef != s.After.Spec.MachineTemplate.Spec.InfrastructureRef {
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
		o.Steps = []report.Step{{Version: s.After.Spec.Version, Deletes: len(o.Deletes), Creates: o.Creates, Causes: o.Causes}}
	}
	o.Steps = append(o.Steps, s.later...)
	for _, step := range s.later {
		o.Creates += step.Creates
	}
	o.Notes = append(o.Notes,
		"Each step of the upgrade is a revision of its own, which must pass the gates again. Workers and hooks can delay the next.")
}

// warnOfGates points out an input that opens a gate, and one that shuts a gate too late.
func (s *subject) warnOfGates(state *observe.State) {
	o := s.outcome
	if reported := record.StatusOf(s.Before).HeldBy(); o.Held == nil && reported != "" && s.isEdited() {
		o.Warnings = append(o.Warnings, fmt.Sprintf("it is held now (%s), and would not be with this input", reported))
	}
	if o.Held == nil || len(revision.Changes(revision.Of(s.Before), state.Spec)) == 0 {
		return
	}
	manual := o.Held.Reason == v1alpha1.ManualHoldReason
	if (manual && s.classChanges && len(observe.Holds(s.Before, s.storedCluster)) == 0) || (!manual && s.policyChanges) {
		o.Warnings = append(o.Warnings,
			"if the change is stored before the hold or policy in this input, the rollout may start: apply that first, by itself")
	}
}

// warnOfMissingSecrets looks in the input and in the cluster. It says nothing of a Secret that this user may not read.
func (p *planner) warnOfMissingSecrets(ctx context.Context, s *subject) {
	for _, id := range secretsOf(s.After) {
		name := id.key.Name
		// Some providers make a Secret for each machine template, under its name.
		followsTemplate := len(s.rotation) > 0 && strings.Contains(name, s.After.Spec.MachineTemplate.Spec.InfrastructureRef.Name)
		if _, inInput := p.positions[id]; inInput || followsTemplate {
			// Admission has seen only what is stored.
			missesIt := func(warning string) bool { return strings.Contains(warning, fmt.Sprintf("Secret %q does not", name)) }
			s.outcome.Warnings = slices.DeleteFunc(s.outcome.Warnings, missesIt)
			continue
		}
		secret := &metav1.PartialObjectMetadata{}
		secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(secretKind.Kind))
		if apierrors.IsNotFound(p.Client.Get(ctx, id.key, secret)) {
			s.outcome.Warnings = append(s.outcome.Warnings, fmt.Sprintf("Secret %s is neither stored nor in the input, "+
				"and no new Machine boots without it", name))
		}
	}
}

// applyTopology changes a subject's edit to what Cluster API would make of its Cluster. It reports whether there is
// still an edit to plan.
func (p *planner) applyTopology(ctx context.Context, s *subject) (bool, error) {
	putBack, err := p.putVersionBack(ctx, s)
	if err != nil {
		return false, err
	}
	if found, err := p.applyClass(ctx, s, putBack); !found || err != nil || !s.evaluated {
		return found, err
	}
	return p.applyClassToWorkers(ctx, s)
}

// applyClass is the control plane's part of applyTopology.
func (p *planner) applyClass(ctx context.Context, s *subject, putBack string) (bool, error) {
	var warnings []string
	evaluator := topology.Evaluator{Client: p.Client, Merger: p.applier.merger, Guard: &p.guard, PutBack: putBack}
	steps, err := evaluator.Steps(plugin.CollectWarnings(ctx, &warnings), s.Cluster)
	cannotTell, isBlind := errors.AsType[*topology.CannotTellError](err)
	missing, isMissing := errors.AsType[*topology.MissingError](err)
	refused, isRefused := errors.AsType[*topology.RefusedError](err)
	isNew := s.After == nil

	var failure string
	switch {
	case errors.Is(err, topology.ErrOtherProvider):
		return !isNew, nil
	case isMissing && p.refused[objectID{missing.Kind, missing.Key}]:
		return false, nil // That object's own refusal is the cause.
	case isMissing && isNew && missing.Kind == clusterClassKind:
		// Cluster API accepts such a Cluster, with a warning, and waits for the class.
	case isMissing:
		failure = missing.Error()
	case isRefused:
		failure = plugin.Refusal(refused, refused.Objects...)
	case err != nil && !isBlind:
		return false, err
	}
	if failure != "" && (s.clusterChanges || s.classChanges) {
		s.refusal = failure
		return false, nil
	}
	if failure != "" {
		s.Warnings = append(s.Warnings, "Cluster API already cannot bring it in line with its class: "+failure)
	}
	if err == nil {
		var secrets []map[string]any
		for _, step := range steps {
			secrets = append(secrets, step.ControlPlane.Object)
		}
		for _, warning := range warnings {
			s.Warnings = plugin.AppendNew(s.Warnings, redact.Message(warning, secrets...))
		}
	}

	switch {
	case isNew:
		return false, s.describeNew(ctx, steps, err)
	case isBlind:
		p.guessSteps(ctx, s, cannotTell.Why)
	case err == nil:
		s.evaluated = true
		return true, s.takeSteps(ctx, steps)
	}
	return true, nil
}

// describeNew sets the outcome of a Cluster that has no control plane yet. Its steps are of use only without an error.
func (s *subject) describeNew(ctx context.Context, steps []topology.Step, stepsErr error) error {
	s.outcome = &report.Outcome{
		Namespace: s.Cluster.Namespace, Name: s.Cluster.Name, Cluster: s.Cluster.Name, New: true, Warnings: s.Warnings,
		Notes: []string{"This is a new Cluster. Its ClusterClass makes the control plane."},
	}
	s.outcome.Creates = int(ptr.Deref(s.Cluster.Spec.Topology.ControlPlane.Replicas, 0))
	if stepsErr != nil {
		return nil
	}
	kcp, err := convert.ControlPlane(ctx, steps[0].ControlPlane)
	if err == nil {
		s.outcome.Creates = int(plugin.Replicas(kcp))
	}
	return err
}

// takeSteps makes the first step the subject's edit, and the others its later steps.
func (s *subject) takeSteps(ctx context.Context, steps []topology.Step) error {
	previous := s.Before
	for i, step := range steps {
		kcp, err := convert.ControlPlane(ctx, step.ControlPlane)
		if err == nil && step.Estimated {
			err = upstream.Default(ctx, kcp)
		}
		switch {
		case err != nil:
			return fmt.Errorf("the control plane of Cluster %s: %w", s.Cluster.Name, err)
		case i > 0:
			s.later = append(s.later, laterStep(previous, kcp, step.Rotation))
		case step.Changed:
			s.take(kcp)
			s.rotation = step.Rotation
			if len(s.rotation) > 0 {
				s.Templates = append(s.Templates, step.Template)
			}
			if step.Estimated && revision.Of(kcp).Name != revision.Of(s.Before).Name {
				s.unnamed = notSeenByServer
			}
		}
		previous = kcp
	}
	if len(steps) > 1 || s.After.Spec.Version != s.Before.Spec.Version {
		s.markUpgradeStep()
	}
	return nil
}

// take makes a control plane from Cluster API the edit's, with the annotations that the input itself sets or removes.
func (s *subject) take(kcp *plugin.ControlPlane) {
	for key := range s.Before.Annotations {
		if _, kept := s.After.Annotations[key]; !kept {
			delete(kcp.Annotations, key)
		}
	}
	for key, value := range s.After.Annotations {
		if stored, isStored := s.Before.Annotations[key]; !isStored || stored != value {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
		}
	}
	s.After = kcp
}

// markUpgradeStep tells the controller, as Cluster API would, that the edit's version is the step to take now.
func (s *subject) markUpgradeStep() {
	s.Cluster = s.Cluster.DeepCopy()
	metav1.SetMetaDataAnnotation(&s.Cluster.ObjectMeta, clusterv1.ClusterTopologyUpgradeStepAnnotation, s.After.Spec.Version)
	for key := range s.Cluster.Annotations {
		if strings.HasPrefix(key, clusterv1.BeforeClusterUpgradeHookAnnotationPrefix) {
			s.Notes = plugin.AppendNew(s.Notes,
				"Cluster API starts no upgrade while the Cluster has an annotation "+clusterv1.BeforeClusterUpgradeHookAnnotationPrefix+".")
		}
	}
}

// laterStep describes a step to a new version, which replaces every Machine of the step before.
func laterStep(from, to *plugin.ControlPlane, rotation []string) report.Step {
	return report.Step{
		Version: to.Spec.Version, Deletes: int(plugin.Replicas(from)), Creates: int(plugin.Replicas(to)),
		Causes: withRotation(revision.Changes(revision.Of(from), revision.Of(to)), rotation),
	}
}

// guessSteps is for a class that cannot be evaluated. It makes the changes that Cluster API would make whatever the
// patches do, and names the changes that only they know the effect of.
func (p *planner) guessSteps(ctx context.Context, s *subject, why string) {
	s.Unpredictable = topology.PatchInputs(s.storedCluster, s.Cluster)
	if s.classChanges {
		s.Unpredictable = append(s.Unpredictable, "ClusterClass "+s.Cluster.GetClassKey().String())
	}
	if s.clusterChanges {
		s.After = topology.HandDown(s.After, s.storedCluster, s.Cluster)
	}

	// Without the class, only an upgrade by one minor has steps that are known.
	class := &clusterv1.ClusterClass{}
	_ = p.Client.Get(ctx, s.Cluster.GetClassKey(), class)
	versions, err := topology.UpgradeSteps(ctx, class, s.Before.Spec.Version, s.Cluster.Spec.Topology.Version)
	if err != nil {
		s.Unpredictable = plugin.AppendNew(s.Unpredictable, "topology.version")
	}
	if len(s.Unpredictable) > 0 {
		s.blind, s.unnamed = why, why
	}
	if len(versions) == 0 {
		return
	}
	if running := s.Before.Status.Versions; len(running) > 0 && running[0].Version == s.Before.Spec.Version {
		s.After = s.After.DeepCopy()
		s.After.Spec.Version, versions = versions[0], versions[1:]
		s.unnamed = why
	}
	previous := s.After
	for _, version := range versions {
		next := previous.DeepCopy()
		next.Spec.Version = version
		s.later = append(s.later, laterStep(previous, next, nil))
		previous = next
	}
	s.markUpgradeStep()
}
