package controlplane

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

func TestAnUnknownActionIsAnError(t *testing.T) {
	err := (&reconciler{}).carryOut(t.Context(), &observe.State{}, plan.Decision{Step: plan.Step{Action: "Reboot"}})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring(`does not know the action "Reboot"`)))
}
