// Package doctor is kubectl keelson doctor.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// Command returns kubectl keelson doctor.
func Command(a *plugin.App) *cobra.Command {
	var s plugin.Selection
	var blocked versions.Ranges
	var question report.Question
	cmd := &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Find what an upgrade, a swap or a move would trip over",
		Long: `Find what an upgrade, a swap between Keelson and Cluster API's own controller,
or clusterctl move would trip over. It writes nothing.

It exits 0 if it finds no problem, 1 if it finds one, and 2 on error.
With --for, a problem that does not bear on that question is only a note.`,
		Example: "  kubectl keelson doctor -A\n  kubectl keelson doctor prod --for upgrade",
		Args:    plugin.OptionalName,
	}
	s.AddFlags(cmd)
	cmd.Flags().Var(&question, "for", "swap, move, upgrade or health.")
	cmd.Flags().Var(&blocked, plugin.BlockedFlag, "Use this in place of the manager's.")
	a.AddOutputFlag(cmd)
	return a.Connected(cmd, func(ctx context.Context, m *plugin.Management, name string) error {
		if cmd.Flags().Changed(plugin.BlockedFlag) {
			m.Blocked = blocked
		}
		selected, err := m.Select(ctx, name, s)
		if err != nil {
			return err
		}
		m.LookOnce()
		diagnosis := diagnose(ctx, m, selected)
		question.Narrow(diagnosis.Findings)
		if err := a.Print(diagnosis); err != nil || diagnosis.Problems() == 0 {
			return err
		}
		return plugin.ErrNo
	})
}

func diagnose(ctx context.Context, m *plugin.Management, selected []*plugin.ControlPlane) report.Diagnosis {
	own := checkup{Management: m, swap: report.SwapToKeelson, findings: []report.Finding{}}
	if m.Controller == report.Keelson {
		own.swap = report.SwapToUpstream
	}
	var policies v1alpha1.RolloutPolicyList
	_ = m.Client.List(ctx, &policies) // A user who may not read them is told so with each control plane.
	perControlPlane := make([][]report.Finding, len(selected))
	_ = plugin.InParallel(selected, func(i int, kcp *plugin.ControlPlane) error {
		c := checkup{Management: m, swap: own.swap, policies: policies.Items, subject: client.ObjectKeyFromObject(kcp).String()}
		// One that cannot be read must not hide the findings about the others.
		if err := c.controlPlane(ctx, kcp); err != nil {
			c.problem(report.NotChecked, operations{upgrade, c.swap, move, health}, "It cannot be read in full: %v", err)
		}
		perControlPlane[i] = c.findings
		return nil
	})
	if m.ManagerIsDown(ctx, selected) {
		own.problem(report.ManagerIsDown, operations{upgrade, move, health}, report.ManagerDown)
	}
	own.managementCluster(ctx)
	findings := append(own.findings, slices.Concat(perControlPlane...)...)
	return report.Diagnosis{Controller: m.Controller, Checked: len(selected), Findings: findings}
}

// checkup gathers the findings about one subject.
type checkup struct {
	*plugin.Management
	subject string
	// swap is the one that leads away from the controller in charge.
	swap     report.Operation
	policies []v1alpha1.RolloutPolicy
	findings []report.Finding
}

type operations []report.Operation

// Nearly every finding lists some of these.
const upgrade, move, health = report.Upgrade, report.Move, report.Soundness

func (c *checkup) problem(check report.Check, affects operations, format string, args ...any) {
	c.note(check, affects, format, args...)
	c.findings[len(c.findings)-1].Problem = true
}

func (c *checkup) note(check report.Check, affects operations, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if !strings.HasSuffix(message, "?") {
		message += "."
	}
	c.findings = append(c.findings, report.Finding{ControlPlane: c.subject, Check: check, Affects: affects, Message: message})
}

func (c *checkup) managementCluster(ctx context.Context) {
	if c.KeelsonInstalled && c.UpstreamLease != nil {
		c.problem(report.TwoControllers, operations{report.SwapToKeelson, report.SwapToUpstream, health},
			"Keelson is installed, and acts on nothing while Cluster API's own manager renews the Lease %s: "+
				"remove one of the two with clusterctl delete --control-plane", c.UpstreamLease.Key)
	}
	affects := operations{upgrade, move}
	if c.Controller == report.Upstream {
		affects = append(affects, report.SwapToKeelson)
	}
	if warning, err := versionfacts.CheckManagementCluster(ctx, c.Config, c.Client, c.Blocked); err != nil {
		c.problem(report.BlockedMinor, affects, "%v", err)
	} else if warning != "" {
		c.problem(report.BlockedMinor, affects, "%s", warning)
	}
	if len(c.Unseen) > 0 {
		c.note(report.NotChecked, operations{c.swap},
			"You may not list %s, so a second controller or a blocked minor can go unseen: run this with the right to", strings.Join(c.Unseen, ", "))
	}
}

func (c *checkup) controlPlane(ctx context.Context, kcp *plugin.ControlPlane) error {
	cluster, err := c.Owner(ctx, kcp)
	if err != nil {
		return err
	}
	if cluster == nil {
		c.note(report.NotChecked, operations{move}, plugin.NoOwner)
		return nil
	}
	if err := c.checkComponents(ctx, kcp, cluster); err != nil {
		return err
	}
	state, err := c.ObserveAsKeelson(ctx, plugin.Edit{After: kcp, Cluster: cluster})
	if err != nil {
		return err
	}
	c.checkRest(state)
	if state.Observation.Deleting {
		return nil
	}
	if !c.Rights.ReadsSecrets(ctx, kcp.Namespace) {
		c.note(report.NotChecked, operations{upgrade, move, health},
			"Cannot tell whether its certificates and stored revisions are sound: you may not read Secrets")
	}
	c.checkStored(state)
	c.checkExpiry(state)
	c.checkGates(state)
	c.checkSelection(state)
	c.checkAnnotations(kcp, cluster)
	c.checkLentSkips(state)
	c.checkVersionCheck(cluster)
	c.checkPausedWorkers(state)
	c.checkPools(ctx, state)
	if err := c.checkComparison(ctx, state); err != nil {
		return err
	}
	if err := c.checkNextMinor(ctx, state); err != nil {
		return err
	}
	if c.Controller == report.Upstream {
		if state, err = plugin.AsUpstream(ctx, *state); err != nil {
			return err
		}
	}
	if err := c.ReachWorkload(ctx, state); err != nil {
		c.note(report.NotChecked, operations{upgrade, c.swap}, "kubeadm-config was not checked, because the cluster could not be asked: %v", err)
	} else if state.Workload != nil {
		c.checkKubeadmConfig(state.Workload)
		c.checkAuthorities(state)
	}
	return nil
}

func (c *checkup) checkRest(state *observe.State) {
	affects := operations{upgrade, c.swap, move}
	s := plugin.Summarize(state.KCP, state.Cluster, c.Controller)
	if s.Refused != "" {
		c.problem(report.TopologyRefused, operations{upgrade, health}, "Cluster API fails to apply the Cluster's topology: %s", s.Refused)
	}
	switch {
	case s.Outage != nil:
		c.problem(report.InOutage, append(affects, health), "Since %s. %s", s.Outage.Since.UTC().Format(time.RFC3339), s.Outage.Message)
	case plugin.LostToCore(state.Cluster):
		c.problem(report.InOutage, append(affects, health),
			"The cluster does not answer Cluster API's probes: see the Cluster's RemoteConnectionProbe condition")
	case s.State == record.Current, s.State == record.Refused, s.State == record.Held && s.Ready == s.Replicas:
	case s.State == record.Held:
		c.problem(report.NotSettled, operations{health}, "Only %d of %d Machines are ready: see kubectl keelson status %s",
			s.Ready, s.Replicas, s.Name)
	case s.State == record.Paused:
		c.note(report.NotSettled, operations{upgrade},
			"It is paused, so nothing is repaired or rolled out: unpause it once the swap or move is done")
	default:
		if slices.Contains([]record.State{record.Degraded, record.Stalled, record.Repairing, record.Unseen}, s.State) {
			affects = append(affects, health)
		}
		c.problem(report.NotSettled, affects, "Its state is %s: let it settle first, and see kubectl keelson status %s", s.State, s.Name)
	}
}

func (c *checkup) checkStored(state *observe.State) {
	s := state.Observation
	if s.Spec.Unbuildable != "" {
		c.problem(report.CannotBuild, operations{upgrade, report.SwapToUpstream, move, health}, "%s", s.Spec.Unbuildable)
	}
	if s.Initialized() && len(s.Certificates.Missing) > 0 {
		c.problem(report.CannotBuild, operations{upgrade, move, health}, "No Machine can join without Secret %s: restore it",
			strings.Join(s.Certificates.Missing, ", "))
	}
	if s.Admitted.Damage != "" {
		c.problem(report.DamagedRevision, operations{upgrade, move}, "%s", s.Admitted.Damage)
	}
	for _, m := range s.Machines {
		if m.UpdatingInPlace || m.Update.IsOpen() {
			c.problem(report.InPlaceUpdate, operations{upgrade, c.swap, move},
				"Machine %s is being updated in place: let that end first, or delete the Machine", m.Name)
		}
	}
	if surge := state.KCP.Spec.Rollout.Strategy.RollingUpdate.MaxSurge; surge != nil && surge.IntValue() != s.MaxSurge {
		c.problem(report.BadMaxSurge, operations{upgrade, c.swap},
			"maxSurge %q is %d to Keelson and %d to Cluster API's own controller: set spec.rollout.strategy.rollingUpdate.maxSurge to 0 or 1",
			surge, s.MaxSurge, surge.IntValue())
	}
}

// checkExpiry goes by the controller's word where the user may not read the authorities.
func (c *checkup) checkExpiry(state *observe.State) {
	var messages []string
	for _, warning := range state.Observation.ExpiryWarnings() {
		messages = append(messages, warning.Message)
	}
	reported := plugin.Summarize(state.KCP, nil, c.Controller).Expiring
	if reported != "" && len(state.Observation.Certificates.Authorities) == 0 {
		messages = plugin.AppendNew(messages, reported)
	}
	for _, message := range messages {
		c.note(report.Expiring, operations{health}, "%s", message)
	}
}

func (c *checkup) checkGates(state *observe.State) {
	s := state.Observation
	var limits []string
	if len(s.Holds) > 0 {
		limits = append(limits, "its hold")
	}
	for _, policy := range s.Fleet.Policies {
		limits = append(limits, "RolloutPolicy "+policy.Name)
	}
	f := c.Predict(state, plan.Assumptions{ClusterReady: true})
	reported := record.StatusOf(state.KCP).HeldBy()
	switch {
	case c.Controller == report.Keelson && f.Held != nil:
		c.problem(report.HeldRollout, operations{report.SwapToUpstream},
			"%s, and is held (%s). Cluster API's own controller would start it at once: "+
				"let it roll out, or revert it, as kubectl keelson undo does for a control plane",
			f.Held.Pending, f.Held.Reason)
	case c.Controller == report.Keelson && c.Rights.HiddenGates(s.Fleet) != "" && reported != "":
		c.problem(report.HeldRollout, operations{report.SwapToUpstream},
			"A rollout is held (%s). Cluster API's own controller would start it at once: let it roll out, or take it back", reported)
	case len(limits) > 0:
		c.note(report.PoliciesApply, operations{c.swap}, "Only Keelson heeds %s", strings.Join(limits, " and "))
	}
}

// checkComparison finds the Machines that the other controller would replace and the one in charge does not.
func (c *checkup) checkComparison(ctx context.Context, state *observe.State) error {
	var names, reasons []string
	for _, machine := range state.Machines {
		forUpstream, err := revision.UpstreamDifferences(ctx, state.KCP, state.Cluster, machine)
		if err != nil {
			return err
		}
		now, then := state.Outdated[machine.Name], forUpstream
		if c.Controller == report.Upstream {
			now, then = then, now
		}
		if len(now) == 0 && len(then) > 0 {
			names, reasons = append(names, machine.Name), append(reasons, then...)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(reasons)
	count, why := plan.Count(len(names), "Machine"), strings.Join(slices.Compact(reasons), ", ")
	if c.Controller == report.Upstream {
		c.problem(report.OutdatedForKeelson, operations{report.SwapToKeelson},
			"Keelson would replace %s (%s: %s): set the hold annotation before the swap, or let them roll", count, strings.Join(names, ", "), why)
	} else {
		c.problem(report.OutdatedForUpstream, operations{report.SwapToUpstream},
			"Cluster API's own controller would replace %s (%s: %s): "+
				"restore the order of files and extraArgs, or turn off any webhook that edits KubeadmConfigs and run kubectl keelson restart",
			count, strings.Join(names, ", "), why)
	}
	return nil
}
