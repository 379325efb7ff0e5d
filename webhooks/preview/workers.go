package preview

import (
	"context"
	"fmt"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// upgradedWorkers says which workers follow the control plane to a topology's new version.
func (edit Edit) upgradedWorkers(state *observe.State) (warnings []string) {
	if edit.Cluster == nil {
		return nil
	}
	s, wanted := &state.Observation, state.Cluster.Spec.Topology
	var names []string
	var count int
	for i, d := range s.Deployments.All {
		inTopology := state.Deployments[i].Labels[clusterv1.ClusterTopologyMachineDeploymentNameLabel]
		if d.FromTopology && d.Replicas > 0 && "v"+d.Runs.String() != wanted.Version && !topology.Defers(wanted, inTopology) {
			names, count = append(names, d.Name), count+d.Replicas
		}
	}
	if count > 0 {
		warnings = append(warnings, fmt.Sprintf("after the control plane, it replaces %s of MachineDeployment %s",
			plan.Count(count, "worker"), abridge(names)))
	}
	if len(wanted.Workers.MachinePools) > 0 && s.GatesWorkers() {
		warnings = append(warnings, "its MachinePools follow the control plane, and "+plan.PoolsNotHeld)
	}
	return warnings
}

// PoolsUnder names the Clusters whose MachinePools a policy with workers cannot hold. It says nothing if that cannot be read.
func (r Releases) PoolsUnder(ctx context.Context, p *v1alpha1.RolloutPolicy) []string {
	parsed, _ := policy.Parse(p) // The selector is usable in any case.
	if !parsed.Workers {
		return nil
	}
	// Live, since the manager does not watch MachinePools.
	var pools clusterv1.MachinePoolList
	if err := r.Live.List(ctx, &pools); err != nil {
		log.FromContext(ctx).Info("Accepted a policy without a look at the MachinePools", "cause", err.Error())
		return nil
	}
	var names []string
	for _, pool := range pools.Items {
		key, cluster := client.ObjectKey{Namespace: pool.Namespace, Name: pool.Spec.ClusterName}, &clusterv1.Cluster{}
		if slices.Contains(names, key.String()) || r.Cached.Get(ctx, key, cluster) != nil {
			continue
		}
		if subject, err := fleet.SubjectOf(ctx, r.Cached, cluster); err == nil && parsed.Selects(subject) {
			names = append(names, key.String())
		}
	}
	return naming("spec.workers: "+plan.PoolsNotHeld+", and there is one in %s: %s", names)
}
