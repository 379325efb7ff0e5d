package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/convert"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/cli/redact"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/revision"
)

// applyClass changes a subject's edit to what Cluster API would make of its Cluster. It reports whether there is
// still an edit to plan.
func (p *planner) applyClass(ctx context.Context, s *subject) (bool, error) {
	var warnings []string
	evaluator := topology.Evaluator{Client: p.client, Merger: p.merger, Guard: &p.guard}
	steps, err := evaluator.Steps(collectWarnings(ctx, &warnings), s.cluster)
	cannotTell, isBlind := errors.AsType[*topology.CannotTellError](err)
	missing, isMissing := errors.AsType[*topology.MissingError](err)
	refused, isRefused := errors.AsType[*topology.RefusedError](err)
	isNew := s.after == nil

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
		failure = refusal(refused, refused.Objects...)
	case err != nil && !isBlind:
		return false, err
	}
	if failure != "" && (s.clusterChanges || s.classChanges) {
		s.refusal = failure
		return false, nil
	}
	if failure != "" {
		s.warnings = append(s.warnings, "Cluster API already cannot bring it in line with its class: "+failure)
	}
	if err == nil {
		var secrets []map[string]any
		for _, step := range steps {
			secrets = append(secrets, step.ControlPlane.Object)
		}
		for _, warning := range warnings {
			s.warnings = appendNew(s.warnings, redact.Message(warning, secrets...))
		}
	}

	switch {
	case isNew:
		return false, s.describeNew(ctx, steps, err)
	case isBlind:
		p.guessSteps(ctx, s, cannotTell.Why)
	case err == nil:
		return true, s.takeSteps(ctx, steps)
	}
	return true, nil
}

// describeNew sets the outcome of a Cluster that has no control plane yet. Its steps are of use only without an error.
func (s *subject) describeNew(ctx context.Context, steps []topology.Step, stepsErr error) error {
	s.outcome = &report.Outcome{
		Namespace: s.cluster.Namespace, Name: s.cluster.Name, Cluster: s.cluster.Name, New: true, Warnings: s.warnings,
		Notes: []string{"This is a new Cluster. Its ClusterClass makes the control plane."},
	}
	if wanted := s.cluster.Spec.Topology.ControlPlane.Replicas; wanted != nil {
		s.outcome.Creates = int(*wanted)
	}
	if stepsErr != nil {
		return nil
	}
	kcp, err := convert.ControlPlane(ctx, steps[0].ControlPlane)
	if err == nil {
		s.outcome.Creates = int(replicas(kcp))
	}
	return err
}

// takeSteps makes the first step the subject's edit, and the others its later steps.
func (s *subject) takeSteps(ctx context.Context, steps []topology.Step) error {
	previous := s.before
	for i, step := range steps {
		kcp, err := convert.ControlPlane(ctx, step.ControlPlane)
		if err == nil && step.Estimated {
			err = upstream.Default(ctx, kcp)
		}
		switch {
		case err != nil:
			return fmt.Errorf("the control plane of Cluster %s: %w", s.cluster.Name, err)
		case i > 0:
			s.later = append(s.later, laterStep(previous, kcp, step.Rotation))
		case step.Changed:
			s.take(kcp)
			if s.rotation = step.Rotation; len(s.rotation) > 0 {
				s.templates = append(s.templates, step.Template)
			}
			if step.Estimated && revision.Of(kcp).Name != revision.Of(s.before).Name {
				s.unnamed = notSeenByServer
			}
		}
		previous = kcp
	}
	if len(steps) > 1 || s.after.Spec.Version != s.before.Spec.Version {
		s.markUpgradeStep()
	}
	return nil
}

// take makes a control plane from Cluster API the edit's, with the annotations that the input itself sets or removes.
func (s *subject) take(kcp *controlplanev1.KubeadmControlPlane) {
	for key := range s.before.Annotations {
		if _, kept := s.after.Annotations[key]; !kept {
			delete(kcp.Annotations, key)
		}
	}
	for key, value := range s.after.Annotations {
		if stored, isStored := s.before.Annotations[key]; !isStored || stored != value {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
		}
	}
	s.after = kcp
}

// markUpgradeStep tells the controller, as Cluster API would, that the edit's version is the step to take now.
func (s *subject) markUpgradeStep() {
	s.cluster = s.cluster.DeepCopy()
	metav1.SetMetaDataAnnotation(&s.cluster.ObjectMeta, clusterv1.ClusterTopologyUpgradeStepAnnotation, s.after.Spec.Version)
	for key := range s.cluster.Annotations {
		if strings.HasPrefix(key, clusterv1.BeforeClusterUpgradeHookAnnotationPrefix) {
			s.notes = appendNew(s.notes, "Cluster API starts no upgrade while the Cluster has an annotation "+clusterv1.BeforeClusterUpgradeHookAnnotationPrefix+".")
		}
	}
}

// laterStep describes a step to a new version, which replaces every Machine of the step before.
func laterStep(from, to *controlplanev1.KubeadmControlPlane, rotation []string) report.Step {
	return report.Step{
		Version: to.Spec.Version, Deletes: int(replicas(from)), Creates: int(replicas(to)),
		Causes: withRotation(revision.Changes(revision.Of(from), revision.Of(to)), rotation),
	}
}

// guessSteps is for a class that cannot be evaluated. It makes the changes that Cluster API would make whatever the
// patches do, and names the changes that only they know the effect of.
func (p *planner) guessSteps(ctx context.Context, s *subject, why string) {
	if s.unpredictable = topology.PatchInputs(s.storedCluster, s.cluster); s.classChanges {
		s.unpredictable = append(s.unpredictable, "ClusterClass "+s.cluster.GetClassKey().String())
	}
	if s.clusterChanges {
		s.after = topology.HandDown(s.after, s.storedCluster, s.cluster)
	}
	if len(s.unpredictable) > 0 {
		s.blind, s.unnamed = why, why
	}

	// Without the class, only an upgrade by one minor has steps that are known.
	class := &clusterv1.ClusterClass{}
	_ = p.client.Get(ctx, s.cluster.GetClassKey(), class)
	versions, err := topology.UpgradeSteps(ctx, class, s.before.Spec.Version, s.cluster.Spec.Topology.Version)
	if err != nil {
		s.blind, s.unnamed, s.unpredictable = why, why, appendNew(s.unpredictable, "topology.version")
	}
	if len(versions) == 0 {
		return
	}
	if running := s.before.Status.Versions; len(running) > 0 && running[0].Version == s.before.Spec.Version {
		s.after = s.after.DeepCopy()
		s.after.Spec.Version, s.unnamed, versions = versions[0], why, versions[1:]
	}
	previous := s.after
	for _, version := range versions {
		next := previous.DeepCopy()
		next.Spec.Version = version
		s.later, previous = append(s.later, laterStep(previous, next, nil)), next
	}
	s.markUpgradeStep()
}
