package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
)

type statusOptions struct {
	selection   selection
	watch, wait bool
	byPolicy    bool
	timeout     time.Duration
}

func (a *app) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the fleet, or one control plane and what it waits for",
		Long: `Show control planes as a table, or one of them with its Machines and what it
waits for. NAME is a KubeadmControlPlane or its Cluster.

--wait exits 0 once the controller has seen the latest spec and every Machine
is current and ready, and 1 if --timeout passes first.`,
		Example: "  kubectl keelson status -A\n  kubectl keelson status -A --by-policy\n  kubectl keelson status prod --watch\n  kubectl keelson status prod --wait --timeout=30m",
		Args:    optionalName, ValidArgsFunction: a.completeControlPlanes,
		PreRunE: func(_ *cobra.Command, args []string) error {
			if o.byPolicy && len(args) > 0 {
				return errors.New("--by-policy shows many control planes: drop the name, or the flag")
			}
			if o.timeout < 0 || (o.timeout > 0 && !o.watch && !o.wait) {
				return errors.New("--timeout bounds --wait or --watch: add one of them, and give a positive duration such as 30m")
			}
			return nil
		},
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			selected, err := m.controlPlanes(ctx, name, o.selection)
			if err != nil {
				return err
			}
			if o.watch || o.wait {
				return (&follower{app: a, management: m, options: o, name: name}).run(ctx, selected)
			}
			result, err := m.statusOf(ctx, name, o, selected)
			if err != nil {
				return err
			}
			return a.print(result)
		}),
	}
	o.selection.addFlags(cmd)
	cmd.Flags().BoolVar(&o.byPolicy, "by-policy", false, "Show the stages in order, and what each waits for.")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Print again at each change.")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "Return once every Machine is current and ready.")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "Stop waiting or watching after this long.")
	a.addOutputFlag(cmd)
	return cmd
}

// statusOf reports in detail on a control plane that was named, and otherwise as a table.
func (m *management) statusOf(ctx context.Context, name string, o statusOptions, selected []*controlplanev1.KubeadmControlPlane) (report.Report, error) {
	if name != "" {
		return m.detail(ctx, selected[0])
	}
	fleet := report.Fleet{Controller: m.controller(), Namespace: o.selection.namespace(m), ControlPlanes: []report.Summary{}}
	for _, kcp := range selected {
		fleet.ControlPlanes = append(fleet.ControlPlanes, summarize(kcp, fleet.Controller))
	}
	policies, err := m.addPolicies(ctx, &fleet)
	if err != nil || !o.byPolicy {
		return fleet, err
	}
	return waveOf(fleet, policies)
}

// addPolicies names the policies of each control plane, or notes that the user may not see them. It returns all policies.
func (m *management) addPolicies(ctx context.Context, shown *report.Fleet) ([]v1alpha1.RolloutPolicy, error) {
	if shown.Controller != report.Keelson {
		return nil, nil
	}
	var policies v1alpha1.RolloutPolicyList
	var clusters clusterv1.ClusterList
	err := m.client.List(ctx, &policies)
	if err == nil && len(policies.Items) > 0 {
		err = m.client.List(ctx, &clusters, client.InNamespace(shown.Namespace))
	}
	if shown.PoliciesHidden = apierrors.IsForbidden(err); shown.PoliciesHidden {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("looking for the RolloutPolicies that apply: %w", err)
	}
	namespaces := &readOnce{WithWatch: m.client}
	subjects := map[client.ObjectKey]policy.Subject{}
	for i := range clusters.Items {
		cluster, subject := &clusters.Items[i], policy.Subject{ClusterLabels: clusters.Items[i].Labels}
		if m.rights.selectsByNamespace.Load() {
			if subject, err = fleet.SubjectOf(ctx, namespaces, cluster); err != nil {
				return nil, err
			}
		}
		subjects[client.ObjectKeyFromObject(cluster)] = subject
	}
	for i := range policies.Items {
		parsed, _ := policy.Parse(&policies.Items[i]) // The selector is usable in any case.
		for j := range shown.ControlPlanes {
			s := &shown.ControlPlanes[j]
			if subject, owned := subjects[client.ObjectKey{Namespace: s.Namespace, Name: s.Cluster}]; owned && parsed.Selects(subject) {
				s.Policies = append(s.Policies, parsed.Name)
			}
		}
	}
	return policies.Items, nil
}

func (m *management) detail(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (report.Status, error) {
	detail := report.Status{Controller: m.controller(), Summary: summarize(kcp, m.controller()), Machines: []report.Machine{}}
	cluster, err := m.owner(ctx, kcp)
	if cluster == nil {
		detail.Waiting = noOwner
		return detail, err
	}
	state, err := m.observe(ctx, kcp, cluster)
	if err != nil {
		return detail, err
	}
	unreachable := m.reachWorkload(ctx, state)
	if unreachable == nil && state.Workload != nil {
		unreachable = state.Workload.EtcdProblem
	}
	if unreachable != nil && detail.Outage == nil {
		detail.Notes = append(detail.Notes, fmt.Sprintf("Health is as the controller last reported it, because the cluster could not be asked: %v.", unreachable))
	}
	if alarms := state.Observation.Etcd.Alarms; len(alarms) > 0 {
		detail.Notes = append(detail.Notes, "etcd has a "+alarms[0].Kind+" alarm, and takes no writes.")
	}
	detail.Notes = append(detail.Notes, secretNotes(state)...)
	for _, selecting := range state.Observation.Fleet.Policies {
		detail.Policies = append(detail.Policies, selecting.Name)
	}
	if m.controller() == report.Keelson && m.rights.policiesHidden.Load() {
		detail.Notes = append(detail.Notes, "Cannot tell which RolloutPolicies apply: you may not read them.")
	}
	if target := cluster.Spec.Topology.Version; target != kcp.Spec.Version {
		detail.TargetVersion = target
	}
	for i, verdict := range state.Observation.Verdicts() {
		detail.Machines = append(detail.Machines, describeMachine(state, i, verdict, unreachable == nil && state.Observation.Reachable))
	}

	// Planning again here would miss what only the controller knows, such as a dry run that failed.
	decided := conditions.Get(kcp, v1alpha1.WaitingCondition)
	if decided != nil && (decided.ObservedGeneration != kcp.Generation || m.controller() == report.Upstream) {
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
	return detail, nil
}

// describeMachine goes by the Machine's conditions unless the workload cluster was seen.
func describeMachine(state *observe.State, i int, verdict plan.Verdict, seen bool) report.Machine {
	s, machine := state.Observation, state.Machines[i]
	m := s.Machines[i]
	described := report.Machine{
		Name: m.Name, Version: machine.Spec.Version, Revision: machine.Revision(), Etcd: etcdRole(s, m),
		UpToDate: !verdict.Outdated(), CertificatesExpire: m.CertificatesExpire,
	}
	lastKnownOnly := !seen && s.LastOutage.Reason != ""
	if !m.Deleting && !lastKnownOnly {
		described.Problems = problemsOf(machine.Machine)
	}
	switch {
	case m.Deleting:
		described.Health = report.Leaving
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
		problems = append(problems, oneLine(conditions.GetMessage(machine, clusterv1.MachineUpToDateCondition)))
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
