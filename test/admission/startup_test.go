package admission_test

import (
	"context"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/test/lab"
)

// restoreManager puts the package's own manager back when the test ends.
func restoreManager(t *testing.T) {
	t.Cleanup(func() {
		NewWithT(t).Expect(env.SwapController(context.WithoutCancel(t.Context()), lab.Controller(*controller), blockFlag)).To(Succeed())
	})
}

func TestBadFlagValueStopsTheManager(t *testing.T) {
	restoreManager(t)
	err := env.SwapController(t.Context(), lab.Keelson, "--blocked-management-versions=1.35,=>1.38")
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring(`"=>1.38" is not a Kubernetes minor or a range of them`)))
}

func TestManagerOnABlockedMinorStartsOnlyForExistingControlPlanes(t *testing.T) {
	const blockOwn = "--blocked-management-versions=<=1.34"
	f := newFixture(t, v1beta2)
	restoreManager(t)
	f.Expect(env.SwapController(t.Context(), lab.Keelson, blockOwn)).To(MatchError(And(
		ContainSubstring("Kubernetes 1.34 is blocked for a management cluster"),
		ContainSubstring("install Keelson on a cluster of another minor"),
	)))

	f.Expect(env.SwapController(t.Context(), lab.Keelson, blockFlag)).To(Succeed())
	f.newControlPlane().store()
	f.Expect(env.SwapController(t.Context(), lab.Keelson, blockOwn)).To(Succeed())
	f.Expect(os.ReadFile(env.LogFile("keelson"))).To(ContainSubstring("keeps serving the control planes that exist"))
	f.edit(replicas(5)).accepted()
}
