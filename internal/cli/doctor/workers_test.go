package doctor

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/policy"
)

func TestNothingStaysPausedUnnoticed(t *testing.T) {
	problem := func(phrase string) OmegaMatcher {
		return ContainElement(And(HaveField("Problem", true), HaveField("Message", ContainSubstring(phrase))))
	}
	for name, c := range map[string]struct {
		controller                 report.Controller
		selected, labelled, marked bool
		found                      OmegaMatcher
	}{
		"its owner's pause":     {report.Keelson, false, false, false, BeEmpty()},
		"tended":                {report.Keelson, true, true, false, BeEmpty()},
		"before a swap":         {report.Keelson, true, true, true, problem("let it roll out first")},
		"after a swap":          {report.Upstream, false, true, true, problem(`"spec":{"paused":null}`)},
		"only the label":        {report.Upstream, false, true, false, ConsistOf(HaveField("Message", Not(ContainSubstring(`"spec"`))))},
		"only the mark":         {report.Keelson, true, false, true, problem("nothing ends that pause")},
		"a policy that is gone": {report.Keelson, false, true, true, problem("no RolloutPolicy with workers: true")},
	} {
		d := clusterv1.MachineDeployment{Spec: clusterv1.MachineDeploymentSpec{Paused: new(true)}}
		if c.labelled {
			d.Labels = map[string]string{v1alpha1.GatedLabel: "true"}
		}
		if c.marked {
			d.Annotations = map[string]string{v1alpha1.PausedAnnotation: "true"}
		}
		state := &observe.State{Deployments: []clusterv1.MachineDeployment{d}}
		state.Observation.Fleet.Policies = []policy.Policy{{Workers: c.selected}}
		check := checkup{Management: &plugin.Management{Controller: c.controller, Rights: &plugin.Rights{}}}
		check.checkPausedWorkers(state)
		NewWithT(t).Expect(check.findings).To(c.found, name)
	}
}

func TestOnlyKeelsonsOwnSkipOfTheVersionCheckIsReported(t *testing.T) {
	for value, count := range map[string]int{"keelson": 1, "by its owner": 0} {
		var check checkup
		cluster := &clusterv1.Cluster{}
		cluster.Annotations = map[string]string{clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation: value}
		check.checkVersionCheck(cluster)
		NewWithT(t).Expect(check.findings).To(HaveLen(count), value)
	}
}
