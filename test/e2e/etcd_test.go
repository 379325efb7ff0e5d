package e2e

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/api/meta"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/node"
)

// restraint is how long a controller must refrain from a wrong step: longer than upstream's slowest retry, 20 s.
const restraint = 25 * time.Second

// TestFaults shares one cluster. Each chapter finds it settled and leaves it so, and can be run alone.
func TestFaults(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "faults", Version: lab.NewVersion, Replicas: 3, Mutate: func(kcp *controlplanev1.KubeadmControlPlane) {
		// A kubelet then registers its Node through the load balancer, before its own etcd and API server run. From 1.36 on, none does.
		kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates = map[string]bool{"ControlPlaneKubeletLocalMode": false}
	}})
	s.settle()

	s.chapter("a learner is kept while its Machine joins", keepSlowLearner)
	s.chapter("a failed join's member goes before the next join", removeNamelessMember)
	s.chapter("a leader whose kubelet is down is remediated", remediateUnreachableLeader)
	s.chapter("a killed member counts as dead", func(s story) {
		waitForQuorum(s, (*node.Node).KillEtcd, (*node.Node).ReleaseEtcd)
	})
	s.chapter("a frozen member counts as dead", func(s story) {
		waitForQuorum(s, (*node.Node).FreezeEtcd, (*node.Node).ThawEtcd)
	})
	s.chapter("a member that is cut off counts as dead", func(s story) {
		waitForQuorum(s, func(n *node.Node) error { return n.CutOff(s.ctx) }, func(n *node.Node) error { return n.Heal(s.ctx) })
	})
	s.chapter("a rollout stops at a Node that is not Ready", stopAtUnreadyNode)
	s.chapter("a broken surge Machine goes first", replaceBrokenSurgeFirst)
}

func TestExternalEtcdMachineIsRemediated(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "external", Replicas: 2, ExternalEtcd: true})
	s.settle()
	s.checkHealth()
	victim := s.machineNames()[0]
	o := s.observe()

	s.must(s.node(victim).Kill())
	o.awaitCreated(1)
	s.settle()

	history := o.finish()
	s.Expect(history.Deleted).To(gomega.ConsistOf(victim))
	s.Expect(history.Created).To(gomega.HaveLen(1))
}

func keepSlowLearner(s story) {
	o := s.observe()
	joining, learner := o.stallNextJoin()
	s.Eventually(func() string { return s.machine(joining).Status.NodeRef.Name }).ShouldNot(gomega.BeEmpty(), "the Node of %s", joining)
	s.Consistently(s.memberIDs, restraint).Should(gomega.ContainElement(learner), "the learner was removed while its Machine was joining")

	s.must(s.node(joining).ReleaseEtcd())
	s.settle()
	s.Expect(o.finish().Created).To(gomega.ConsistOf(joining))
	s.Expect(s.memberIDs()).To(gomega.ContainElement(learner))
	s.expectEtcdMatchesMachines()
}

func removeNamelessMember(s story) {
	o := s.observe()
	failed, nameless := o.stallNextJoin()
	s.must(s.node(failed).Kill())
	s.must(env.Client.Delete(s.ctx, s.machine(failed)))

	next := o.awaitCreated(2)
	s.Expect(s.memberIDs()).NotTo(gomega.ContainElement(nameless), "%s was created while the nameless member remained", next)
	s.settle()
	s.Expect(o.finish().Created).To(gomega.ConsistOf(failed, next))
	s.expectEtcdMatchesMachines()
}

// stallNextJoin has a Machine replaced by one whose etcd does not start. It returns that Machine and its nameless member.
func (o observation) stallNextJoin() (machine string, member uint64) {
	o.t.Helper()
	o.must(o.cluster.HoldEtcdOfNextNode())
	o.must(env.Client.Delete(o.ctx, &o.machines()[0]))
	machine = o.awaitCreated(1)
	var nameless *etcdserverpb.Member
	o.Eventually(func() []*etcdserverpb.Member { return o.etcd().Members }).
		Should(gomega.ContainElement(gomega.HaveField("Name", ""), &nameless))
	return machine, nameless.ID
}

func remediateUnreachableLeader(s story) {
	s.checkHealth()
	leader := s.etcd().Leader
	o := s.observe()

	s.must(s.node(leader).StopKubelet())
	o.awaitCreated(1)
	s.settle()

	history := o.finish()
	s.Expect(history.Deleted).To(gomega.ConsistOf(leader))
	s.Expect(history.Created).To(gomega.HaveLen(1))
	s.expectEtcdMatchesMachines()
}

// waitForQuorum breaks one member and asks for another to be remediated, which would leave one live member of two.
func waitForQuorum(s story, breakMember, mendMember func(*node.Node) error) {
	s.checkHealth(func(check *clusterv1.MachineHealthCheck) { check.Spec.Checks = clusterv1.MachineHealthCheckChecks{} })
	names := s.machineNames()
	leader, marked, dead := names[0], names[1], s.node(names[2])
	s.must(s.cluster.MoveEtcdLeader(s.ctx, leader))
	members := s.memberIDs()
	o := s.observe()

	s.must(breakMember(dead))
	s.must(s.cluster.MarkUnhealthy(s.ctx, marked))
	s.Eventually(func() bool {
		return meta.IsStatusConditionFalse(s.machine(marked).Status.Conditions, clusterv1.MachineOwnerRemediatedCondition)
	}).Should(gomega.BeTrue(), "remediation of %s was never requested", marked)
	s.Consistently(o.deleted, restraint).Should(gomega.BeEmpty(), "a Machine was deleted while another member was dead")
	s.Expect(s.memberIDs()).To(gomega.Equal(members))

	s.must(mendMember(dead))
	o.awaitCreated(1)
	s.settle()
	s.Expect(o.finish().Deleted).To(gomega.ConsistOf(marked))
	s.expectEtcdMatchesMachines()
}

// checkHealth gives the cluster a MachineHealthCheck until the test ends.
func (s story) checkHealth(mutate ...func(*clusterv1.MachineHealthCheck)) {
	s.t.Helper()
	check, err := s.cluster.AddMachineHealthCheck(s.ctx, mutate...)
	s.must(err)
	s.t.Cleanup(func() { s.must(env.Client.Delete(context.WithoutCancel(s.ctx), check)) })
}

func (s story) memberIDs() []uint64 {
	s.t.Helper()
	var ids []uint64
	for _, member := range s.etcd().Members {
		ids = append(ids, member.ID)
	}
	slices.Sort(ids)
	return ids
}
