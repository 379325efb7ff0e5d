package plan_test

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

func TestWhatRefusesARestore(t *testing.T) {
	g, cause := NewWithT(t), errors.New("cause")
	g.Expect(plan.RestoreTarget{}.Refusal()).To(Succeed())
	for message, target := range map[string]plan.RestoreTarget{
		"has expired":     {Waited: 2 * time.Hour},
		"being deleted":   {Deleting: true, KubeconfigRefused: cause},
		"cannot be asked": {KubeconfigRefused: cause},
		"self-hosted":     {SelfHosted: true, HostingUnknown: cause},
		"cannot tell":     {HostingUnknown: cause},
	} {
		g.Expect(target.Refusal()).To(MatchError(ContainSubstring(message)))
	}
}

func TestASnapshotFitsItsOwnMinorAndTheNext(t *testing.T) {
	for snapshot, fits := range map[string]bool{"v1.36.9": true, "v1.35.0": true, "v1.34.0": false, "v1.37.0": false, "": false} {
		NewWithT(t).Expect(plan.SnapshotFits(snapshot, "v1.36.3")).To(Equal(fits), snapshot)
	}
}

func TestEachRestoreBeginsBeyondTheOneBefore(t *testing.T) {
	const writes = 100_000
	g := NewWithT(t)
	g.Expect(plan.RestoredEtcdRevision(7, noon.Add(-time.Hour), noon)).To(Equal(noon.UnixMicro()))
	// The snapshots are of an ordinary cluster, of one that was just restored, and of one that was restored by a clock that was ahead.
	for _, ofSnapshot := range []int64{500, noon.UnixMicro() - 1, noon.Add(time.Hour).UnixMicro()} {
		first := plan.RestoredEtcdRevision(ofSnapshot, noon, noon.Add(time.Minute))
		g.Expect(first).To(BeNumerically(">", ofSnapshot+writes))
		g.Expect(plan.RestoredEtcdRevision(ofSnapshot, noon, noon.Add(2*time.Minute))).To(BeNumerically(">", first+writes))
	}
	ofRestored := plan.RestoredEtcdRevision(noon.UnixMicro(), noon, noon.Add(time.Minute))
	g.Expect(plan.RestoredEtcdRevision(500, noon.Add(-time.Hour), noon.Add(2*time.Minute))).To(BeNumerically(">", ofRestored+writes))
}
