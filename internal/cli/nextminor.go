package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// checkComponents lists what is at fault in a spec now, and what the next minor would object to.
// It reads no Secret, so it serves a tenant too.
func (c *checkup) checkComponents(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (err error) {
	spec, facts := components.SpecOf(kcp), versionfacts.Annotated(cluster, kcp)
	if !kcp.DeletionTimestamp.IsZero() || spec.Version.Major == 0 {
		return nil
	}
	if facts.Machines, err = c.inspector().JoinedSpecs(ctx, cluster); err != nil {
		return err
	}
	// An edit from a blank spec passes over only what a Machine has joined with, and so has shown to work.
	for _, found := range components.Refusals(components.JudgeNew(spec, facts)) {
		if !found.InitOnly() || len(facts.Machines) == 0 {
			c.problem(report.ConfigurationRefused, operations{report.Upgrade, c.swap()}, "A new Machine would not come up: %s", found)
		}
	}

	next := semver.Version{Major: spec.Version.Major, Minor: spec.Version.Minor + 1}
	say := func(refused bool, text string) {
		verb := "warn at"
		if refused {
			verb = "refuse"
		}
		if cluster.Spec.Topology.IsDefined() {
			text += ". That is in the spec as ClusterClass " + cluster.GetClassKey().String() + " makes it now"
		}
		c.note(report.NextMinor, operations{report.Upgrade}, "Keelson would %s %s: %s", verb, versions.MinorOf(next), text)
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
		if verdict := versions.JudgeGate(name, gates[name], versions.MinorOf(next)); verdict.Message != "" && !slices.Contains(allowed, name) {
			say(verdict.Refused, "spec.kubeadmConfigSpec.clusterConfiguration.featureGates: "+verdict.Message)
		}
	}
	return nil
}
