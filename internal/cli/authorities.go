package cli

import (
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// checkAuthorities reports the Secrets that a new Machine is given, and that the running cluster is not seen to trust.
func (c *checkup) checkAuthorities(state *observe.State) {
	if state.Workload == nil {
		return
	}
	affects := operations{report.Upgrade, c.swap(), report.Move, report.Soundness}
	for _, name := range state.Workload.UncheckedAuthorities {
		c.note(report.NotChecked, affects, "Secret %s was not checked, because the cluster does not publish what it uses, or a flag names another", name)
	}
	for _, name := range state.Observation.Certificates.Wrong {
		c.problem(report.WrongAuthority, affects, "%s", plan.DescribeWrongAuthority(name))
	}
}
