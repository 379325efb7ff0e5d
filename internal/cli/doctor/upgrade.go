package doctor

import (
	"context"
	"maps"
	"slices"

	"github.com/blang/semver/v4"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// checkNextMinor asks the version rules about the upgrade that would come next.
func (c *checkup) checkNextMinor(ctx context.Context, state *observe.State) error {
	s := state.Observation
	if len(s.Machines) == 0 || s.StopsWorkers() {
		return nil
	}
	next := semver.Version{Major: s.Spec.Version.Major, Minor: s.Spec.Version.Minor + 1}
	facts, err := c.Inspector().Facts(ctx, state.Cluster, state.KCP, next)
	if err != nil {
		return err
	}
	if verdict := versions.Judge(next, facts); verdict.Refusal != versions.None {
		c.note(report.NextMinor, operations{upgrade}, "Keelson would refuse %s: %s", versions.MinorOf(next), verdict.Message)
	}
	return nil
}

// checkComponents lists what is at fault in a spec now, and what the next minor would object to.
// It reads no Secret, so it serves a tenant too.
func (c *checkup) checkComponents(ctx context.Context, kcp *plugin.ControlPlane, cluster *clusterv1.Cluster) (err error) {
	spec, facts := components.SpecOf(kcp), versionfacts.Annotated(cluster, kcp)
	if !kcp.DeletionTimestamp.IsZero() || spec.Version.Major == 0 {
		return nil
	}
	if facts.Machines, err = c.Inspector().JoinedSpecs(ctx, cluster); err != nil {
		return err
	}
	// An edit from a blank spec passes over only what a Machine has joined with, and so has shown to work.
	for _, found := range components.Refusals(components.JudgeNew(spec, facts)) {
		if !found.InitOnly() || len(facts.Machines) == 0 {
			c.problem(report.ConfigurationRefused, operations{upgrade, c.swap}, "A new Machine would not come up: %s", found)
		}
	}

	c.checkNextComponents(kcp, cluster, facts)
	return nil
}

// checkNextComponents lists what the next minor would object to in a spec.
func (c *checkup) checkNextComponents(kcp *plugin.ControlPlane, cluster *clusterv1.Cluster, facts components.Facts) {
	spec := components.SpecOf(kcp)
	next := semver.Version{Major: spec.Version.Major, Minor: spec.Version.Minor + 1}
	say := func(refused bool, text string) {
		verb := "warn at"
		if refused {
			verb = "refuse"
		}
		if cluster.Spec.Topology.IsDefined() {
			text += ". That is in the spec as ClusterClass " + cluster.GetClassKey().String() + " makes it now"
		}
		c.note(report.NextMinor, operations{upgrade}, "Keelson would %s %s: %s", verb, versions.MinorOf(next), text)
	}
	if len(facts.Machines) > 0 {
		// The next upgrade starts once the spec's own has finished.
		facts.Machines = []components.Spec{spec}
	}
	for _, found := range components.JudgeEdit(spec, spec.At(next), facts) {
		say(found.Refused, found.String())
	}
	gates, allowed := spec.Config.ClusterConfiguration.FeatureGates, versionfacts.AllowedGates(kcp.Annotations, cluster.Annotations)
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		verdict := versions.JudgeGate(name, gates[name], versions.MinorOf(next))
		if verdict.Message != "" && !slices.Contains(allowed, name) {
			say(verdict.Refused, "spec.kubeadmConfigSpec.clusterConfiguration.featureGates: "+verdict.Message)
		}
	}
}
