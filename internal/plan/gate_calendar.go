package plan

import (
	"fmt"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// freezeHold names the freeze that ends last.
func (o *Observation) freezeHold() (hold *Hold) {
	for _, p := range o.Fleet.Policies {
		if freeze, frozen := p.FreezeAt(o.Now); frozen && freeze.Until.After(hold.until()) {
			hold = &Hold{Reason: v1alpha1.FrozenReason, Message: DescribeFreeze(p, freeze), Until: freeze.Until}
		}
	}
	return hold
}

// DescribeFreeze gives a policy's freeze with its reason and its end.
func DescribeFreeze(p policy.Policy, freeze policy.Freeze) string {
	text := fmt.Sprintf("RolloutPolicy %s is frozen until %s", p.Name, utc(freeze.Until))
	if freeze.Reason != "" {
		text += fmt.Sprintf(" (%q)", freeze.Reason)
	}
	return text
}
