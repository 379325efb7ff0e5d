package plan_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

func TestALostSecretIsPutBackOnlyForAMachineThatNeedsIt(t *testing.T) {
	lost := []string{"cloud"}
	for _, c := range []struct {
		name, machines string
		settings       []string
		starved        bool
		want           plan.SecretWork
		waits          bool
	}{
		{name: "held and well", machines: "a\nb\nc\n", settings: []string{"spec=B", "hold=freeze"}},
		{name: "held and a Machine short", machines: "a\nb\n", settings: []string{"spec=B", "hold=freeze"}, want: plan.SecretWork{Restore: lost}, waits: true},
		{name: "about to delete first", machines: "a\nb\nc\n", settings: []string{"surge=0", "after=-1m"}, want: plan.SecretWork{Restore: lost}, waits: true},
		{name: "lost after the create", machines: "a\nb\nc no-node created=-1s\n", starved: true, want: plan.SecretWork{Restore: lost}},
		{name: "pending, with no step in hand for its slot", machines: "a\nb\nc\npolicy p max=1\n", settings: []string{"spec=B"}, want: plan.SecretWork{Restore: lost}},
		{name: "at rest", machines: "a\nb\nc\n", want: plan.SecretWork{RemoveRestored: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := observed(t, c.machines, c.settings...)
			o.Admitted.LostSecrets, o.Spec.LostSecrets = lost, lost
			o.Machines[len(o.Machines)-1].AwaitsBootstrap = c.starved
			for _, p := range o.Fleet.Policies {
				o.Record.Policies = plan.Names(p.Name)
			}
			d, g := plan.Next(o), NewWithT(t)
			g.Expect(d.Secrets).To(Equal(c.want))
			g.Expect(d.Changes()).To(BeFalse(), d.Why().Message)
			g.Expect(d.Why().Reason == plan.WaitingForSecret).To(Equal(c.waits), d.Why().Message)
		})
	}
}

func TestManyChangedSecretsAreCountedRatherThanNamed(t *testing.T) {
	o := observed(t, "a\nb\nc\n")
	for i := range 200 {
		o.Machines[0].ChangedSecrets = append(o.Machines[0].ChangedSecrets, fmt.Sprintf("s%03d", i))
	}
	NewWithT(t).Expect(o.ChangedSecrets()).To(ContainSubstring(
		"Secret s003 has changed since Machine a booted. The same is true of 196 more Secrets. New Machines get the new content"))
}
