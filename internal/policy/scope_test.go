package policy_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func TestAClustersOwnLabelsDoNotGetItIntoAnotherNamespacesPolicy(t *testing.T) {
	g := NewWithT(t)
	etcd := etcdPolicy(t, "platform", `{namespaceSelector: {matchLabels: {team: platform}}, defragment: {freePercent: 50, minSize: 1Ki}}`)
	rollout, errs := policy.Parse(&v1alpha1.RolloutPolicy{Spec: v1alpha1.RolloutPolicySpec{NamespaceSelector: etcd.Spec.NamespaceSelector}})
	g.Expect(errs).To(BeEmpty())
	platform := map[string]string{"team": "platform"}
	inside, outside := policy.Subject{NamespaceLabels: platform}, policy.Subject{ClusterLabels: platform}

	g.Expect(rollout.Selects(inside)).To(BeTrue())
	g.Expect(rollout.Selects(outside)).To(BeFalse())
	g.Expect(policy.EtcdFor([]v1alpha1.EtcdPolicy{etcd}, inside).Defragment).NotTo(BeZero())
	g.Expect(policy.EtcdFor([]v1alpha1.EtcdPolicy{etcd}, outside)).To(BeZero())
}
