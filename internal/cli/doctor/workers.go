package doctor

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workergate"
)

// checkPausedWorkers finds the MachineDeployments that a swap or a move would leave paused, and those that nothing tends any more.
func (c *checkup) checkPausedWorkers(state *observe.State) {
	tended := c.Controller == report.Keelson && (state.Observation.GatesWorkers() || c.Rights.HiddenGates(state.Observation.Fleet) != "")
	for i := range state.Deployments {
		d := &state.Deployments[i]
		paused, gated := workergate.PausedByKeelson(d), metav1.HasLabel(d.ObjectMeta, v1alpha1.GatedLabel)
		switch {
		case !paused && !gated:
		case c.Controller == report.Upstream && paused:
			c.problem(report.PausedWorkers, operations{upgrade, move, health},
				"MachineDeployment %s is still paused for Keelson, which is not in charge, so its workers are neither replaced nor remediated. "+
					"Run %s to start its rollout", d.Name, releaseCommand(d))
		case c.Controller == report.Upstream:
			c.note(report.PausedWorkers, operations{report.SwapToKeelson},
				"MachineDeployment %s still has Keelson's label, which means nothing here. Run %s to remove it", d.Name, releaseCommand(d))
		case !gated:
			c.problem(report.PausedWorkers, operations{upgrade, c.swap, move, health},
				"MachineDeployment %s has Keelson's pause but not its label, so nothing ends that pause. Run %s to end it", d.Name, releaseCommand(d))
		case !tended:
			c.problem(report.PausedWorkers, operations{upgrade, c.swap, move, health},
				"MachineDeployment %s still waits at the gates, though no RolloutPolicy with workers: true selects its Cluster. "+
					"Keelson releases it as soon as it can: unpause the Cluster, and check that the manager runs", d.Name)
		case paused:
			c.problem(report.PausedWorkers, operations{report.SwapToUpstream},
				"Keelson has paused MachineDeployment %s, and Cluster API's own controller would not end that: let it roll out first, "+
					"or run %s after the swap", d.Name, releaseCommand(d))
			c.note(report.PausedWorkers, operations{move},
				"MachineDeployment %s stays paused in a move: give the other management cluster Keelson and the same RolloutPolicies first", d.Name)
		}
	}
}

// releaseCommand removes all that Keelson has put on a MachineDeployment. A pause of its owner's stays.
func releaseCommand(d *clusterv1.MachineDeployment) string {
	patch := fmt.Sprintf(`"metadata":{"labels":{%q:null},"annotations":{%q:null,%q:null}}`,
		v1alpha1.GatedLabel, v1alpha1.ReleasedTemplateAnnotation, v1alpha1.PausedAnnotation)
	if workergate.PausedByKeelson(d) && !workergate.PausedByOwner(d) {
		patch += `,"spec":{"paused":null}`
	}
	return fmt.Sprintf("kubectl patch machinedeployment %s -n %s --type=merge -p '{%s}'", d.Name, d.Namespace, patch)
}

func (c *checkup) checkPools(ctx context.Context, state *observe.State) {
	switch note, err := c.PoolsNote(ctx, state); {
	case err != nil:
		c.note(report.NotChecked, operations{upgrade}, "Cannot tell whether it has MachinePools: %v", err)
	case note != "":
		c.note(report.PoolNotHeld, operations{upgrade}, "%s", note)
	}
}

// checkVersionCheck finds the annotation that Keelson sets for one edit of a held version, and that its controller then removes.
func (c *checkup) checkVersionCheck(cluster *clusterv1.Cluster) {
	const key = clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation
	if cluster.Annotations[key] == observe.SkippedByKeelson {
		c.problem(report.VersionCheckOff, operations{upgrade, c.swap, move},
			"Its Cluster still has the annotation %s: %s, so Cluster API would let its version be lowered: "+
				"remove that with kubectl annotate cluster %s -n %s %[1]s- if it stays", key, observe.SkippedByKeelson, cluster.Name, cluster.Namespace)
	}
}

// checkLentSkips finds the MachineSets on which Cluster API's own controller would leave Keelson's skip for ever.
func (c *checkup) checkLentSkips(state *observe.State) {
	sets := state.Observation.MachineSets
	// The MachineDeployments count as unread whenever the MachineSets are.
	if problem := state.Observation.Deployments.Problem; problem != "" {
		c.note(report.NotChecked, operations{report.SwapToUpstream}, "%s", problem)
	}
	for _, set := range sets.Sets {
		switch {
		case set.Skip == plan.NoSkip:
		case c.Controller == report.Keelson:
			c.problem(report.LentSkip, operations{report.SwapToUpstream},
				"MachineSet %s skips preflight checks while a version waits, and only Keelson would end that: "+
					"let the version roll out, or take it back, before a swap", set.Name)
		default:
			c.problem(report.LentSkip, operations{upgrade},
				"MachineSet %s still skips preflight checks for Keelson, so a worker can join in the middle of an upgrade: "+
					"take the checks that its annotation %s lists "+
					"off the end of its skip-preflight-checks annotation, and remove %[2]s", set.Name, v1alpha1.LentSkipAnnotation)
		}
	}
}
