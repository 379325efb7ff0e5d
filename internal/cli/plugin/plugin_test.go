package plugin

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/record"
)

func TestState(t *testing.T) {
	type kcp = ControlPlane
	with := func(types ...string) func(*kcp) {
		return func(k *kcp) {
			for _, conditionType := range types {
				conditions.Set(k, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Some"})
			}
		}
	}
	settled := func(change func(*kcp)) *kcp {
		k, one := &kcp{}, new(int32(1))
		k.Status = controlplanev1.KubeadmControlPlaneStatus{Replicas: one, ReadyReplicas: one, UpToDateReplicas: one}
		k.Status.Initialization.ControlPlaneInitialized = new(true)
		with(clusterv1.AvailableCondition)(k)
		change(k)
		return k
	}
	g := NewWithT(t)
	for want, change := range map[record.State]func(*kcp){
		record.Current:     with(),
		record.Unseen:      func(k *kcp) { k.Generation++ },
		record.Creating:    func(k *kcp) { k.Status.Initialization.ControlPlaneInitialized = nil },
		record.Scaling:     func(k *kcp) { k.Spec.Replicas = new(int32(3)) },
		record.Degraded:    func(k *kcp) { k.Status.ReadyReplicas = nil },
		record.Deleting:    func(k *kcp) { k.DeletionTimestamp = new(metav1.Now()) },
		record.Repairing:   with(clusterv1.RemediatingCondition, v1alpha1.RolloutHeldCondition),
		record.Held:        with(v1alpha1.RolloutHeldCondition),
		record.Rolling:     with(clusterv1.RollingOutCondition, v1alpha1.RolloutHeldCondition),
		record.Stalled:     with(clusterv1.RollingOutCondition, v1alpha1.RolloutStalledCondition),
		record.Unreachable: with(v1alpha1.OutageCondition, v1alpha1.RolloutStalledCondition),
		record.NoQuorum: func(k *kcp) {
			conditions.Set(k, metav1.Condition{Type: v1alpha1.OutageCondition, Status: metav1.ConditionTrue, Reason: v1alpha1.QuorumLostReason})
		},
		record.Paused: with(clusterv1.PausedCondition, clusterv1.RollingOutCondition),
	} {
		g.Expect(Summarize(settled(change), nil, report.Keelson).State).To(Equal(want))
	}
	leftOver := Summarize(settled(with(v1alpha1.RolloutHeldCondition, v1alpha1.RolloutStalledCondition, v1alpha1.OutageCondition)), nil, report.Upstream)
	g.Expect(leftOver).To(And(HaveField("State", record.Current), HaveField("Held", BeNil())))
}

func TestBlockedByReadsBothSpellingsOfTheFlag(t *testing.T) {
	var deployment appsv1.Deployment
	deployment.Spec.Template.Spec.Containers = []corev1.Container{
		{Args: []string{"--leader-elect", "--blocked-management-versions=1.35"}},
		{Command: []string{"/manager", "--blocked-management-versions", ">=1.38"}},
	}
	NewWithT(t).Expect(blockedBy([]appsv1.Deployment{deployment}).String()).To(Equal("1.35,>=1.38"))
}
