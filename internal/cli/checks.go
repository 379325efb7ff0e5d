package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/versions"
)

func (c *checkup) controlPlane(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) error {
	cluster, err := c.owner(ctx, kcp)
	if err != nil {
		return err
	}
	if cluster == nil {
		c.note(report.NotChecked, operations{report.Move}, noOwner)
		return nil
	}
	if err := c.checkComponents(ctx, kcp, cluster); err != nil {
		return err
	}
	state, err := c.observeAsKeelson(ctx, kcp, cluster)
	if err != nil {
		return err
	}
	c.checkRest(state)
	if state.Observation.Deleting {
		return nil
	}
	if !c.rights.readsSecrets(ctx, kcp.Namespace) {
		c.note(report.NotChecked, operations{report.Upgrade, report.Move, report.Soundness}, "Cannot tell whether its certificates and stored revisions are sound: you may not read Secrets")
	}
	c.checkStored(state)
	c.checkHolds(state)
	c.checkLentSkips(state)
	if err := c.checkComparison(ctx, state); err != nil {
		return err
	}
	if err := c.checkNextMinor(ctx, state); err != nil {
		return err
	}
	if c.controller() == report.Upstream {
		if err := forgetKeelson(ctx, state); err != nil {
			return err
		}
	}
	c.checkKubeadmConfig(ctx, state)
	c.checkAuthorities(state)
	return nil
}

func (c *checkup) checkRest(state *observe.State) {
	affects := operations{report.Upgrade, c.swap(), report.Move}
	s := summarize(state.KCP, c.controller())
	switch {
	case s.Outage != nil:
		c.problem(report.InOutage, append(affects, report.Soundness), "Since %s. %s", s.Outage.Since.UTC().Format(time.RFC3339), s.Outage.Message)
	case lostToCore(state.Cluster):
		c.problem(report.InOutage, append(affects, report.Soundness), "The cluster does not answer Cluster API's probes: see the Cluster's RemoteConnectionProbe condition")
	case s.State == record.Current, s.State == record.Held && s.Ready == s.Replicas:
	case s.State == record.Held:
		c.problem(report.NotSettled, operations{report.Soundness}, "Only %d of %d Machines are ready: see kubectl keelson status %s", s.Ready, s.Replicas, s.Name)
	case s.State == record.Paused:
		c.note(report.NotSettled, operations{report.Upgrade}, "It is paused, so nothing is repaired or rolled out: unpause it once the swap or move is done")
	default:
		if slices.Contains([]record.State{record.Degraded, record.Stalled, record.Repairing, record.Unseen}, s.State) {
			affects = append(affects, report.Soundness)
		}
		c.problem(report.NotSettled, affects, "Its state is %s: let it settle first, and see kubectl keelson status %s", s.State, s.Name)
	}
}

func (c *checkup) checkStored(state *observe.State) {
	s := state.Observation
	if s.Spec.Unbuildable != "" {
		c.problem(report.CannotBuild, operations{report.Upgrade, report.SwapToUpstream, report.Move, report.Soundness}, "%s", s.Spec.Unbuildable)
	}
	if s.Initialized() && len(s.Certificates.Missing) > 0 {
		c.problem(report.CannotBuild, operations{report.Upgrade, report.Move, report.Soundness}, "No Machine can join without Secret %s: restore it", strings.Join(s.Certificates.Missing, ", "))
	}
	if s.Admitted.Damage != "" {
		c.problem(report.DamagedRevision, operations{report.Upgrade, report.Move}, "%s", s.Admitted.Damage)
	}
	for _, m := range s.Machines {
		if m.UpdatingInPlace {
			c.problem(report.InPlaceUpdate, operations{report.Upgrade, report.SwapToKeelson, report.Move},
				"Machine %s is being updated in place. Keelson waits for that, but starts no such update and finishes none: let it end first, or delete the Machine", m.Name)
		}
	}
	if surge := state.KCP.Spec.Rollout.Strategy.RollingUpdate.MaxSurge; surge != nil && surge.IntValue() != s.MaxSurge {
		c.problem(report.BadMaxSurge, operations{report.Upgrade, c.swap()},
			"maxSurge %q is %d to Keelson and %d to Cluster API's own controller: set spec.rollout.strategy.rollingUpdate.maxSurge to 0 or 1", surge, s.MaxSurge, surge.IntValue())
	}
}

func (c *checkup) checkHolds(state *observe.State) {
	s := state.Observation
	var limits []string
	if len(s.Holds) > 0 {
		limits = append(limits, "its hold")
	}
	for _, policy := range s.Fleet.Policies {
		limits = append(limits, "RolloutPolicy "+policy.Name)
	}
	f := plan.Predict(s, clusterReady)
	switch {
	case c.controller() == report.Keelson && f.Held != nil:
		c.problem(report.HeldRollout, operations{report.SwapToUpstream},
			"%s, and is held (%s). Cluster API's own controller would start it at once: let it roll out, or take it back with kubectl keelson undo", f.Held.Pending, f.Held.Reason)
	case c.controller() == report.Keelson && c.rights.hiddenGates(s.Fleet) != "" && conditions.IsTrue(state.KCP, v1alpha1.RolloutHeldCondition):
		c.problem(report.HeldRollout, operations{report.SwapToUpstream},
			"A rollout is held (%s). Cluster API's own controller would start it at once: let it roll out, or take it back", conditions.GetReason(state.KCP, v1alpha1.RolloutHeldCondition))
	case len(limits) > 0:
		c.note(report.PoliciesApply, operations{c.swap()}, "Only Keelson heeds %s", strings.Join(limits, " and "))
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
		if c.controller() == report.Upstream {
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
	if c.controller() == report.Upstream {
		c.problem(report.OutdatedForKeelson, operations{report.SwapToKeelson},
			"Keelson would replace %s (%s: %s): set the hold annotation before the swap, or let them roll", count, strings.Join(names, ", "), why)
	} else {
		c.problem(report.OutdatedForUpstream, operations{report.SwapToUpstream},
			"Cluster API's own controller would replace %s (%s: %s): restore the order of files and extraArgs, or turn off any webhook that edits KubeadmConfigs and run kubectl keelson restart",
			count, strings.Join(names, ", "), why)
	}
	return nil
}

// checkNextMinor asks the version rules about the upgrade that would come next.
func (c *checkup) checkNextMinor(ctx context.Context, state *observe.State) error {
	s := state.Observation
	if len(s.Machines) == 0 || s.StopsWorkers() {
		return nil
	}
	next := semver.Version{Major: s.Spec.Version.Major, Minor: s.Spec.Version.Minor + 1}
	facts, err := c.inspector().Facts(ctx, state.Cluster, state.KCP, next)
	if err != nil {
		return err
	}
	if verdict := versions.Judge(next, facts); verdict.Refusal != versions.None {
		c.note(report.NextMinor, operations{report.Upgrade}, "Keelson would refuse %s: %s", versions.MinorOf(next), verdict.Message)
	}
	return nil
}

func (c *checkup) checkKubeadmConfig(ctx context.Context, state *observe.State) {
	affects := operations{report.Upgrade, c.swap()}
	switch err := c.reachWorkload(ctx, state); {
	case err != nil:
		c.note(report.NotChecked, affects, "kubeadm-config was not checked, because the cluster could not be asked: %v", err)
	case state.Workload == nil:
	case state.Workload.ConfigProblem != nil:
		c.problem(report.KubeadmConfigDrift, append(affects, report.Soundness), "No Machine can join, because of kube-system/kubeadm-config: %v", state.Workload.ConfigProblem)
	case len(state.Workload.KubeadmConfig.Drift) > 0:
		c.problem(report.KubeadmConfigDrift, affects,
			"kube-system/kubeadm-config differs from the spec in %s. Keelson overwrites that, and Cluster API's own controller can join Machines with it: put the change into the spec, or take it back",
			strings.Join(state.Workload.KubeadmConfig.Drift, ", "))
	}
	if w := state.Workload; w != nil && len(w.KubeadmConfig.Templated) > 0 {
		c.note(report.TemplatedConfig, affects,
			"clusterConfiguration has a {{ }} or ${} placeholder in %s. A joining node renders none, and gets what kube-system/kubeadm-config holds. "+
				"Keelson keeps a value that the first node rendered, but Cluster API's own controller overwrites it in a rollout: write the value itself into the spec",
			strings.Join(w.KubeadmConfig.Templated, ", "))
	}
}
