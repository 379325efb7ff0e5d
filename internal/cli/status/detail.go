package status

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/webhooks/preview"
)

func detailOf(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane) (report.Status, error) {
	cluster, err := m.Owner(ctx, kcp)
	detail := report.Status{Controller: m.Controller, Summary: plugin.Summarize(kcp, cluster, m.Controller), Machines: []report.Machine{}}
	if cluster == nil {
		detail.Waiting = plugin.NoOwner
		return detail, err
	}
	state, err := m.Observe(ctx, plugin.Edit{After: kcp, Cluster: cluster})
	if err != nil {
		return detail, err
	}
	unreachable := m.ReachWorkload(ctx, state)
	if unreachable == nil && state.Workload != nil {
		unreachable = state.Workload.EtcdProblem
	}
	if unreachable != nil && detail.Outage == nil {
		detail.Notes = append(detail.Notes, fmt.Sprintf("Health is as the controller last reported it, "+
			"because the cluster could not be asked: %v.", unreachable))
	}
	detail.Notes = append(detail.Notes, notesOn(state)...)
	for _, p := range state.Observation.Fleet.Policies {
		detail.Policies = append(detail.Policies, p.Name)
	}
	if m.Controller == report.Keelson && m.Rights.PoliciesHidden.Load() {
		detail.Notes = append(detail.Notes, "Cannot tell which RolloutPolicies apply: you may not read them.")
	}
	for _, authority := range state.Observation.Certificates.Authorities {
		if detail.AuthorityExpires.IsZero() || authority.Expires.Before(detail.AuthorityExpires) {
			detail.AuthorityExpires = authority.Expires
		}
	}
	addTarget(&detail, state)
	for i, verdict := range state.Observation.Verdicts() {
		detail.Machines = append(detail.Machines, describeMachine(state, i, verdict, unreachable == nil && state.Observation.Reachable))
	}
	addStep(&detail, kcp)
	err = addWorkers(ctx, m, &detail, state)
	return detail, err
}

func notesOn(state *observe.State) (notes []string) {
	if alarms := state.Observation.Etcd.Alarms; len(alarms) > 0 {
		notes = append(notes, "etcd has a "+alarms[0].Kind+" alarm, and takes no writes.")
	}
	if note := changedSecrets(state); note != "" {
		notes = append(notes, note+".")
	}
	if note := howItRolls(&state.Observation); note != "" {
		notes = append(notes, note)
	}
	return notes
}

// howItRolls tells an update in place from a replacement, where a policy leaves both open.
func howItRolls(s *plan.Observation) string {
	if !s.UpdatesInPlace() {
		return ""
	}
	forecast := plan.Predict(*s, plan.Assumptions{})
	if machines := len(forecast.Updates) + len(forecast.Deletes); machines > 0 && (len(forecast.Updates) > 0 || forecast.Creates > 0) {
		return "The rollout " + preview.Effect(machines, forecast) + "."
	}
	return ""
}

// addTarget says where the Cluster's topology takes the version, if that is not the spec's.
func addTarget(detail *report.Status, state *observe.State) {
	putBack := state.Observation.VersionPutBack()
	if putBack != "" {
		detail.Version, detail.Notes = putBack, append(detail.Notes, plugin.PutBackNote(state))
	}
	if target := state.Cluster.Spec.Topology.Version; target != detail.Version {
		detail.TargetVersion = target
	}
}

// addStep goes by the controller's report. Planning again here would miss what only it knows, such as a dry run that failed.
func addStep(detail *report.Status, kcp *plugin.ControlPlane) {
	decided := conditions.Get(kcp, v1alpha1.WaitingCondition)
	if decided != nil && (decided.ObservedGeneration != kcp.Generation || detail.Controller == report.Upstream) {
		decided = nil
	}
	switch {
	case detail.State == record.Paused:
		detail.Waiting = "The Cluster or the control plane is paused, and nothing happens until that is lifted"
	case decided == nil && detail.State == record.Unseen:
		detail.Waiting = fmt.Sprintf("Waiting for the controller to report on generation %d", kcp.Generation)
	case decided == nil, detail.Outage != nil, detail.Held != nil && decided.Reason == detail.Held.Reason:
	case decided.Status == metav1.ConditionTrue:
		detail.Waiting = decided.Message
	case !slices.Contains([]plan.Reason{plan.Settled, plan.Bookkeeping}, plan.Reason(decided.Reason)):
		detail.Next = decided.Message
	}
}

// describeMachine goes by the Machine's conditions unless the workload cluster was seen.
func describeMachine(state *observe.State, i int, verdict plan.Verdict, seen bool) report.Machine {
	s, machine := state.Observation, state.Machines[i]
	m := s.Machines[i]
	described := report.Machine{
		Name: m.Name, Version: machine.Spec.Version, Revision: machine.Revision(), Etcd: etcdRole(s, m),
		UpToDate: !verdict.Outdated() && !verdict.Updating, CertificatesExpire: m.CertificatesExpire,
	}
	lastKnownOnly := !seen && s.LastOutage.Reason != ""
	if !m.Deleting && !lastKnownOnly {
		described.Problems = problemsOf(machine.Machine)
	}
	switch {
	case m.Deleting:
		described.Health = report.Leaving
	case verdict.Updating:
		described.Health = report.Updating
	case m.FailedHealthCheck:
		described.Health = report.Unhealthy
	case m.Node == "" || (s.Etcd.Known && verdict.Joining):
		described.Health = report.Joining
	case lastKnownOnly:
		described.Health = report.UnknownHealth
	case seen && !verdict.Serving:
		described.Health = report.Unhealthy
	case seen && !verdict.Ready, !seen && conditions.IsFalse(machine, clusterv1.MachineReadyCondition):
		described.Health = report.NotReady
	case seen, conditions.IsTrue(machine, clusterv1.MachineReadyCondition):
		described.Health = report.Healthy
	default:
		described.Health = report.UnknownHealth
	}
	return described
}

// problemsOf returns what the controller has found wrong with a Machine, other than that it is outdated.
func problemsOf(machine *clusterv1.Machine) (problems []string) {
	if conditions.IsFalse(machine, controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition) {
		problems = append(problems, conditions.GetMessage(machine, controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition))
	}
	if conditions.GetReason(machine, clusterv1.MachineUpToDateCondition) == clusterv1.MachineUpToDateUpdatingReason {
		problems = append(problems, plugin.OneLine(conditions.GetMessage(machine, clusterv1.MachineUpToDateCondition)))
	}
	return problems
}

func etcdRole(s plan.Observation, m plan.Machine) report.EtcdRole {
	switch member, isMember := s.Etcd.MemberOn(m.Node); {
	case s.ExternalEtcd:
		return report.External
	case !s.Etcd.Known:
		return report.UnknownRole
	case !isMember:
		return report.NoMember
	case member.Learner:
		return report.Learner
	case !member.Alive:
		return report.Down
	case member.ID == s.Etcd.Leader:
		return report.Leader
	}
	return report.Follower
}

// changedSecrets says which Machines booted with other content than a referenced Secret has now. A user who may not read
// Secrets gets the controller's last word on that.
func changedSecrets(state *observe.State) string {
	if state.Observation.Admitted.RefersToSecrets {
		return state.Observation.ChangedSecrets()
	}
	return conditions.GetMessage(state.KCP, v1alpha1.ReferencedSecretsCurrentCondition)
}
