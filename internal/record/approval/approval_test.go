package approval_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/record/approval"
)

func TestAnApprovalIsNotRenewedByExpeditingItsRevision(t *testing.T) {
	log := approval.Log{{Revision: "b", Expedited: true, By: "second"}, {Revision: "b", By: "first"}}
	found, _ := log.Of("b", false)
	NewWithT(t).Expect(found.By).To(Equal("first"))
}

func TestOnlyAnApprovalThatIsSetAgainAheadOfItsSpecIsPutBack(t *testing.T) {
	log := approval.Log{{Revision: "c", By: "person"}, {Revision: "b", By: "git"}, {Revision: "a", By: "git"}}
	for name, c := range map[string]struct {
		given   approval.Approval
		putBack bool
	}{
		"drift is corrected":           {approval.Approval{Revision: "b", By: "git"}, true},
		"Git goes back a commit":       {approval.Approval{Revision: "a", By: "git"}, false},
		"the spec is there to be seen": {approval.Approval{Revision: "b", By: "git", Digest: "d"}, false},
		"someone else agrees":          {approval.Approval{Revision: "b", By: "person"}, false},
	} {
		_, putBack := log.PutBack(c.given)
		NewWithT(t).Expect(putBack).To(Equal(c.putBack), name)
	}
}
