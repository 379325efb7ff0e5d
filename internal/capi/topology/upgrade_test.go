package topology_test

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/capi/topology"
)

func TestUpgradeSteps(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	class := &clusterv1.ClusterClass{}
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.32.9")).To(Equal([]string{"v1.32.9"}))
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.33.0")).Error().To(HaveOccurred(), "without a list, core goes one minor at most")

	class.Spec.KubernetesVersions = []string{"v1.31.2", "v1.31.7", "v1.32.1", "v1.32.5", "v1.33.4", "v1.34.1", "v1.34.3"}
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.34.1")).To(Equal([]string{"v1.32.5", "v1.33.4", "v1.34.1"}))
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.31.7")).To(Equal([]string{"v1.31.7"}))
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.31.2")).To(BeEmpty())
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.33.9")).Error().To(HaveOccurred(), "the class does not list the target")

	class.Spec.Upgrade.External.GenerateUpgradePlanExtension = "steps.example"
	g.Expect(topology.UpgradeSteps(ctx, class, "v1.31.2", "v1.34.1")).Error().To(MatchError(topology.ErrUpgradeExtension))
}
