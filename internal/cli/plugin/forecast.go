package plugin

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/webhooks/preview"
)

// Edit is a change to one control plane, with the objects around it that change too.
type Edit struct {
	// Before is nil for a creation.
	Before, After *ControlPlane
	// Cluster may be nil, for the one that owns the control plane now.
	Cluster *clusterv1.Cluster
	// Templates are infrastructure templates that do not exist yet, and count as if they did.
	Templates []*unstructured.Unstructured
	// Deployments are MachineDeployments as Cluster API would leave them, and count in place of the stored ones.
	Deployments []*unstructured.Unstructured

	Unpredictable, Warnings, Notes []string
	// mutate makes the edit again, on a later copy. Only TryEdit sets it.
	mutate func(*ControlPlane)
}

// ForecastEdit says what the controller would do about an edit, and what that rests on. The State is nil if no controller would act.
func (m *Management) ForecastEdit(ctx context.Context, e Edit) (outcome report.Outcome, state *observe.State, err error) {
	if e.Before != nil && e.Cluster == nil {
		if e.Cluster, err = m.Owner(ctx, e.Before); err != nil {
			return outcome, nil, err
		}
	}
	outcome = report.Outcome{Namespace: e.After.Namespace, Name: e.After.Name}
	switch {
	case e.Before == nil:
		outcome.New, outcome.Creates = true, int(Replicas(e.After))
	case e.Cluster == nil:
		outcome.Notes = []string{NoOwner + "."}
	default:
		if state, err = m.Observe(ctx, e); err != nil {
			return outcome, nil, err
		}
		if outcome, err = m.Forecast(ctx, state, e.Before, plan.Assumptions{}); err != nil {
			return outcome, nil, err
		}
		outcome.Cluster = e.Cluster.Name
	}
	outcome.Unpredictable, outcome.Warnings, outcome.Notes = e.Unpredictable, e.Warnings, slices.Concat(e.Notes, outcome.Notes)
	return outcome, state, nil
}

// Replicas returns how many Machines a control plane asks for.
func Replicas(kcp *ControlPlane) int32 {
	return ptr.Deref(kcp.Spec.Replicas, 1)
}

// Predict asks the planner. What is out of reach only from here, or only to this user, shuts no gate for the controller.
func (m *Management) Predict(state *observe.State, assume plan.Assumptions) plan.Forecast {
	return plan.Predict(state.Observation, m.assumptions(state, assume))
}

func (m *Management) assumptions(state *observe.State, assume plan.Assumptions) plan.Assumptions {
	assume.NotSelfHosted = record.StatusOf(state.KCP).HeldBy() != v1alpha1.VersionBlockedReason
	assume.EtcdPolicyReadable = true
	assume.FleetReadable = m.Rights.PoliciesHidden.Load() || m.Rights.peersHidden.Load()
	return assume
}

// Forecast puts the planner's prediction for a State into words. Old is the control plane before any edit.
// Also is what the verb takes for granted, beyond what Predict does.
func (m *Management) Forecast(ctx context.Context, state *observe.State, old *ControlPlane, also plan.Assumptions) (report.Outcome, error) {
	outcome, err := m.forecastControlPlane(ctx, state, old, also)
	m.addWorkers(&outcome, state, old, also)
	return outcome, err
}

func (m *Management) forecastControlPlane(
	ctx context.Context, state *observe.State, old *ControlPlane, also plan.Assumptions,
) (report.Outcome, error) {
	s := &state.Observation
	outcome := report.Outcome{Namespace: old.Namespace, Name: old.Name, Revision: state.Spec.Name, Digest: s.Spec.Digest}
	switch {
	case s.Deleting:
		outcome.Notes = []string{"It is being deleted, so its spec no longer matters."}
		return outcome, nil
	case len(s.Machines) == 0:
		outcome.Notes = []string{m.Predict(state, also).Waiting}
		if !s.Initialized() {
			outcome.Creates = s.Replicas
		}
		return outcome, nil
	}
	also.ClusterReady = true
	if s.ChangesOnlySettings() {
		outcome.SettingsOnly, outcome.Causes = true, slices.Clone(s.Changes)
	} else if f := m.Predict(state, also); len(f.Deletes)+len(f.Updates)+f.Creates == 0 {
		return outcome, nil
	}

	// Health decides the order and the start, so the workload cluster is asked only now.
	outcome.Notes = m.askAboutHealth(ctx, state)
	f := m.Predict(state, also)
	outcome.Creates, outcome.When = f.Creates, preview.When(f, annotations.IsPaused(state.Cluster, state.KCP))
	if f.Held != nil {
		outcome.Gates = DescribeGates(old, f.Gates)
		outcome.Held = &report.Gate{Reason: f.Held.Reason, Message: f.Held.Message}
		for _, note := range s.WorkerNotes() {
			outcome.Notes = append(outcome.Notes, note+".")
		}
	}
	if err := addMachines(ctx, &outcome, f, state, old); err != nil {
		return outcome, err
	}
	if was := Replicas(old); was != Replicas(state.KCP) {
		outcome.Causes = append(outcome.Causes, fmt.Sprintf("replicas %d to %d", was, s.Replicas))
	}
	m.addDoubts(&outcome, s.Fleet)
	return outcome, nil
}

// addMachines lists the Machines that would go or be updated, and the fields behind that.
func addMachines(ctx context.Context, outcome *report.Outcome, f plan.Forecast, state *observe.State, old *ControlPlane) error {
	for _, name := range slices.Concat(f.Deletes, f.Updates) {
		i := slices.IndexFunc(f.Machines, func(v plan.Verdict) bool { return v.Name == name })
		if i < 0 {
			continue
		}
		machine, cause := state.Machines[i], f.Machines[i].Cause()
		fields, err := fieldsBehind(ctx, cause, state, machine, old)
		if err != nil {
			return err
		}
		listed := &outcome.Deletes
		if slices.Contains(f.Updates, name) {
			listed = &outcome.Updates
		}
		*listed = append(*listed, report.Departure{Name: name, Version: machine.Spec.Version, Why: string(cause)})
		outcome.Causes = AppendNew(outcome.Causes, fields...)
	}
	if outcome.ReplacedFor = f.ReplacedFor; len(f.Updates) > 0 && len(state.Machines) == 1 {
		outcome.Warnings = append(outcome.Warnings, plan.OneReplicaWarning+".")
	}
	return nil
}

// askAboutHealth adds the Machines' health to a State. It returns a note if that could not be had.
func (m *Management) askAboutHealth(ctx context.Context, state *observe.State) []string {
	const note = "The order takes every Machine as healthy, because %s could not be asked: %v."
	if m.SkipWorkloads {
		return nil
	}
	if err := m.ReachWorkload(ctx, state); err != nil {
		return []string{fmt.Sprintf(note, "the cluster", err)}
	}
	if s := &state.Observation; s.Reachable && !s.ExternalEtcd && !s.Etcd.Known {
		return []string{fmt.Sprintf(note, "etcd", state.Workload.EtcdProblem)}
	}
	return nil
}

// addDoubts keeps an outcome from promising an order that another controller chooses, or a start past gates that the user cannot see.
func (m *Management) addDoubts(outcome *report.Outcome, fleet plan.Fleet) {
	passesGates := outcome.SettingsOnly || len(outcome.Updates) > 0 || (len(outcome.Deletes) > 0 && outcome.Creates > 0)
	switch why := m.Rights.HiddenGates(fleet); {
	case m.Controller == report.Upstream && len(outcome.Deletes) > 1:
		outcome.Notes = append(outcome.Notes, "The order is Keelson's. Cluster API's own controller may choose another.")
	case m.Controller == report.Upstream, why == "", !passesGates:
	case outcome.Held == nil:
		outcome.When = "cannot tell, so it may start at once: " + why
	default:
		outcome.Notes = append(outcome.Notes, "Cannot tell whether more gates are shut: "+why+".")
	}
}

// fieldsBehind returns the fields because of which a Machine goes.
func fieldsBehind(ctx context.Context, why plan.Cause, state *observe.State, m revision.Machine, stored *ControlPlane) ([]string, error) {
	switch {
	case why == plan.CauseCertificates && state.KCP.Spec.Rollout.Before.CertificatesExpiryDays == 0:
		return []string{"certificates in the last tenth of their life"}, nil
	case why == plan.CauseCertificates:
		return []string{"rollout.before"}, nil
	case why == plan.CauseRestart:
		return []string{"rollout.after"}, nil
	case why == plan.CauseSecrets:
		return []string{"the content of a Secret in files"}, nil
	case why != plan.CauseSpec:
		return nil, nil
	}
	// The spec is compared with the best account of what the Machine was built from.
	from := revision.Of(stored)
	differences, err := from.Differences(ctx, stored, state.Cluster, m)
	if recorded, found := state.History.Find(m.Revision()); found && recorded.Damage == nil && from.MachineDigest != recorded.MachineDigest {
		from = recorded.Revision
	} else if len(differences) > 0 {
		from = revision.Recover(state.KCP, m)
	}
	if changes := revision.Changes(from, state.Spec); len(changes) > 0 {
		return changes, err
	}
	return state.Outdated[m.Name], err
}

// AppendNew appends the items that a list does not have yet.
func AppendNew[Item comparable](list []Item, items ...Item) []Item {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// DescribeGates gives each gate the command that opens it, if one does.
func DescribeGates(kcp *ControlPlane, gates []plan.ShutGate) (described []report.Gate) {
	for _, gate := range gates {
		shown := report.Gate{Reason: gate.Reason, Message: gate.Message}
		if row := plan.GateOf(gate.Reason); row.Command != "" {
			shown.Command = fmt.Sprintf("kubectl keelson %s %s -n %s%s", row.Command, kcp.Name, kcp.Namespace, row.Flags)
		}
		described = append(described, shown)
	}
	return described
}
