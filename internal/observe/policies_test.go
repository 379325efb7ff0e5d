package observe

import (
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
)

func TestAStepRestsOnTheStoredPoliciesHoweverTheCacheLags(t *testing.T) {
	// The slots tell the copies apart, even where a real cache would have the same spec.
	newPolicy := func(name string, uid types.UID, generation int64, slots int32) client.Object {
		return &v1alpha1.RolloutPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, Generation: generation}, Spec: v1alpha1.RolloutPolicySpec{MaxConcurrent: &slots},
		}
	}
	holding := func(objects ...client.Object) client.Client {
		return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).Build()
	}
	for name, c := range map[string]struct {
		live  client.Client
		slots []int
	}{
		"unchanged, and so read from the cache": {holding(newPolicy("a", "first", 1, 2)), []int{1}},
		"edited":                                {holding(newPolicy("a", "first", 2, 2)), []int{2}},
		"made anew":                             {holding(newPolicy("a", "second", 1, 2)), []int{2}},
		"joined by another":                     {holding(newPolicy("a", "first", 1, 2), newPolicy("b", "second", 1, 3)), []int{2, 3}},
		"deleted":                               {holding(), nil},
	} {
		t.Run(name, func(t *testing.T) {
			o := &Observer{Cached: holding(newPolicy("a", "first", 1, 1)), Live: c.live, PoliciesCached: new(atomic.Bool)}
			o.PoliciesCached.Store(true)
			read, err := o.listPolicies(t.Context(), PastCache)
			var slots []int
			for _, p := range read.valid {
				slots = append(slots, p.MaxConcurrent)
			}
			NewWithT(t).Expect(slots, err).To(Equal(c.slots))
		})
	}
}
