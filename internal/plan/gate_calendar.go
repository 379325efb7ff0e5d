package plan

import (
	"fmt"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// freezeGate names the freeze that ends last.
func (o *Observation) freezeGate() (shut *ShutGate) {
	for _, p := range o.Fleet.Policies {
		if freeze, frozen := p.FreezeAt(o.Now); frozen && (shut == nil || freeze.Until.After(shut.Until)) {
			shut = &ShutGate{Reason: v1alpha1.FrozenReason, Message: DescribeFreeze(p, freeze), Until: freeze.Until}
		}
	}
	return shut
}

// DescribeFreeze gives a policy's freeze with its reason and its end.
func DescribeFreeze(p policy.Policy, freeze policy.Freeze) string {
	text := fmt.Sprintf("RolloutPolicy %s is frozen until %s", p.Name, utc(freeze.Until))
	if freeze.Reason != "" {
		text += fmt.Sprintf(" (%q)", freeze.Reason)
	}
	return text
}

func (o *Observation) windowGate() *ShutGate {
	closed, ok := find(o.Fleet.Policies, func(p policy.Policy) bool { return !p.Open(o.Now) })
	if !ok {
		return nil
	}
	shut := &ShutGate{Reason: v1alpha1.OutsideWindowReason, Until: policy.NextOpenInAll(o.Fleet.Policies, o.Now)}
	shut.Message = fmt.Sprintf("RolloutPolicy %s has no window open; the next chance is at %s", closed.Name, utc(shut.Until))
	if shut.Until.IsZero() {
		shut.Until = closed.NextOpening(o.Now)
		shut.Message = fmt.Sprintf("RolloutPolicy %s has no window open, "+
			"and the windows of this Cluster's policies do not overlap in the foreseeable future: change one", closed.Name)
	}
	return shut
}
