package plan_test

import (
	"cmp"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

func TestAForecastSaysWhatWorkersWaitFor(t *testing.T) {
	const approval, freeze = "policy p start=OnApproval", "policy p frozen=-1h..5h"
	ungated := func(d *plan.Deployment) { d.Release = plan.Release{} }
	raised := func(d *plan.Deployment) {
		d.FromTopology, d.Version = true, semver.Version{Major: 1, Minor: d.Runs.Minor + 1}
	}
	for name, c := range map[string]struct {
		policy, spec   string
		withoutWorkers bool
		assume         plan.Assumptions
		edits          []func(*plan.Deployment)
		start          plan.WorkerStart
		gates          []string
	}{
		"no policy":                {edits: []func(*plan.Deployment){ungated}},
		"a policy that has gone":   {},
		"a policy without workers": {policy: freeze, withoutWorkers: true, edits: []func(*plan.Deployment){ungated}},
		"a freeze":                 {policy: freeze, start: plan.StartsAtGates, gates: []string{"Frozen"}},
		"open gates":               {policy: "policy p", start: plan.StartsAtGates},
		"behind the control plane": {policy: approval, spec: "spec=B", start: plan.StartsAtGates, gates: []string{"AwaitingApproval"}},
		"one approval for both":    {policy: approval, spec: "spec=B", assume: plan.Assumptions{Approved: true}, start: plan.StartsAtGates},
		"a topology's version": {
			policy: freeze, spec: "spec=B", withoutWorkers: true, edits: []func(*plan.Deployment){ungated, raised},
			start: plan.StartsAfterControlPlane, gates: []string{"Frozen"},
		},
		"its owner's pause": {
			policy: freeze, edits: []func(*plan.Deployment){func(d *plan.Deployment) { d.LeftToOwner = true }}, start: plan.StartsWhenUnpaused,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g, o := NewWithT(t), observed(t, "a\nb\nc\n"+c.policy, cmp.Or(c.spec, "spec=A"))
			for i := range o.Fleet.Policies {
				o.Fleet.Policies[i].Workers = !c.withoutWorkers
			}
			runs := o.Machines[0].Version
			d := plan.Deployment{Name: "md", Template: "new", Release: plan.Release{Template: "old"}, Version: runs, Runs: runs, Replicas: 5, Outdated: 4}
			for _, edit := range c.edits {
				edit(&d)
			}
			o.Deployments.All, o.MachineSets.Sets = []plan.Deployment{d}, []plan.MachineSet{{Name: "old", Deployment: "md", Replicas: 4}}

			verdict := plan.PredictWorkers(o, c.assume)[0]
			var gates []string
			for _, gate := range verdict.Gates {
				gates = append(gates, gate.Reason)
			}
			g.Expect(verdict).To(And(HaveField("Deletes", 4), HaveField("Creates", 5), HaveField("Start", c.start)))
			g.Expect(gates).To(Equal(c.gates))
		})
	}
}

func TestAVersionIsPutBackOnlyOnceItsTopologyGivesItUp(t *testing.T) {
	g, o := NewWithT(t), observed(t, "a", "spec=B")
	running := o.Machines[0].Version
	o.Spec.Version = semver.Version{Major: 1, Minor: running.Minor + 1}
	o.Topology.Version = o.Spec.Version
	g.Expect(o.VersionPutBack()).To(BeEmpty())
	for _, wanted := range []semver.Version{running, {Major: 1, Minor: running.Minor + 1, Patch: 1}} {
		o.Topology.Version = wanted
		g.Expect(o.VersionPutBack()).To(Equal("v" + running.String()))
	}
}
