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

func TestARestoredEtcdIsAheadOfTheClockAndOfItsSnapshot(t *testing.T) {
	g := NewWithT(t)
	g.Expect(plan.RestoredEtcdRevision(7, noon)).To(Equal(noon.UnixMicro()))
	g.Expect(plan.RestoredEtcdRevision(noon.UnixMicro(), noon)).To(Equal(noon.UnixMicro() + 1e9))
}

func TestASnapshotFitsItsOwnMinorAndTheNext(t *testing.T) {
	for snapshot, fits := range map[string]bool{"v1.36.9": true, "v1.35.0": true, "v1.34.0": false, "v1.37.0": false, "": false} {
		NewWithT(t).Expect(plan.SnapshotFits(snapshot, "v1.36.3")).To(Equal(fits), snapshot)
	}
}
