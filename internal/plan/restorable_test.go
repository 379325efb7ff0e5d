package plan_test

import (
	"testing"

	"github.com/keelson/keelson/internal/plan"
)

func TestRestorability(t *testing.T) {
	for want, change := range map[string]func(*plan.Observation){
		"Restorable":        func(*plan.Observation) {},
		"":                  func(o *plan.Observation) { o.Survey = plan.Survey{} },
		"ExternalEtcd":      func(o *plan.Observation) { o.ExternalEtcd, o.Survey = true, plan.Survey{} },
		"SpecNotRestorable": func(o *plan.Observation) { o.RestoreRefused = "it has data-dir" },
		"NoNodeHelper":      func(o *plan.Observation) { o.HasNodeHelper = false },
		"PolicyUnusable":    func(o *plan.Observation) { o.Survey.Problem = "the store is down" },
		"SelfHosted": func(o *plan.Observation) {
			o.Survey.RefusalReason, o.Survey.Refusal = "SelfHosted", "it is self-hosted"
		},
		"NoSnapshot": func(o *plan.Observation) { o.Survey.Newest = "" },
	} {
		o := plan.Observation{HasNodeHelper: true, Survey: plan.Survey{Done: true, Newest: "s"}}
		change(&o)
		if got, message := o.Restorability(); got != want {
			t.Errorf("got %q (%s), want %q", got, message, want)
		}
	}
}
