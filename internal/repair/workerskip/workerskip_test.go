package workerskip

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/internal/plan"
)

func TestTheOwnersValueComesBackToTheLetter(t *testing.T) {
	for _, own := range []string{"", "All", " KubeadmVersionSkew , ControlPlaneIsStable", checks} {
		g, before := NewWithT(t), map[string]string{"other": "kept"}
		if own != "" {
			before[skipKey] = own
		}
		set := &metav1.ObjectMeta{Annotations: maps.Clone(before)}
		set.Annotations[skipKey], set.Annotations[loanKey] = own, "KubernetesVersionSkew,"+checks
		_, state := Own(set)
		g.Expect(state).To(Equal(plan.SkipOverwritten))

		Reinstate(set)
		once := set.Annotations[skipKey]
		Reinstate(set)
		g.Expect(set.Annotations[skipKey]).To(And(Equal(once), HavePrefix(own), HaveSuffix(checks)))
		_, state = Own(set)
		g.Expect(state).To(Equal(plan.SkipLent))

		Remove(set)
		g.Expect(set.Annotations).To(Equal(before))
	}
}

func TestAValueThatKeelsonDidNotLendIsLeftAlone(t *testing.T) {
	set := &metav1.ObjectMeta{Annotations: map[string]string{skipKey: checks}}
	Remove(set)
	NewWithT(t).Expect(set.Annotations).To(Equal(map[string]string{skipKey: checks}))
}
