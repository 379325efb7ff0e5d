package e2e

import (
	"context"
	"testing"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/test/lab"
)

func TestTutorial(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{
		Namespace: "default", Name: "demo", Version: lab.OldVersion, Replicas: 3, Images: []string{env.NodeHelperArchive()},
	})
	s.settle()
	s.applyPolicy(s.startStore().NewPolicy("demo"))
	t.Cleanup(func() { _, _ = env.Kubectl(context.Background(), "delete", "rolloutpolicy", "tutorial") })
	machines := s.machineNames()
	follow := func(heading string) string { return shell(t, env.Management, documented(t, "tutorial.md", heading)) }

	s.Expect(follow("Start a cluster")).To(gomega.ContainSubstring("leader"))
	follow("Make changes wait")
	s.Expect(follow("Change a flag")).To(gomega.And(
		gomega.ContainSubstring("updates 3 control-plane Machines in place"), gomega.ContainSubstring("held (AwaitingApproval)")))
	s.Expect(follow("Approve it")).To(gomega.ContainSubstring("keep events for longer"))
	s.Expect(s.commandsOf(order.APIServer)).To(gomega.HaveEach(gomega.ContainElement("--event-ttl=2h")))
	follow("Rehearse a restore")
	s.Eventually(s.machineNames).Should(gomega.Equal(machines))
}
