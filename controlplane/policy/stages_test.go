package policystatus

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
)

func TestAPolicyInOrBehindACycleIsInvalid(t *testing.T) {
	g := NewWithT(t)
	after := map[string]string{"a": "b", "b": "c", "c": "a", "own": "own", "behind": "a", "first": "missing", "second": "first"}
	stored := fake.NewClientBuilder().WithScheme(scheme.New()).WithStatusSubresource(&v1alpha1.RolloutPolicy{})
	for name, earlier := range after {
		spec := v1alpha1.RolloutPolicySpec{After: &v1alpha1.Promotion{Policy: earlier}}
		stored.WithObjects(&v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	r := &policyStatus{client: stored.Build(), written: map[string]writtenStatus{}}

	var invalid []string
	for name := range after {
		key, object := client.ObjectKey{Name: name}, &v1alpha1.RolloutPolicy{}
		g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})).To(BeZero())
		g.Expect(r.client.Get(t.Context(), key, object)).To(Succeed())
		if meta.IsStatusConditionTrue(object.Status.Conditions, v1alpha1.PolicyInvalidCondition) {
			invalid = append(invalid, name)
		}
	}
	g.Expect(invalid).To(ConsistOf("a", "b", "c", "own", "behind"))
}
