package doctor

import (
	"strings"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

func (c *checkup) checkKubeadmConfig(w *observe.Workload) {
	affects := operations{upgrade, c.swap}
	if w.ConfigProblem != nil {
		c.problem(report.KubeadmConfigDrift, append(affects, health), "No Machine can join, because of kube-system/kubeadm-config: %v",
			w.ConfigProblem)
	} else if len(w.KubeadmConfig.Drift) > 0 {
		c.problem(report.KubeadmConfigDrift, affects,
			"kube-system/kubeadm-config differs from the spec in %s. "+
				"Keelson overwrites that, and Cluster API's own controller can join Machines with it: put the change into the spec, or take it back",
			strings.Join(w.KubeadmConfig.Drift, ", "))
	}
	if len(w.KubeadmConfig.Templated) > 0 {
		c.note(report.TemplatedConfig, affects,
			"clusterConfiguration has a {{ }} or ${} placeholder in %s. "+
				"A joining node renders none, and gets what kube-system/kubeadm-config holds. "+
				"Keelson keeps a value that the first node rendered, but Cluster API's own controller overwrites it in a rollout: "+
				"write the value itself into the spec",
			strings.Join(w.KubeadmConfig.Templated, ", "))
	}
}

// checkAuthorities reports the Secrets that a new Machine is given, and that the running cluster is not seen to trust.
func (c *checkup) checkAuthorities(state *observe.State) {
	affects := operations{upgrade, c.swap, move, health}
	for _, name := range state.Workload.UncheckedAuthorities {
		c.note(report.NotChecked, affects,
			"Secret %s was not checked, because the cluster does not publish what it uses, or a flag names another", name)
	}
	for _, name := range state.Observation.Certificates.Wrong {
		c.problem(report.WrongAuthority, affects, "%s", plan.DescribeWrongAuthority(name))
	}
}
