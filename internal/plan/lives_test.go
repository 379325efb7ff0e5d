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
	g.Expect(lives.ContinuedAt(original.EtcdRevision + 1)).To(Equal(original))
	g.Expect(lives.ContinuedAt(copied.EtcdRevision + 1)).To(Equal(copied))

	original.Deleted = true
	g.Expect(plan.Lives{copied, original}.Rivals(copied)).To(ConsistOf(original), "it may have been deleted by mistake")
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
