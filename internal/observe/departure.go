package observe

import (
	"context"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// askAboutAPIServer finds out how far the stop of a leaving Machine's API server has come.
func askAboutAPIServer(ctx context.Context, state *State, w *Workload, i int, m *plan.Machine) (err error) {
	// In this order, a Pod that was deleted just after it ran is not taken for one that never did.
	if m.StopPod, err = nodehelper.ReadStopPod(ctx, w.Client, m.Name); err == nil {
		m.APIServer = nodehelper.ProbeAPIServer(ctx, w.Config, m.Node, state.Machines[i].APIServerPort())
	}
	return err
}
