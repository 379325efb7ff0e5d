package observe

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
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

func TestOnlyANodesLastPodToRunOrAnyToStopIsDecisive(t *testing.T) {
	var pods []corev1.Pod
	for _, name := range []string{"kube-apiserver-a", "kube-controller-manager-a", "kube-scheduler-a", "etcd-b", "etcd-a"} {
		pods = append(pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		}})
	}
	running, pending, withoutEtcd := &pods[0], &corev1.Pod{ObjectMeta: pods[0].ObjectMeta}, pods[:4]
	g := NewWithT(t)
	g.Expect(podChange(pods, pending, running, false)).To(Equal(Decisive))
	g.Expect(podChange(pods, nil, running, false)).To(Equal(Decisive))
	g.Expect(podChange(withoutEtcd, pending, running, false)).To(Equal(Noted))
	g.Expect(podChange(withoutEtcd, pending, running, true)).To(Equal(Decisive))
	g.Expect(podChange(withoutEtcd, running, pending, false)).To(Equal(Decisive))
	g.Expect(podChange(withoutEtcd, running, nil, false)).To(Equal(Decisive))
	g.Expect(podChange(pods, running, running, false)).To(Equal(Noted))
}
