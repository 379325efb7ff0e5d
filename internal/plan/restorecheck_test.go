package plan_test

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

func TestWhatRefusesARestore(t *testing.T) {
	g, cause := NewWithT(t), errors.New("cause")
	g.Expect(plan.RestoreTarget{}.Refusal()).To(Succeed())
	for message, target := range map[string]plan.RestoreTarget{
		"being deleted":   {Deleting: true, KubeconfigRefused: cause},
		"cannot be asked": {KubeconfigRefused: cause},
		"self-hosted":     {SelfHosted: true, HostingUnknown: cause},
		"cannot tell":     {HostingUnknown: cause},
	} {
		g.Expect(target.Refusal()).To(MatchError(ContainSubstring(message)))
	}
}

func TestARestoredEtcdIsAheadOfTheClockAndOfItsSnapshot(t *testing.T) {
	g := NewWithT(t)
	g.Expect(plan.RestoredEtcdRevision(7, noon)).To(Equal(noon.UnixMicro()))
	g.Expect(plan.RestoredEtcdRevision(noon.UnixMicro(), noon)).To(Equal(noon.UnixMicro() + 1e9))
}
