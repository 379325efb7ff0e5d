package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (a *app) restartCommand() *cobra.Command {
	return a.steer(&cobra.Command{
		Use:   "restart",
		Short: "Replace every Machine, with no change to the spec",
		Long: `Replace every Machine that exists now, by setting spec.rollout.after. Holds,
freezes, windows and budgets apply.`,
	}, &steering{verb: "Restart", propose: proposeRestart})
}

func proposeRestart(ctx context.Context, m *management, kcp *controlplanev1.KubeadmControlPlane) (proposal, error) {
	state, err := m.observeStored(ctx, kcp)
	if err != nil {
		return proposal{}, err
	}
	if !state.Cluster.Spec.Topology.ControlPlane.Rollout.After.IsZero() {
		return proposal{}, fmt.Errorf("the topology controller would take this edit back: set spec.topology.controlPlane.rollout.after in Cluster %s instead", state.Cluster.Name)
	}
	// Times are stored in whole seconds, and this machine's clock may be behind the API server's.
	after := time.Now().Truncate(time.Second)
	for _, machine := range state.Observation.Machines {
		if !machine.Created.Before(after) {
			after = machine.Created.Add(time.Second)
		}
	}
	restart := func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec.Rollout.After = metav1.NewTime(after) }
	e, err := m.tryEdit(ctx, kcp, restart)
	if err != nil {
		return proposal{}, err
	}
	done := fmt.Sprintf("Set spec.rollout.after of %s to %s.", client.ObjectKeyFromObject(kcp), after.UTC().Format(time.RFC3339))
	return m.proposeEdit(ctx, e, restart, "Restart "+kcp.Name+"?", done)
}
