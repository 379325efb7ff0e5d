package controlplane

import (
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/keelson/keelson/api/v1alpha1"
)

func TestOnlyAsManyAnnotationsGoAsMust(t *testing.T) {
	const applied, hold, record = corev1.LastAppliedConfigAnnotation, v1alpha1.HoldAnnotation, v1alpha1.RecordAnnotation
	for name, c := range map[string]struct {
		kibibytes    map[string]int
		taken, stays []string
	}{
		"all fit":                 {map[string]int{applied: 250}, nil, []string{applied}},
		"kubectl's copy is first": {map[string]int{applied: 10, "note": 250}, []string{applied}, []string{"note"}},
		"then the largest":        {map[string]int{"small": 7, "large": 250}, []string{"large"}, []string{"small"}},
		"never the record":        {map[string]int{record: 200, "note": 60}, []string{"note"}, []string{record}},
		"of a hold, its reason":   {map[string]int{hold: 255, record: 2}, []string{hold}, []string{hold, record}},
	} {
		g, annotations := NewWithT(t), map[string]string{}
		for key, size := range c.kibibytes {
			annotations[key] = strings.Repeat("x", size<<10)
		}
		g.Expect(slices.Collect(maps.Keys(takeExcess(annotations)))).To(ConsistOf(c.taken), name)
		g.Expect(slices.Collect(maps.Keys(annotations))).To(ConsistOf(c.stays), name)
		g.Expect(validation.ValidateAnnotationsSize(annotations)).To(Succeed(), name)
	}
}
