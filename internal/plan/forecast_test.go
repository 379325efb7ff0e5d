package plan_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

func TestEachAssumptionLetsARolloutStart(t *testing.T) {
	for name, c := range map[string]struct {
		policy   string
		obstruct func(*plan.Observation)
		assume   plan.Assumptions
	}{
		"approved":  {policy: "policy p start=OnApproval", assume: plan.Assumptions{Approved: true}},
		"expedited": {policy: "policy p frozen=-1h..5h", assume: plan.Assumptions{Expedited: true}},
		"policies": {
			obstruct: func(o *plan.Observation) { o.Fleet.Unreadable = "hidden" }, assume: plan.Assumptions{FleetReadable: true},
		},
		"topology": {
			obstruct: func(o *plan.Observation) { o.TopologyVersion = "v1.34.0" }, assume: plan.Assumptions{TopologyHandedDown: true},
		},
	} {
		g, o := NewWithT(t), observed(t, "a\nb\nc\n"+c.policy, "spec=B")
		if c.obstruct != nil {
			c.obstruct(&o)
		}
		startsNow := And(HaveField("Held", BeNil()), HaveField("Waiting", BeEmpty()))
		g.Expect(plan.Predict(o, plan.Assumptions{})).NotTo(startsNow, name)
		g.Expect(plan.Predict(o, c.assume)).To(startsNow, name)
	}
}
