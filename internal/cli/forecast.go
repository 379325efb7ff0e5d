package cli

import (
	"context"
	"fmt"
	"slices"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/webhooks/preview"
)

// forecast puts the planner's prediction for a State into words. Stored is the control plane before any edit.
func (m *management) forecast(ctx context.Context, state *observe.State, stored *controlplanev1.KubeadmControlPlane) (report.Outcome, error) {
	outcome := report.Outcome{Namespace: stored.Namespace, Name: stored.Name, Revision: state.Spec.Name, Digest: state.Observation.Spec.Digest}
	switch s := state.Observation; {
	case s.Deleting:
		outcome.Notes = []string{"It is being deleted, so its spec no longer matters."}
		return outcome, nil
	case len(s.Machines) == 0:
		if outcome.Notes = []string{plan.Predict(s, plan.Assumptions{}).Waiting}; !s.Initialized() {
			outcome.Creates = s.Replicas
		}
		return outcome, nil
	}
	if outcome.SettingsOnly = state.Observation.ChangesOnlySettings(); outcome.SettingsOnly {
		outcome.Causes = slices.Clone(state.Observation.Changes)
	} else if f := plan.Predict(state.Observation, clusterReady); len(f.Deletes) == 0 && f.Creates == 0 {
		return outcome, nil
	}

	// Health decides the order and the start, so the workload cluster is asked only now.
	if err := m.reachWorkloadIfWanted(ctx, state); err != nil {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The order takes every Machine as healthy, because the cluster could not be asked: %v.", err))
	}
	s := state.Observation
	if s.Reachable && !s.ExternalEtcd && !s.Etcd.Known {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The order takes every Machine as healthy, because etcd could not be asked: %v.", state.Workload.EtcdProblem))
	}
	f := plan.Predict(s, clusterReady)
	outcome.Creates, outcome.When = f.Creates, preview.When(f, annotations.IsPaused(state.Cluster, state.KCP))
	if f.Held != nil {
		outcome.Gates = describeGates(stored, f.Gates)
		outcome.Held = &report.Hold{Reason: f.Held.Reason, Message: f.Held.Message}
		for _, note := range s.WorkerNotes() {
			outcome.Notes = append(outcome.Notes, note+".")
		}
	}
	for _, name := range f.Deletes {
		i := slices.IndexFunc(s.Machines, func(m plan.Machine) bool { return m.Name == name })
		causes, err := fieldsBehind(ctx, state, f.Machines[i], i, stored)
		if err != nil {
			return outcome, err
		}
		outcome.Deletes = append(outcome.Deletes, report.Departure{Name: name, Version: state.Machines[i].Spec.Version, Why: string(f.Machines[i].Cause())})
		for _, cause := range causes {
			if !slices.Contains(outcome.Causes, cause) {
				outcome.Causes = append(outcome.Causes, cause)
			}
		}
	}
	if was := replicas(stored); was != replicas(state.KCP) {
		outcome.Causes = append(outcome.Causes, fmt.Sprintf("replicas %d to %d", was, s.Replicas))
	}
	if m.controller() == report.Keelson {
		doubtGates(&outcome, m.rights.hiddenGates(s.Fleet))
	}
	if m.controller() == report.Upstream && len(f.Deletes) > 1 {
		outcome.Notes = append(outcome.Notes, "The order is Keelson's. Cluster API's own controller may choose another.")
	}
	return outcome, nil
}

var clusterReady = plan.Assumptions{ClusterReady: true}

// fieldsBehind returns the fields because of which Machine i goes.
func fieldsBehind(ctx context.Context, state *observe.State, verdict plan.Verdict, i int, stored *controlplanev1.KubeadmControlPlane) ([]string, error) {
	switch verdict.Cause() {
	case plan.CauseSpec:
		return outdatedFields(ctx, state, state.Machines[i], stored)
	case plan.CauseCertificates:
		return []string{renewalCause(state.KCP)}, nil
	case plan.CauseRestart:
		return []string{"rollout.after"}, nil
	case plan.CauseHealth, plan.CauseSurplus:
	}
	return nil, nil
}

func renewalCause(kcp *controlplanev1.KubeadmControlPlane) string {
	if kcp.Spec.Rollout.Before.CertificatesExpiryDays == 0 {
		return "certificates in the last tenth of their life"
	}
	return "rollout.before"
}

// outdatedFields compares the spec with the best account of what a Machine was built from.
func outdatedFields(ctx context.Context, state *observe.State, machine revision.Machine, stored *controlplanev1.KubeadmControlPlane) ([]string, error) {
	from := revision.Of(stored)
	differences, err := from.Differences(ctx, stored, state.Cluster, machine)
	if recorded, found := state.History.Find(machine.Revision()); found && recorded.Damage == nil && from.MachineDigest != recorded.MachineDigest {
		from = recorded.Revision
	} else if len(differences) > 0 {
		from = revision.Recover(state.KCP, machine)
	}
	if changes := revision.Changes(from, state.Spec); len(changes) > 0 {
		return changes, err
	}
	return state.Outdated[machine.Name], err
}
