package plan_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

// anOriginalAndItsCopy have both taken snapshots since they parted, and the copy the newest.
func anOriginalAndItsCopy() (original, copied plan.Life) {
	original = plan.Life{ID: "original", Taken: noon.Add(time.Hour), EtcdRevision: 100, FitsKeys: true}
	copied = plan.Life{ID: "copy", Taken: noon.Add(2 * time.Hour), EtcdRevision: 1e15, FitsKeys: true}
	copied.Origin = plan.LifeOrigin{ID: original.ID, Until: noon}
	return original, copied
}

func TestACopyIsNotTakenForItsOriginal(t *testing.T) {
	g := NewWithT(t)
	original, copied := anOriginalAndItsCopy()
	lives := plan.Lives{copied, original}
	g.Expect(lives.Guess(false)).To(Equal(original))
	g.Expect(lives.Predecessor()).To(Equal(original))
	g.Expect(lives.Rivals(original)).To(ConsistOf(copied))

	original.Deleted = true
	g.Expect(plan.Lives{copied, original}.Rivals(copied)).To(ConsistOf(original), "it may have been deleted by mistake")
}

func TestAClusterContinuesALifeOnlyWithNoRestoreInBetween(t *testing.T) {
	original, copied := anOriginalAndItsCopy()
	for revision, want := range map[int64]struct {
		life  plan.Life
		isOwn bool
	}{
		original.EtcdRevision:       {original, true},
		original.EtcdRevision + 1e7: {original, true},
		copied.EtcdRevision + 1:     {copied, true},
		original.EtcdRevision - 1:   {original, false},
		copied.EtcdRevision - 1e9:   {original, false},
		copied.EtcdRevision + 1e9:   {original, false},
	} {
		if life, isOwn := (plan.Lives{copied, original}).ContinuedAt(revision); life != want.life || isOwn != want.isOwn {
			t.Errorf("at revision %d: got %s and %t, want %s and %t", revision, life.ID, isOwn, want.life.ID, want.isOwn)
		}
	}
}

func TestASuccessorTakesItsOriginsPlace(t *testing.T) {
	lost, successor := anOriginalAndItsCopy()
	successor.Origin.Until = lost.Taken
	NewWithT(t).Expect(plan.Lives{lost, successor}.Predecessor()).To(Equal(successor))
}

func TestALifeThatIsGivenUpHidesOnlyOlderOnes(t *testing.T) {
	g := NewWithT(t)
	older, givenUp := plan.Life{ID: "older", Taken: noon.Add(-2 * time.Hour)}, plan.Life{ID: "given up", Taken: noon.Add(-time.Hour), GivenUp: true}
	g.Expect(plan.Lives{older, givenUp}.Predecessor()).To(BeZero())

	original, copied := anOriginalAndItsCopy()
	original.Deleted = true
	g.Expect(plan.Lives{older, givenUp, original, copied}.Predecessor()).To(Equal(copied))
}
