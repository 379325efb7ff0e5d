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
