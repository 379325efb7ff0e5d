package policy_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func TestCyclesAreFoundAndSpelledOut(t *testing.T) {
	after := func(name, earlier string) v1alpha1.RolloutPolicy {
		return v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.RolloutPolicySpec{After: &v1alpha1.Promotion{Policy: earlier}}}
	}
	stored := []v1alpha1.RolloutPolicy{{ObjectMeta: metav1.ObjectMeta{Name: "dev"}}, after("staging", "dev"), after("production", "staging"), after("x", "y"), after("y", "x")}
	for want, edited := range map[string]v1alpha1.RolloutPolicy{
		"(dev after dev)": after("dev", "dev"),
		"(dev after production after staging after dev)": after("dev", "production"),
		"(new after x after y after x)":                  after("new", "x"),
	} {
		NewWithT(t).Expect(policy.CheckCycle(&edited, stored).ToAggregate()).To(MatchError(And(ContainSubstring("spec.after.policy"), ContainSubstring(want))))
	}
	for _, edited := range []v1alpha1.RolloutPolicy{stored[0], stored[2], after("dev", "missing"), after("x", "production")} {
		NewWithT(t).Expect(policy.CheckCycle(&edited, stored)).To(BeEmpty(), edited.Name)
	}
}

func TestBadFreezesAndBakesNameTheirField(t *testing.T) {
	freeze := func(from, until v1alpha1.Timestamp) v1alpha1.RolloutPolicySpec {
		return v1alpha1.RolloutPolicySpec{Freezes: []v1alpha1.Freeze{{From: from, Until: until}}}
	}
	for want, spec := range map[string]v1alpha1.RolloutPolicySpec{
		`spec.freezes\[0\].from.*with a zone`:     freeze("2027-12-20", "2028-01-03T00:00:00Z"),
		`spec.freezes\[0\].until.*with a zone`:    freeze("2027-12-20T00:00:00+01:00", "2028-01-03T00:00:00"),
		`spec.freezes\[0\].until.*check the year`: freeze("2027-12-20T00:00:00Z", "2027-01-03T00:00:00Z"),
		`spec.after.bake.*48h`:                    {After: &v1alpha1.Promotion{Policy: "dev", Bake: "2d"}},
	} {
		_, errs := policy.Parse(&v1alpha1.RolloutPolicy{Spec: spec})
		NewWithT(t).Expect(errs).To(ConsistOf(MatchError(MatchRegexp(want))))
	}
}

func TestTheNextChanceComesAfterAFreeze(t *testing.T) {
	g := NewWithT(t)
	p, errs := policy.Parse(&v1alpha1.RolloutPolicy{Spec: v1alpha1.RolloutPolicySpec{
		Windows: []v1alpha1.Window{{Schedule: "0 2 * * SAT", Duration: "4h"}},
		Freezes: []v1alpha1.Freeze{{From: "2027-12-20T00:00:00Z", Until: "2028-01-03T00:00:00Z"}},
	}})
	g.Expect(errs).To(BeEmpty())
	g.Expect(policy.NextOpenInAll([]policy.Policy{p}, time.Date(2027, time.December, 19, 0, 0, 0, 0, time.UTC))).To(BeTemporally("==", time.Date(2028, time.January, 8, 2, 0, 0, 0, time.UTC)))
}
