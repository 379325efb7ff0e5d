package observe

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

func TestOnlyWhatWasSeenDatesAMachinesIllness(t *testing.T) {
	const member, node = controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition, clusterv1.MachineNodeReadyCondition
	now := time.Now()
	earlier := now.Add(-time.Hour)
	for name, c := range map[string]struct {
		stored metav1.Condition
		want   time.Time
	}{
		"a member seen down":          {metav1.Condition{Type: member, Status: metav1.ConditionFalse}, earlier},
		"a Node seen deleted":         {metav1.Condition{Type: node, Status: metav1.ConditionFalse, Reason: clusterv1.MachineNodeDeletedReason}, earlier},
		"an outage":                   {metav1.Condition{Type: member, Status: metav1.ConditionUnknown}, now},
		"a Node that never had a CNI": {metav1.Condition{Type: node, Status: metav1.ConditionFalse, Reason: clusterv1.MachineNodeNotReadyReason}, now},
	} {
		c.stored.LastTransitionTime = metav1.NewTime(earlier)
		state := &State{
			Machines:    []revision.Machine{{Machine: &clusterv1.Machine{Status: clusterv1.MachineStatus{Conditions: []metav1.Condition{c.stored}}}}},
			Observation: plan.Observation{Machines: []plan.Machine{{UnhealthySince: now}}},
		}
		dateHealth(state, 0)
		NewWithT(t).Expect(state.Observation.Machines[0].UnhealthySince).To(Equal(c.want), name)
	}
}
