package integration_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// withoutHosts creates a template whose simulated machines get no host in time, and returns the edit that moves to it.
func (s story) withoutHosts() func(*kcp) {
	s.t.Helper()
	template := lab.NewSimulatedTemplate(s.cluster.Namespace, "no-hosts", time.Hour)
	s.must(env.Client.Create(s.ctx, template))
	return withTemplateNamed(template.GetName())
}

func withTemplateNamed(name string) func(*kcp) {
	return func(k *kcp) { k.Spec.MachineTemplate.Spec.InfrastructureRef.Name = name }
}

func TestLoweringMaxSurgeFreesARolloutThatWaitsForAHost(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "no-spare", Replicas: 3})
	s.settle()
	old, history := s.names(), s.record()
	s.patch(s.withoutHosts())
	s.Eventually(history).Should(HaveField("Created", HaveLen(1)))

	s.patch(func(k *kcp) { lab.SetMaxSurge(k, 0) })
	s.Eventually(history).WithTimeout(time.Minute).Should(HaveField("Created", HaveLen(2)))
	s.Expect(history().Deleted).To(HaveExactElements(history().Created[0], BeElementOf(old)))
}

// The simulated etcd takes no learner, so the same story at one replica is told on real nodes.
func TestARevertDropsAMachineThatHasNoHost(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "hostless", Replicas: 3})
	s.settle()
	old := s.names()
	s.patch(s.withoutHosts())
	s.Eventually(s.names).Should(HaveLen(4))
	s.patch(withTemplateNamed("hostless"))
	s.Eventually(s.names).WithTimeout(time.Minute).Should(Equal(old))
}

func TestMachinesThatNeverWorkUseUpTheRetriesForGood(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "burn", Replicas: 3, Mutate: func(k *kcp) {
		k.Spec.Remediation.MaxRetry, k.Spec.Remediation.MinHealthyPeriodSeconds = new(int32(0)), new(int32(1))
	}})
	s.checkHealth()
	s.settle()
	worked := s.remediate(s.names()[0])
	s.Eventually(func() bool { return conditions.IsTrue(s.machine(worked), clusterv1.MachineReadyCondition) }).Should(BeTrue())

	// A readiness gate that nothing sets keeps the next Machine from ever being ready.
	history := s.record()
	s.Consistently(history).Should(HaveField("Deleted", BeEmpty()))
	s.patch(func(k *kcp) {
		k.Spec.MachineTemplate.Spec.ReadinessGates = []clusterv1.MachineReadinessGate{{ConditionType: "NeverSet"}}
	})
	s.markUnhealthy(worked)
	s.Eventually(history).Should(HaveField("Created", HaveLen(1)))
	neverWorked := history().Created[0]
	s.Eventually(func() string { return s.machine(neverWorked).Status.Phase }).Should(Equal("Running"))
	s.Consistently(history).Should(HaveField("Deleted", ConsistOf(worked)))

	s.markUnhealthy(neverWorked)
	s.Eventually(s.condition(clusterv1.RemediatingCondition)).WithTimeout(time.Minute).Should(ContainSubstring("maxRetry"))
	s.Expect(history().Deleted).To(ConsistOf(worked))
}

func TestAnUpgradeThatWaitsKeepsKubeadmsBindings(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "bindings", Version: lab.PreviousVersion})
	s.settle()
	old := s.names()[0]
	s.block(old)
	s.patch(func(k *kcp) { k.Spec.Version = lab.LatestVersion })
	s.awaitDeleting()

	binding, key := &rbacv1.ClusterRoleBinding{}, client.ObjectKey{Name: "kubeadm:apiserver-kubelet-client"}
	s.must(s.workload().Get(s.ctx, key, binding))
	s.must(s.workload().Delete(s.ctx, binding))
	s.Eventually(func() error {
		// Nothing watches the binding, and this wait has no timer.
		s.annotate("example.com/poke", time.Now().String())
		return s.workload().Get(s.ctx, key, binding)
	}).WithTimeout(time.Minute).Should(Succeed())
	s.unblock(old)
	s.settle()
}
