package cli

import (
	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// checkLentSkips finds the MachineSets on which Cluster API's own controller would leave Keelson's skip for ever.
func (c *checkup) checkLentSkips(state *observe.State) {
	sets := state.Observation.MachineSets
	if sets.Problem != "" {
		c.note(report.NotChecked, operations{report.SwapToUpstream}, "%s", sets.Problem)
	}
	for _, set := range sets.Sets {
		switch {
		case set.Skip == plan.NoSkip:
		case c.controller() == report.Keelson:
			c.problem(report.LentSkip, operations{report.SwapToUpstream},
				"MachineSet %s skips preflight checks while a version waits, and only Keelson would end that: let the version roll out, or take it back, before a swap", set.Name)
		default:
			c.problem(report.LentSkip, operations{report.Upgrade},
				"MachineSet %s still skips preflight checks for Keelson, so a worker can join in the middle of an upgrade: take the checks that its annotation %s lists "+
					"off the end of its skip-preflight-checks annotation, and remove %[2]s", set.Name, v1alpha1.LentSkipAnnotation)
		}
	}
}
