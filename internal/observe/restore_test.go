package observe

import (
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

func TestWhatARestoredClusterShowsOfItsWorkers(t *testing.T) {
	node := func(name, machine string) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{clusterv1.MachineAnnotation: machine}}}
	}
	machine := func(name, node, version string) (m clusterv1.Machine) {
		m.Name, m.Status.NodeRef.Name, m.Spec.Version = name, node, version
		return m
	}
	nodes := []corev1.Node{node("a", "kept"), node("b", "gone"), node("c", ""), node("d", "ahead")}
	machines := []clusterv1.Machine{machine("kept", "a", "v1.33.0"), machine("ahead", "d", "v1.34.0"), machine("newer", "e", "v1.33.0")}
	g := NewWithT(t)
	g.Expect(restoredNodes(nodes[:3], machines)).To(HaveExactElements(
		plan.RestoredNode{Name: "a", HadMachine: true, HasMachine: true}, plan.RestoredNode{Name: "b", HadMachine: true}, plan.RestoredNode{Name: "c"}))
	g.Expect(describeWorkers(nodes, machines, semver.MustParse("1.33.4"))).To(HaveExactElements(
		HavePrefix("Replace Machine ahead"), HavePrefix("Restart the kubelet of Machine newer")))
}

func TestMembersAreAskedWhereTheyWereAndWhereTheMachinesAre(t *testing.T) {
	state := &State{Machines: []revision.Machine{{Machine: &clusterv1.Machine{}}}}
	state.Observation.Record.EtcdPlace.URLs = "https://192.0.2.1:2379 https://192.0.2.2:12379"
	state.Machines[0].Status.Addresses = clusterv1.MachineAddresses{
		{Type: clusterv1.MachineInternalIP, Address: "192.0.2.1"}, {Type: clusterv1.MachineExternalIP, Address: "2001:db8::1"},
		{Type: clusterv1.MachineHostName, Address: "a"},
	}
	NewWithT(t).Expect(state.MemberURLs()).To(ConsistOf("https://192.0.2.1:2379", "https://192.0.2.2:12379", "https://[2001:db8::1]:2379"))
}
