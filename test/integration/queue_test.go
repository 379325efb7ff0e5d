package integration_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestAQueueForOnePolicyDoesNotBlockAnother(t *testing.T) {
	t.Parallel()
	in := func(name string, policies ...string) story {
		labels := map[string]string{}
		for _, policy := range policies {
			labels[policy] = "yes"
		}
		return newCluster(t, lab.ClusterSpec{Name: name, Namespace: "queue", Labels: labels, Mutate: withFile("old")})
	}
	a, b, c := in("queue-a", "queue-x"), in("queue-b", "queue-x", "queue-y"), in("queue-c", "queue-y")
	for _, name := range []string{"queue-x", "queue-y"} {
		policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.RolloutPolicySpec{
			ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{name: "yes"}}, MaxConcurrent: new(int32(1)),
		}}
		a.must(env.Client.Create(a.ctx, policy))
		t.Cleanup(func() { a.must(env.Client.Delete(context.WithoutCancel(a.ctx), policy)) })
	}
	for _, s := range []story{a, b, c} {
		s.settle()
	}

	blocked := a.names()
	a.block(blocked...)
	a.patch(withFile("new"))
	a.awaitDeleting()
	a.annotate(clusterv1.PausedAnnotation, "true")
	b.patch(withFile("new"))
	b.awaitHeld(v1alpha1.FleetBudgetReason)
	c.patch(withFile("new"))
	c.Eventually(c.files).Should(ConsistOf("new"))
	b.Expect(b.condition(v1alpha1.RolloutHeldCondition)()).To(ContainSubstring("queue/queue-a"))
	b.Expect(b.files()).To(ConsistOf("old"))
	a.Expect(a.kcp().Labels).To(HaveKey(v1alpha1.SlotLabel))
	b.Expect(b.kcp().Labels).NotTo(HaveKey(v1alpha1.SlotLabel))

	a.unblock(blocked...)
	a.annotate(clusterv1.PausedAnnotation, "")
	b.Eventually(b.files).Should(ConsistOf("new"))
}
