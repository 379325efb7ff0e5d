package plugin

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/webhooks/preview"
)

// WorkersUnseen returns the note for a user who cannot read a cluster's workers, and otherwise nothing.
func WorkersUnseen(state *observe.State) []string {
	if problem := state.Observation.Deployments.Problem; problem != "" {
		return []string{"Cannot tell what becomes of the workers. " + problem + "."}
	}
	return nil
}

// addWorkers adds the MachineDeployments in which Machines would come or go.
func (m *Management) addWorkers(outcome *report.Outcome, state *observe.State, old *ControlPlane, also plan.Assumptions) {
	s := &state.Observation
	if s.Deleting || len(s.Machines) == 0 {
		return
	}
	outcome.Notes = append(outcome.Notes, WorkersUnseen(state)...)
	also.ClusterReady = true
	for i, v := range plan.PredictWorkers(*s, m.assumptions(state, also)) {
		if v.Deletes+v.Creates == 0 {
			continue
		}
		d := &state.Deployments[i]
		workers := report.Workers{
			Kind: report.MachineDeployment, Name: d.Name, InTopology: d.Labels[clusterv1.ClusterTopologyMachineDeploymentNameLabel],
			Deletes: v.Deletes, Creates: v.Creates,
		}
		if v.Outdated > 0 && v.Replicas > 0 {
			workers.Causes = workerCauses(state, d)
			workers.When, workers.Gates = m.whenWorkers(state, old, v, outcome.Rolls())
		}
		if v.Held {
			outcome.WorkerChange = s.WorkerChange()
		}
		outcome.Workers = append(outcome.Workers, workers)
	}
}

// whenWorkers says when a MachineDeployment's Machines are replaced. Follows is true if the control plane has a rollout too.
func (m *Management) whenWorkers(state *observe.State, old *ControlPlane, v plan.WorkerVerdict, follows bool) (string, []report.Gate) {
	s := &state.Observation
	hidden := m.Rights.HiddenGates(s.Fleet)
	// Without the policies, only the MachineDeployment's own label shows that it waits at the gates.
	unsure := hidden != "" && m.Controller == report.Keelson && (v.Held || v.Start == plan.StartsAfterControlPlane)
	if unsure && s.Record.Pending == s.WorkerChange() {
		v.Gates = record.StatusOf(old).Gates
	}
	gates := DescribeGates(old, v.Gates)
	switch {
	case v.Start == plan.StartsWhenUnpaused:
		return "the rollout starts when its owner no longer pauses it", nil
	case v.Start == plan.StartsByHand:
		return "its strategy is OnDelete, so each worker is replaced when it is deleted", nil
	case len(v.Gates) > 0:
		return preview.When(plan.Forecast{Held: &v.Gates[0]}, false), gates
	case unsure:
		return "cannot tell whether a gate is shut, so it may start at once: " + hidden, nil
	case v.Start == plan.StartsAfterControlPlane, v.Held && v.Start == plan.StartsAtGates && follows:
		return "the rollout starts after the control plane's", nil
	case v.Start == plan.StartsAtOnce && len(s.Holds)+len(s.Fleet.Policies) > 0:
		const why = ", since workers wait only under a RolloutPolicy with workers: true that was applied before their change"
		return preview.When(plan.Forecast{}, annotations.IsPaused(state.Cluster, state.Cluster)) + why, nil
	}
	return preview.When(plan.Forecast{}, annotations.IsPaused(state.Cluster, state.Cluster)), nil
}

// workerCauses names the fields in which a MachineDeployment differs from its Machines.
func workerCauses(state *observe.State, d *clusterv1.MachineDeployment) (causes []string) {
	add := func(differs bool, cause string) {
		if differs {
			causes = AppendNew(causes, cause)
		}
	}
	for i, set := range state.Observation.MachineSets.Sets {
		if set.Deployment != d.Name || set.Replicas == 0 {
			continue
		}
		was, is := state.MachineSets[i].Spec.Template.Spec, d.Spec.Template.Spec
		add(was.Version != is.Version, fmt.Sprintf("version %s to %s", was.Version, is.Version))
		add(was.Bootstrap.ConfigRef != is.Bootstrap.ConfigRef, "bootstrap template")
		add(was.InfrastructureRef != is.InfrastructureRef, "machine template")
		add(was.FailureDomain != is.FailureDomain, "failureDomain")
		add(state.MachineSets[i].CreationTimestamp.Before(&d.Spec.Rollout.After), "rollout.after")
	}
	return causes
}

// PoolsNote says that a cluster's MachinePools do not wait. It is empty if there are none, or if nothing else would wait either.
func (m *Management) PoolsNote(ctx context.Context, state *observe.State) (string, error) {
	s := &state.Observation
	if m.Controller != report.Keelson || (len(s.Holds)+len(s.Fleet.Policies) == 0 && !m.Rights.PoliciesHidden.Load()) {
		return "", nil
	}
	var pools clusterv1.MachinePoolList
	switch err := m.Client.List(ctx, &pools, observe.InCluster(state.Cluster)...); {
	case apierrors.IsForbidden(err):
		return "Cannot tell whether it has MachinePools, which no gate holds: you may not list them", nil
	case err != nil && !meta.IsNoMatchError(err):
		return "", fmt.Errorf("listing MachinePools: %w", err)
	case len(pools.Items) == 0:
		return "", nil
	}
	var names []string
	for _, pool := range pools.Items {
		names = append(names, pool.Name)
	}
	slices.Sort(names)
	return fmt.Sprintf("It has MachinePool %s, and %s", report.Abridge(names), plan.PoolsNotHeld), nil
}

// PutBackNote explains the State's VersionPutBack.
func PutBackNote(state *observe.State) string {
	held, wanted := state.KCP.Spec.Version, state.Cluster.Spec.Topology.Version
	if wanted == state.Observation.VersionPutBack() {
		return fmt.Sprintf("Version %s is withdrawn, and no Machine gets it.", held)
	}
	return fmt.Sprintf("Version %s takes the place of %s, which no Machine gets.", wanted, held)
}
