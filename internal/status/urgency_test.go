package status

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
)

func TestWhatOthersWaitOnIsNeverPutOff(t *testing.T) {
	type kcp = controlplanev1.KubeadmControlPlane
	before := &kcp{Status: controlplanev1.KubeadmControlPlaneStatus{Versions: []clusterv1.StatusVersion{{Version: "v1.33.4", Replicas: 2}, {Version: "v1.34.3", Replicas: 2}}}}
	for name, c := range map[string]struct {
		change func(*kcp)
		urgent bool
	}{
		"the end of kubeadm init":  {func(k *kcp) { k.Status.Initialization.ControlPlaneInitialized = new(true) }, true},
		"a new generation":         {func(k *kcp) { k.Status.ObservedGeneration++ }, true},
		"the old version is gone":  {func(k *kcp) { k.Status.Versions = k.Status.Versions[1:] }, true},
		"a stall":                  {func(k *kcp) { set(k, v1alpha1.RolloutStalledCondition, metav1.ConditionTrue, "Stalled", "") }, true},
		"one old Machine is gone":  {func(k *kcp) { k.Status.Versions[0].Replicas-- }, false},
		"another wait in the same": {func(k *kcp) { set(k, v1alpha1.WaitingCondition, metav1.ConditionTrue, "WaitingForJoin", "") }, false},
	} {
		after := before.DeepCopy()
		c.change(after)
		NewWithT(t).Expect(controlPlaneIsUrgent(before, after)).To(Equal(c.urgent), name)
	}
}

func TestAMachineIsUrgentWhenItBecomesHealthyOrLosesHealth(t *testing.T) {
	passing := func(count int) *clusterv1.Machine {
		machine := &clusterv1.Machine{}
		for i, conditionType := range healthConditions {
			if set(machine, conditionType, metav1.ConditionFalse, "Test", ""); i < count {
				set(machine, conditionType, metav1.ConditionTrue, "Test", "")
			}
		}
		return machine
	}
	g := NewWithT(t)
	g.Expect(machineIsUrgent(passing(0), passing(4))).To(BeFalse())
	g.Expect(machineIsUrgent(passing(4), passing(5))).To(BeTrue())
	g.Expect(machineIsUrgent(passing(5), passing(5))).To(BeFalse())
	g.Expect(machineIsUrgent(passing(3), passing(2))).To(BeTrue())
	leaving := passing(0)
	leaving.DeletionTimestamp = new(metav1.Unix(1, 0))
	g.Expect(machineIsUrgent(passing(5), leaving)).To(BeFalse())
}
