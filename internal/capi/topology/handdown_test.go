package topology_test

import (
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/topology"
)

func TestHandDownReplacesOnlyWhatCameFromTheTopology(t *testing.T) {
	g := NewWithT(t)
	kcp, before, after := &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}, &clusterv1.Cluster{}
	kcp.Annotations = map[string]string{"own": "1", "old": "2"}
	kcp.Spec.Replicas = new(int32(3))
	before.Spec.Topology.ControlPlane.Metadata.Annotations = map[string]string{"old": "2"}
	after.Spec.Topology.ControlPlane.Metadata.Annotations = map[string]string{"new": "3"}
	handed := topology.HandDown(kcp, before, after)
	g.Expect(handed.Annotations).To(Equal(map[string]string{"own": "1", "new": "3"}))
	g.Expect(handed.Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
	g.Expect(kcp.Annotations).To(HaveKey("old"))
}

func TestAHoldIsNoInputOfAPatch(t *testing.T) {
	g, before := NewWithT(t), &clusterv1.Cluster{}
	variable := func(name, value string) clusterv1.ClusterVariable {
		return clusterv1.ClusterVariable{Name: name, Value: apiextensionsv1.JSON{Raw: []byte(value)}}
	}
	before.Spec.Topology.Variables = []clusterv1.ClusterVariable{variable("same", "1"), variable("size", "1"), variable("gone", "1")}
	after := before.DeepCopy()
	after.Annotations = map[string]string{v1alpha1.HoldAnnotation: "freeze"}
	g.Expect(topology.PatchInputs(before, after)).To(BeEmpty())

	after.Annotations["team"] = "a"
	after.Spec.Topology.Variables = []clusterv1.ClusterVariable{variable("size", "2"), variable("same", "1"), variable("added", "1")}
	g.Expect(topology.PatchInputs(before, after)).To(HaveExactElements(
		"topology.variables[added]", "topology.variables[gone]", "topology.variables[size]", "metadata.annotations"))
}
