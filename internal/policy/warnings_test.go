package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func TestAScheduleWithBothKindsOfDayIsWarnedOf(t *testing.T) {
	g := NewWithT(t)
	firstFriday := time.Date(2027, time.January, 1, 2, 30, 0, 0, time.UTC)
	for schedule, opensOnFriday := range map[string]bool{"0 2 1-7 * SAT": true, "0 2 */2 * SAT": true, "0 2 * * SAT": false, "0 2 ? * SAT": false, "0 2 */1 * SAT": false, "0 2 2 * *": false} {
		object := &v1alpha1.RolloutPolicy{Spec: v1alpha1.RolloutPolicySpec{Windows: []v1alpha1.Window{{Schedule: schedule, Duration: "1h"}}}}
		parsed, errs := policy.Parse(object)
		g.Expect(errs).To(BeEmpty())
		g.Expect(parsed.Open(firstFriday)).To(Equal(opensOnFriday), schedule)
		g.Expect(len(policy.Warnings(object)) > 0).To(Equal(opensOnFriday), schedule)
	}
}
