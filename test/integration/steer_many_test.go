package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
)

func TestPluginSteersManyAtOnce(t *testing.T) {
	t.Parallel()
	const selector = "--selector=test=many"
	c := newClass(t, "many", []string{"v1.34.3"}, 1, 1)
	first, second := c.clusters[0], c.clusters[1]
	policy := c.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	c.Eventually(func() int64 { return get(c.story, policy.Name, &v1alpha1.RolloutPolicy{}).Status.ObservedGeneration }).ShouldNot(BeZero())
	c.ship("new", "100ms")
	c.each(func(s story) { s.awaitHeld(v1alpha1.AwaitingApprovalReason) })

	c.Expect(c.keelson("approve", selector, "--now")).To(exits(2, "add --reason"))
	c.Expect(c.keelson("approve", selector, "--revision=a")).To(exits(2, "for one control plane"))
	c.Expect(c.keelson("hold", "-l", "test=none")).To(exits(2, "nothing was changed"))
	c.Expect(c.keelson("hold", selector)).To(exits(2, "Hold 2 control planes?", "add --yes"))
	c.Expect(c.keelson("hold", selector, "--dry-run")).To(exits(0, "held (ManualHold)", "dry run"))
	c.Expect(first.annotation(v1alpha1.HoldAnnotation)()).To(BeEmpty())
	c.Expect(c.keelson("hold", selector, "--yes")).To(exits(0, first.kcp().Name+" is on hold", second.kcp().Name+" is on hold"))
	c.Expect(c.keelson("approve", selector, "--yes", "--reason=change 4711")).To(exits(0, "It still waits at: ManualHold"))
	c.Expect(c.keelson("history", first.cluster.Name)).To(exits(0, "approved by", `"change 4711"`))

	// The topology's hold would be put back, so that one control plane fails, and the other is resumed all the same.
	cluster := get(second, second.cluster.Name, &clusterv1.Cluster{})
	second.change(cluster, func() {
		cluster.Spec.Topology.ControlPlane.Metadata.Annotations = map[string]string{v1alpha1.HoldAnnotation: "in the topology"}
	})
	c.Expect(c.keelson("resume", selector, "--yes")).To(exits(2, first.kcp().Name+" is no longer on hold", "1 of 2 control planes failed: many/"+second.kcp().Name))
	first.Eventually(first.files).Should(ConsistOf("new"))
	c.Expect(second.files()).To(ConsistOf("old"))
	c.Expect(c.keelson("status", "--by-policy")).To(exits(0, "many:", "1 held", "ManualHold: many/"+second.cluster.Name))
}
