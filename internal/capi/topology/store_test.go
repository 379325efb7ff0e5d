package topology

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
)

func TestAListCountsAsOneChangedField(t *testing.T) {
	before := map[string]any{"same": "a", "gone": "b", "disks": []any{"x"}, "network": map[string]any{"mtu": "1", "name": "n"}}
	after := map[string]any{"same": "a", "new": "c", "disks": []any{"y"}, "network": map[string]any{"mtu": "2", "name": "n"}}
	NewWithT(t).Expect(changedFields("spec", before, after)).To(HaveExactElements("spec.disks", "spec.gone", "spec.network.mtu", "spec.new"))
}

func TestADryRunBorrowsOnlyTheClustersOverrides(t *testing.T) {
	v, intent := &evaluation{cluster: &clusterv1.Cluster{}}, &unstructured.Unstructured{}
	v.cluster.Annotations = map[string]string{
		v1alpha1.AllowVersionAnnotation: "1.36", v1alpha1.AllowFlagsAnnotation: "a", v1alpha1.HoldAnnotation: "freeze",
	}
	v.lendOverrides(intent, map[string]string{v1alpha1.AllowVersionAnnotation: "1.35", v1alpha1.AllowFlagsAnnotation: "b"})
	NewWithT(t).Expect(intent.GetAnnotations()).To(Equal(map[string]string{
		v1alpha1.AllowVersionAnnotation: "1.36", v1alpha1.AllowFlagsAnnotation: "a,b",
	}))
}
