package observe

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
)

func TestOnlyWhatThePlannerReadsOfAMachineWakesItAtOnce(t *testing.T) {
	kcp := &controlplanev1.KubeadmControlPlane{}
	kcp.Spec.MachineTemplate.Spec.ReadinessGates = []clusterv1.MachineReadinessGate{{ConditionType: "OwnersGate"}}
	condition := func(conditionType string, status metav1.ConditionStatus, reason string) func(*clusterv1.Machine) {
		return func(m *clusterv1.Machine) {
			conditions.Set(m, metav1.Condition{Type: conditionType, Status: status, Reason: reason})
		}
	}
	for name, c := range map[string]struct {
		change func(*clusterv1.Machine)
		wakes  bool
	}{
		"its Node":         {func(m *clusterv1.Machine) { m.Status.NodeRef.Name = "node" }, true},
		"its kubelet":      {func(m *clusterv1.Machine) { m.Status.NodeInfo = &corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"} }, true},
		"an annotation":    {func(m *clusterv1.Machine) { m.Annotations = map[string]string{"any": ""} }, true},
		"its drain":        {condition(clusterv1.MachineDeletingCondition, metav1.ConditionTrue, clusterv1.MachineDeletingWaitingForPreTerminateHookReason), true},
		"its health check": {condition(clusterv1.MachineHealthCheckSucceededCondition, metav1.ConditionFalse, "Unhealthy"), true},
		"a readiness gate": {condition("OwnersGate", metav1.ConditionTrue, "Passed"), true},
		"its phase":        {func(m *clusterv1.Machine) { m.Status.Phase = "Running" }, false},
		"a summary":        {condition(clusterv1.MachineAvailableCondition, metav1.ConditionTrue, "Available"), false},
	} {
		after := &clusterv1.Machine{}
		c.change(after)
		NewWithT(t).Expect(MachineChangesPlan(kcp, &clusterv1.Machine{}, after)).To(Equal(c.wakes), name)
	}
}
