package observe

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

func TestAnExpeditedRevisionWaitsForASlotWhileAnEarlierRolloutIsFrozen(t *testing.T) {
	g, kcp, since := NewWithT(t), &controlplanev1.KubeadmControlPlane{}, time.Unix(1e9, 0).UTC()
	record.Write(&kcp.ObjectMeta, plan.Record{Admitted: "bad", Pending: "fix", WaitingSince: since})
	conditions.Set(kcp, metav1.Condition{Type: v1alpha1.RolloutHeldCondition, Status: metav1.ConditionTrue, Reason: v1alpha1.FrozenReason})
	g.Expect(Member(kcp, &clusterv1.Cluster{}, nil).Slot).To(Equal(fleet.Slot{WaitingSince: since}))
	kcp.Annotations[v1alpha1.ExpeditedRevisionAnnotation] = "fix"
	g.Expect(Member(kcp, &clusterv1.Cluster{}, nil).Slot).To(Equal(fleet.Slot{WaitingSince: since, ForBudget: true}))
	g.Expect(Member(kcp, &clusterv1.Cluster{Spec: clusterv1.ClusterSpec{Paused: new(true)}}, nil).Slot).To(BeZero())
}

func TestAMemberWhoseWorkersWaitIsWokenByItsStage(t *testing.T) {
	kcp := &controlplanev1.KubeadmControlPlane{}
	record.Write(&kcp.ObjectMeta, plan.Record{Details: plan.Details{WorkersArrived: plan.Since{Revision: "workers-1"}}})
	NewWithT(t).Expect(Member(kcp, &clusterv1.Cluster{}, nil).AwaitsStage).To(BeTrue())
}

func TestTroubleThatAChangeMayHaveCausedIsNotTolerable(t *testing.T) {
	g, kcp, cluster := NewWithT(t), &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}
	shown := func() fleet.Trouble { return Member(kcp, cluster, nil).Stage.Trouble }
	g.Expect(shown().Tolerable()).To(BeTrue(), "it is down")
	conditions.Set(kcp, metav1.Condition{Type: clusterv1.RollingOutCondition, Status: metav1.ConditionTrue})
	g.Expect(shown().Tolerable()).To(BeFalse(), "it is down in a rollout")
	cluster.Spec.Paused = new(true)
	g.Expect(shown().Tolerable()).To(BeFalse(), "its owner has paused it to find out why")
	cluster.Spec.Paused = nil

	kcp.Status.Conditions = []metav1.Condition{{Type: clusterv1.AvailableCondition, Status: metav1.ConditionTrue}}
	conditions.Set(cluster, metav1.Condition{Type: clusterv1.ClusterWorkersAvailableCondition, Status: metav1.ConditionFalse})
	g.Expect(shown()).To(Equal(fleet.WorkersUnavailable))
	conditions.Set(cluster, metav1.Condition{Type: clusterv1.ClusterWorkerMachinesUpToDateCondition, Status: metav1.ConditionFalse})
	g.Expect(shown()).To(Equal(fleet.WorkersOutdated))
	g.Expect(shown().Tolerable()).To(BeFalse())
}
