package observe

import (
	"cmp"
	"context"

	"github.com/keelson/keelson/internal/nodehelper"
	"github.com/keelson/keelson/internal/plan"
)

const defaultAPIServerPort = 6443

// askAboutAPIServer finds out how far the stop of a leaving Machine's API server has come.
func askAboutAPIServer(ctx context.Context, state *State, w *Workload, i int, m *plan.Machine) (err error) {
	port := cmp.Or(state.Cluster.Spec.ClusterNetwork.APIServerPort, defaultAPIServerPort)
	if config := state.Machines[i].Config; config != nil && config.Spec.JoinConfiguration.ControlPlane != nil && state.Machines[i].Joined() {
		port = cmp.Or(config.Spec.JoinConfiguration.ControlPlane.LocalAPIEndpoint.BindPort, port)
	} else if config != nil {
		port = cmp.Or(config.Spec.InitConfiguration.LocalAPIEndpoint.BindPort, port)
	}
	// In this order, a Pod that was deleted just after it ran is not taken for one that never did.
	if m.StopPod, err = nodehelper.ReadStopPod(ctx, w.Client, m.Name); err == nil {
		m.APIServer = nodehelper.ProbeAPIServer(ctx, w.Config, m.Node, port)
	}
	return err
}
