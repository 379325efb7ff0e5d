// Package status is kubectl keelson status.
package status

import (
	"cmp"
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
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/webhooks/preview"
)

type options struct {
	Selection   plugin.Selection
	watch, wait bool
	byPolicy    bool
	timeout     time.Duration
}

// Command returns kubectl keelson status.
func Command(a *plugin.App) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the fleet, or one control plane and what it waits for",
		Long: `Show control planes as a table, or one of them with its Machines and what it
waits for. NAME is a KubeadmControlPlane or its Cluster.

--wait exits 0 once the controller has seen the latest spec and every Machine
is current and ready, and 1 if --timeout passes first.`,
		Example: "  kubectl keelson status -A\n  kubectl keelson status -A --by-policy\n" +
			"  kubectl keelson status prod --watch\n  kubectl keelson status prod --wait --timeout=30m",
		Args: plugin.OptionalName,
		PreRunE: func(_ *cobra.Command, args []string) error {
			if o.byPolicy && len(args) > 0 {
				return errors.New("--by-policy shows many control planes: drop the name, or the flag")
			}
			if o.timeout < 0 || (o.timeout > 0 && !o.watch && !o.wait) {
				return errors.New("--timeout bounds --wait or --watch: add one of them, and give a positive duration such as 30m")
			}
			return nil
		},
	}
	o.Selection.AddFlags(cmd)
	cmd.Flags().BoolVar(&o.byPolicy, "by-policy", false, "Show the stages in order, and what each waits for.")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Print again at each change.")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "Return once every Machine is current and ready.")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "Stop waiting or watching after this long.")
	a.AddOutputFlag(cmd)
	return a.Connected(cmd, o.run)
}

func (o *options) run(ctx context.Context, m *plugin.Management, name string) error {
	selected, err := m.Select(ctx, name, o.Selection)
	if err != nil {
		return err
	}
	if o.watch || o.wait {
		return (&follower{Management: m, options: o, name: name}).run(ctx, selected)
	}
	result, err := o.statusOf(ctx, m, name, selected)
	if err != nil {
		return err
	}
	return m.Print(result)
}

// statusOf reports in detail on a control plane that was named, and otherwise as a table.
func (o *options) statusOf(ctx context.Context, m *plugin.Management, name string, selected []*plugin.ControlPlane) (report.Report, error) {
	if name != "" {
		return detailOf(ctx, m, selected[0])
	}
	fleet := report.Fleet{Controller: m.Controller, Namespace: o.Selection.Namespace(m), ControlPlanes: []report.Summary{}}
	for _, kcp := range selected {
		fleet.ControlPlanes = append(fleet.ControlPlanes, plugin.Summarize(kcp, fleet.Controller))
	}
	var policies []v1alpha1.RolloutPolicy
	var err error
	if m.Controller == report.Keelson {
		policies, err = addPolicies(ctx, m, &fleet)
	}
	if err != nil || !o.byPolicy {
		return fleet, err
	}
	return waveOf(fleet, policies)
}

// addPolicies names the policies of each control plane, or notes that the user may not see them. It returns all policies.
func addPolicies(ctx context.Context, m *plugin.Management, shown *report.Fleet) ([]v1alpha1.RolloutPolicy, error) {
	var policies v1alpha1.RolloutPolicyList
	var clusters clusterv1.ClusterList
	err := m.Client.List(ctx, &policies)
	if err == nil && len(policies.Items) > 0 {
		err = m.Client.List(ctx, &clusters, client.InNamespace(shown.Namespace))
	}
	if apierrors.IsForbidden(err) {
		shown.PoliciesHidden = true
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("looking for the RolloutPolicies that apply: %w", err)
	}
	namespaces := &plugin.ReadOnce{WithWatch: m.Client}
	subjects := map[client.ObjectKey]policy.Subject{}
	for _, cluster := range clusters.Items {
		subject := policy.Subject{ClusterLabels: cluster.Labels}
		if m.Rights.SelectsByNamespace.Load() {
			if subject, err = fleet.SubjectOf(ctx, namespaces, &cluster); err != nil {
				return nil, err
			}
		}
		subjects[client.ObjectKeyFromObject(&cluster)] = subject
	}
	parsed := parse(policies.Items)
	for i, s := range shown.ControlPlanes {
		if subject, owned := subjects[client.ObjectKey{Namespace: s.Namespace, Name: s.Cluster}]; owned {
			shown.ControlPlanes[i].Policies = selecting(parsed, subject)
		}
	}
	return policies.Items, nil
}

func selecting(policies []policy.Policy, subject policy.Subject) (names []string) {
	for _, p := range policies {
		if p.Selects(subject) {
			names = append(names, p.Name)
		}
	}
	return names
}

// parse keeps an invalid policy: its selector is usable, and its conditions say what is wrong.
func parse(objects []v1alpha1.RolloutPolicy) []policy.Policy {
	policies := make([]policy.Policy, len(objects))
	for i := range objects {
		policies[i], _ = policy.Parse(&objects[i])
	}
	return policies
}

func detailOf(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane) (report.Status, error) {
	detail := report.Status{Controller: m.Controller, Summary: plugin.Summarize(kcp, m.Controller), Machines: []report.Machine{}}
	cluster, err := m.Owner(ctx, kcp)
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
	if alarms := state.Observation.Etcd.Alarms; len(alarms) > 0 {
		detail.Notes = append(detail.Notes, "etcd has a "+alarms[0].Kind+" alarm, and takes no writes.")
	}
	if note := changedSecrets(state); note != "" {
		detail.Notes = append(detail.Notes, note+".")
	}
	if note := howItRolls(&state.Observation); note != "" {
		detail.Notes = append(detail.Notes, note)
	}
	for _, p := range state.Observation.Fleet.Policies {
		detail.Policies = append(detail.Policies, p.Name)
	}
	if m.Controller == report.Keelson && m.Rights.PoliciesHidden.Load() {
		detail.Notes = append(detail.Notes, "Cannot tell which RolloutPolicies apply: you may not read them.")
	}
	addTarget(&detail, state)
	for i, verdict := range state.Observation.Verdicts() {
		detail.Machines = append(detail.Machines, describeMachine(state, i, verdict, unreachable == nil && state.Observation.Reachable))
	}
	addStep(&detail, kcp)
	err = addWorkers(ctx, m, &detail, state)
	return detail, err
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

// waveOf sorts a fleet into its policies. Each chain of stages stays together, the earliest stage first.
func waveOf(fleet report.Fleet, objects []v1alpha1.RolloutPolicy) (report.Wave, error) {
	switch {
	case fleet.Controller != report.Keelson:
		return report.Wave{}, errors.New("--by-policy needs Keelson, and Cluster API's own controller is in charge here: leave it out")
	case fleet.PoliciesHidden:
		return report.Wave{}, errors.New("cannot tell the stages, as you may not read RolloutPolicies: " +
			"leave out --by-policy, or ask for the role keelson-system-policy-viewer")
	}
	policies := parse(objects)
	wave, paths := report.Wave{Stages: []report.Stage{}}, map[string][]string{}
	for i, p := range policies {
		paths[p.Name] = []string{p.Name}
		earlier, _ := p.Earlier(policies)
		for _, before := range earlier {
			paths[p.Name] = slices.Insert(paths[p.Name], 0, before.Name)
		}
		stage := stageOf(fleet, func(s report.Summary) bool { return slices.Contains(s.Policies, p.Name) })
		stage.Policy, stage.After = p.Name, p.After
		if after := objects[i].Spec.After; after != nil {
			stage.Bake = string(after.Bake)
		}
		for _, condition := range objects[i].Status.Conditions {
			if condition.Status == metav1.ConditionTrue {
				stage.Conditions = append(stage.Conditions, report.Gate{Reason: condition.Type, Message: condition.Message})
			}
		}
		wave.Stages = append(wave.Stages, stage)
	}
	slices.SortFunc(wave.Stages, func(a, b report.Stage) int { return slices.Compare(paths[a.Policy], paths[b.Policy]) })
	if rest := stageOf(fleet, func(s report.Summary) bool { return len(s.Policies) == 0 }); len(rest.States) > 0 {
		wave.Stages = append(wave.Stages, rest)
	}
	return wave, nil
}

func stageOf(fleet report.Fleet, belongs func(report.Summary) bool) report.Stage {
	stage := report.Stage{States: map[record.State]int{}}
	for _, s := range fleet.ControlPlanes {
		if !belongs(s) {
			continue
		}
		stage.States[s.State]++
		causes := s.Gates
		if s.Stalled != "" {
			causes = append([]report.Gate{{Reason: v1alpha1.RolloutStalledCondition, Message: s.Stalled}}, causes...)
		}
		if s.Outage != nil {
			causes = append([]report.Gate{{Reason: s.Outage.Reason, Message: s.Outage.Message}}, causes...)
		}
		for _, cause := range causes {
			i := slices.IndexFunc(stage.Waits, func(w report.Wait) bool { return w.Reason == cause.Reason })
			if i < 0 {
				i = len(stage.Waits)
				stage.Waits = append(stage.Waits, report.Wait{Reason: cause.Reason, Message: cause.Message})
			}
			stage.Waits[i].ControlPlanes = append(stage.Waits[i].ControlPlanes, s.Namespace+"/"+cmp.Or(s.Cluster, s.Name))
		}
	}
	return stage
}
