package observe

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/plan"
)

func TestStaleNodes(t *testing.T) {
	checked := time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)
	controlPlane := func(name string, reported time.Duration) corev1.Node {
		return corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{ControlPlaneLabel: ""}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{LastHeartbeatTime: metav1.NewTime(checked.Add(reported))}}},
		}
	}
	worker := func(name, machine string) corev1.Node {
		return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{clusterv1.MachineAnnotation: machine}}}
	}
	stale := func(linked string, nodes ...corev1.Node) []string {
		return staleNodes(nodes, []clusterv1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}}, []plan.Machine{{Node: linked}}, checked)
	}
	g, old, restored := NewWithT(t), controlPlane("old", -time.Hour), controlPlane("new", time.Minute)
	g.Expect(stale("new", old, restored, worker("a", "kept"), worker("b", "gone"), worker("unmanaged", ""))).To(ConsistOf("old", "b"))
	g.Expect(stale("", old)).To(BeEmpty(), "the restored kubelet may yet take that Node over")
	g.Expect(stale("old", old, restored)).To(ConsistOf("old"), "both have one provider ID")
	g.Expect(stale("new", old, controlPlane("new", -time.Minute))).To(ConsistOf("old"), "the host's clock is behind")
}
