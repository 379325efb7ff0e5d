package e2e

import (
	"slices"
	"testing"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/test/lab"
)

func TestClusterWithoutCNIComesUpAndRolls(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "no-cni", Replicas: 3, Mutate: runBeforeKubeadm(lab.RemoveCNI)})
	s.awaitThreeCurrentMembers()
	old := s.machineNames()
	o := s.observe()

	s.patch(runBeforeKubeadm(lab.RemoveCNI, "echo changed"))
	o.awaitCreated(3)
	s.awaitThreeCurrentMembers()

	history := o.finish()
	s.expectReplacedOnce(history, old)
	s.Expect(history.Min).To(gomega.Equal(3), "fewest Machines at once")
	s.expectEtcdMatchesMachines()
	for _, node := range s.nodes() {
		s.Expect(readiness(node)).To(gomega.Equal(corev1.ConditionFalse), "the readiness of %s, which has no CNI", node.Name)
	}
}

func stopAtUnreadyNode(s story) {
	original := s.machineNames()
	o := s.observe()

	s.patch(runBeforeKubeadm(lab.RemoveCNI))
	unready := o.awaitCreated(1)
	s.awaitConditions(unready, controlPlaneConditions...)
	s.Consistently(o.deleted, restraint).Should(gomega.BeEmpty(), "a Ready Node was given up for one that is not")

	s.patch(runBeforeKubeadm())
	s.settle()
	history := o.finish()
	s.Expect(history.Created).To(gomega.ConsistOf(unready))
	s.Expect(history.Deleted).To(gomega.ConsistOf(unready))
	s.Expect(s.machineNames()).To(gomega.Equal(original))
	s.expectEtcdMatchesMachines()
}

// replaceBrokenSurgeFirst makes two bad edits and then a good one, so that one full rollout serves both kinds of broken Machine.
func replaceBrokenSurgeFirst(s story) {
	original := s.machineNames()
	o := s.observe()

	s.patch(runBeforeKubeadm("exit 1"))
	neverJoins := o.awaitCreated(1)
	s.awaitConditions(neverJoins, clusterv1.MachineInfrastructureReadyCondition)

	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
		runBeforeKubeadm()(kcp)
		// The webhook lets this through as a duration, and only the API server knows that it may not be negative.
		setRequestTimeout(kcp, "-1s")
	})
	badFlag := o.awaitCreated(2)
	s.Expect(o.deleted()).To(gomega.Equal([]string{neverJoins}), "deleted Machines")
	// Its API server crashes, but its etcd member votes.
	s.Eventually(func() any { return s.etcd().Members }).
		Should(gomega.ContainElement(gomega.And(gomega.HaveField("Name", badFlag), gomega.HaveField("IsLearner", false))))

	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) { setRequestTimeout(kcp, "2m") })
	s.settle()
	history := o.finish()
	s.Expect(history.Deleted).To(gomega.HaveLen(5))
	s.Expect(history.Deleted[:2]).To(gomega.Equal([]string{neverJoins, badFlag}), "the first Machines deleted")
	s.Expect(history.Deleted[2:]).To(gomega.ConsistOf(original))
	s.Expect(history.Max).To(gomega.Equal(4), "most Machines at once")
	s.Expect(history.Min).To(gomega.Equal(3), "fewest Machines at once")
	s.expectEtcdMatchesMachines()
}

func runBeforeKubeadm(commands ...string) func(*controlplanev1.KubeadmControlPlane) {
	return func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.KubeadmConfigSpec.PreKubeadmCommands = commands
	}
}

func setRequestTimeout(kcp *controlplanev1.KubeadmControlPlane, value string) {
	args := &kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs
	*args = append(slices.DeleteFunc(*args, func(arg bootstrapv1.Arg) bool { return arg.Name == "request-timeout" }), lab.Arg("request-timeout", value))
}

// controlPlaneConditions are all true once a Machine's control plane runs, whether or not its Node is Ready.
var controlPlaneConditions = []string{
	controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition,
	controlplanev1.KubeadmControlPlaneMachineControllerManagerPodHealthyCondition,
	controlplanev1.KubeadmControlPlaneMachineSchedulerPodHealthyCondition,
	controlplanev1.KubeadmControlPlaneMachineEtcdPodHealthyCondition,
	controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition,
}

func (s story) awaitConditions(machineName string, conditions ...string) {
	s.t.Helper()
	s.Eventually(func() []string { return untrue(s.machine(machineName), conditions) }).
		Should(gomega.BeEmpty(), "conditions of %s that are not true", machineName)
}

// awaitThreeCurrentMembers stands in for settle where no Machine can be Ready.
func (s story) awaitThreeCurrentMembers() {
	s.t.Helper()
	s.Eventually(func(g gomega.Gomega) {
		kcp, err := s.cluster.KCP(s.ctx)
		g.Expect(err).NotTo(gomega.HaveOccurred())
		g.Expect(kcp.Status.ObservedGeneration).To(gomega.Equal(kcp.Generation))
		g.Expect(ptr.Deref(kcp.Status.UpToDateReplicas, 0)).To(gomega.BeEquivalentTo(3))
		machines := s.machines()
		g.Expect(lab.Names(machines)).To(gomega.HaveLen(3))
		for _, machine := range machines {
			g.Expect(untrue(&machine, controlPlaneConditions)).To(gomega.BeEmpty(), "conditions of %s that are not true", machine.Name)
		}
	}).Should(gomega.Succeed())
}

func untrue(machine *clusterv1.Machine, conditions []string) []string {
	return slices.DeleteFunc(slices.Clone(conditions), func(condition string) bool {
		return meta.IsStatusConditionTrue(machine.Status.Conditions, condition)
	})
}

func readiness(node corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return corev1.ConditionUnknown
}
