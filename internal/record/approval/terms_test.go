package approval_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record/approval"
)

func TestTheTermsOfAnEmergencyGoOnRecord(t *testing.T) {
	g, key, digest := NewWithT(t), v1alpha1.ExpeditedRevisionAnnotation, strings.Repeat("a", approval.MaxRevisionLength)
	given := approval.Given(map[string]string{key: digest}, map[string]string{key: digest + ",without-snapshot,version-only"})
	g.Expect(given).To(Equal(approval.Log{{Revision: digest, Expedited: true, VersionOnly: true, WithoutSnapshot: true}}))
	g.Expect(given[0].Check()).To(Succeed())
	g.Expect(given[0].String()).To(HavePrefix("expedited in its version only without a snapshot by"))
	_, found := given.Of(digest, true)
	g.Expect(found).To(BeFalse(), "an approval on other terms is another approval")
}

func TestATermThatIsNotKnownIsRefused(t *testing.T) {
	g := NewWithT(t)
	g.Expect(approval.Parse("a,versiononly", true).Check()).To(MatchError(ContainSubstring(`"a,versiononly", which approves nothing`)))
	g.Expect(approval.Parse("a,version-only", false).Check()).To(MatchError(ContainSubstring(v1alpha1.ApprovedRevisionAnnotation)))
}
