package controlplane

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

type reboot struct{ plan.Action }

func TestAnUnknownActionIsAnError(t *testing.T) {
	err := (&actor{state: &observe.State{}}).carryOut(t.Context(), reboot{})
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("does not know the action controlplane.reboot")))
}
