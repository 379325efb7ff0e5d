package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

var (
	deploymentKind = clusterv1.GroupVersion.WithKind(report.MachineDeployment).GroupKind()
	poolKind       = clusterv1.GroupVersion.WithKind(report.MachinePool).GroupKind()
)

// addWorkers finds the control plane of a changed MachineDeployment or MachinePool.
func (r *reach) addWorkers(ctx context.Context, change applied) error {
	clusterName, _, _ := unstructured.NestedString(change.after.Object, "spec", "clusterName")
	s, err := r.subjectOfWorkers(ctx, change.GetNamespace(), clusterName)
	if s != nil && idOf(change.Document).kind == poolKind && changesPool(change) {
		s.pools = plugin.AppendNew(s.pools, change.GetName())
	}
	return err
}

// changesPool reports whether an edit of a MachinePool can make Machines come or go.
func changesPool(change applied) bool {
	facts := func(pool *unstructured.Unstructured) []any {
		spec, _ := pool.Object["spec"].(map[string]any)
		machine, _, _ := unstructured.NestedFieldNoCopy(spec, "template", "spec")
		return []any{machine, spec["replicas"], spec["failureDomains"], pool.GetAnnotations()[v1alpha1.DeferredVersionAnnotation]}
	}
	return change.before == nil || !equality.Semantic.DeepEqual(facts(change.before), facts(change.after))
}

// subjectOfWorkers returns nil if their Cluster does not exist, or has no control plane of Keelson's kind.
func (r *reach) subjectOfWorkers(ctx context.Context, namespace, clusterName string) (*subject, error) {
	if clusterName == "" {
		return nil, nil
	}
	cluster := &clusterv1.Cluster{}
	switch err := r.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: clusterName}, cluster); {
	case apierrors.IsForbidden(err):
		r.cannotTell("Cannot tell what becomes of the workers in namespace %s: you may not read their Cluster.", namespace)
		return nil, nil
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	}
	s := r.subjectOf(cluster)
	if s != nil {
		s.workersChange = true
	}
	return s, nil
}

// addReferringPools finds the MachinePools whose bootstrap or infrastructure the input edits, which a provider takes up in place.
func (r *reach) addReferringPools(ctx context.Context, namespace string) error {
	var pools clusterv1.MachinePoolList
	switch err := r.Client.List(ctx, &pools, client.InNamespace(namespace)); {
	case apierrors.IsForbidden(err):
		r.note("The MachinePools of namespace %s are left out: you may not list them.", namespace)
	case err != nil && !meta.IsNoMatchError(err):
		return fmt.Errorf("listing the MachinePools of namespace %s: %w", namespace, err)
	}
	isChanged := func(ref clusterv1.ContractVersionedObjectReference) bool {
		_, changed := r.changed[idIn(namespace, ref.GroupKind(), ref.Name)]
		return changed
	}
	for _, pool := range pools.Items {
		if machine := pool.Spec.Template.Spec; !isChanged(machine.Bootstrap.ConfigRef) && !isChanged(machine.InfrastructureRef) {
			continue
		}
		s, err := r.subjectOfWorkers(ctx, namespace, pool.Spec.ClusterName)
		if err != nil {
			return err
		}
		if s != nil {
			s.pools = plugin.AppendNew(s.pools, pool.Name)
		}
	}
	return nil
}

// applyClassToWorkers adds what Cluster API would make of the workers to a subject's edit.
// It reports whether there is still an edit to plan.
func (p *planner) applyClassToWorkers(ctx context.Context, s *subject) (bool, error) {
	evaluator := topology.Evaluator{Client: p.Client, Merger: p.applier.merger, Guard: &p.guard}
	// The warnings would be about templates that only stand in for Cluster API's own.
	workers, err := evaluator.Workers(plugin.CollectWarnings(ctx, new([]string)), s.Cluster)
	cannotTell, isBlind := errors.AsType[*topology.CannotTellError](err)
	missing, isMissing := errors.AsType[*topology.MissingError](err)
	refused, isRefused := errors.AsType[*topology.RefusedError](err)
	edited := s.clusterChanges || s.classChanges

	var failure string
	switch {
	case isBlind && (s.classChanges || len(topology.PatchInputs(s.storedCluster, s.Cluster)) > 0):
		s.blind, s.Unpredictable = cannotTell.Why, append(s.Unpredictable, "the workers of its topology")
	case isBlind:
	case isMissing && p.refused[objectID{missing.Kind, missing.Key}]:
		return false, nil // That object's own refusal is the cause.
	case isMissing:
		failure = missing.Error()
	case isRefused:
		failure = plugin.Refusal(refused, refused.Objects...)
	case err != nil:
		return false, err
	}
	if failure != "" && edited {
		s.refusal = failure
		return false, nil
	}
	if failure != "" {
		s.Warnings = append(s.Warnings, "Cluster API already cannot bring its workers in line with its class: "+failure)
	}
	for _, d := range workers.Deployments {
		d.SetGroupVersionKind(deploymentKind.WithVersion(clusterv1.GroupVersion.Version))
		s.Deployments = append(s.Deployments, plugin.ToUnstructured(d))
	}
	s.pools = plugin.AppendNew(s.pools, workers.Pools...)
	return true, nil
}

// completeWorkers adds what only the whole input shows about the workers.
func (s *subject) completeWorkers(state *observe.State, controller report.Controller) {
	o := s.outcome
	if len(s.Deployments) > 0 {
		// Cluster API gives a new template a random name, and the name of the change follows from that.
		o.UnnameWorkers()
	}
	if problem := state.Observation.Deployments.Problem; problem != "" && s.workersChange {
		s.blind, o.Unpredictable = "you may not read the workers of some clusters", append(o.Unpredictable, "its workers")
	}
	for _, name := range slices.Sorted(slices.Values(s.pools)) {
		pool := report.Workers{Kind: report.MachinePool, Name: name}
		if controller == report.Keelson {
			pool.When = plan.PoolsNotHeld
		}
		o.Workers = append(o.Workers, pool)
	}
}

// putVersionBack does to a subject's edit what the controller does when a topology gives up a held version. It returns the
// version that then stands in the spec, or nothing.
func (p *planner) putVersionBack(ctx context.Context, s *subject) (string, error) {
	if s.Before == nil || s.After.Spec.Version == s.Cluster.Spec.Topology.Version {
		return "", nil
	}
	running := s.Before.Status.Versions
	if len(running) == 0 || running[0].Version == s.After.Spec.Version {
		return "", nil
	}
	state, err := p.Observe(ctx, s.Edit)
	if err != nil || state.Observation.VersionPutBack() == "" {
		return "", err
	}
	s.Notes = append(s.Notes, plugin.PutBackNote(state))
	s.After = s.After.DeepCopy()
	s.After.Spec.Version = state.Observation.VersionPutBack()
	return s.After.Spec.Version, nil
}
