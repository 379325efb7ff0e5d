package policystatus

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func TestAPolicysMessageFitsWhateverItQuotes(t *testing.T) {
	g, object := NewWithT(t), &v1alpha1.RolloutPolicy{}
	object.Spec.ClusterSelector.MatchLabels = map[string]string{strings.Repeat("long", 10_000): "key"}
	parsed, errs := policy.Parse(object)
	invalid := meta.FindStatusCondition(conditionsOf(object, errs, parsed, nil, time.Now()), v1alpha1.PolicyInvalidCondition)
	g.Expect(invalid.Message).To(ContainSubstring("spec.clusterSelector"))
	g.Expect(len(invalid.Message)).To(BeNumerically("<=", 4096))
}
