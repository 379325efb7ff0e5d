// Package restart is kubectl keelson restart.
package restart

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/plugin"
)

// Command returns kubectl keelson restart.
func Command(a *plugin.App) *cobra.Command {
	return a.Steer(&cobra.Command{
		Use:   "restart",
		Short: "Replace every Machine, with no change to the spec",
		Long: `Replace every Machine that exists now, by setting spec.rollout.after. Holds,
freezes, windows and budgets apply.`,
	}, &plugin.Steering{Verb: "Restart", Propose: propose})
}

func propose(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane) (plugin.Proposal, error) {
	state, err := m.Observe(ctx, plugin.Edit{After: kcp})
	if err != nil {
		return plugin.Proposal{}, err
	}
	if !state.Cluster.Spec.Topology.ControlPlane.Rollout.After.IsZero() {
		return plugin.Proposal{}, fmt.Errorf("the topology controller would take this edit back: "+
			"set spec.topology.controlPlane.rollout.after in Cluster %s instead", state.Cluster.Name)
	}
	// Times are stored in whole seconds, and this machine's clock may be behind the API server's.
	after := time.Now().Truncate(time.Second)
	for _, machine := range state.Observation.Machines {
		if !machine.Created.Before(after) {
			after = machine.Created.Add(time.Second)
		}
	}
	e, err := m.TryEdit(ctx, kcp, func(kcp *plugin.ControlPlane) { kcp.Spec.Rollout.After = metav1.NewTime(after) })
	if err != nil {
		return plugin.Proposal{}, err
	}
	done := fmt.Sprintf("Set spec.rollout.after of %s to %s.", client.ObjectKeyFromObject(kcp), after.UTC().Format(time.RFC3339))
	return m.ProposeEdit(ctx, e, "Restart "+kcp.Name+"?", done)
}
