package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/test/lab"
)

func (s story) markUnhealthy(name string) {
	s.t.Helper()
	s.must(s.cluster.MarkUnhealthy(s.ctx, name))
}

func (s story) remediate(name string) (replacement string) {
	s.t.Helper()
	history := s.record()
	s.markUnhealthy(name)
	return s.awaitReplaced(history, name).Created[0]
}

func TestRemediationKeepsToItsRetryLimit(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "retry", Replicas: 3, Mutate: func(k *kcp) { k.Spec.Remediation.MaxRetry = new(int32(1)) }})
	s.checkHealth()
	s.settle()
	second := s.remediate(s.names()[0])
	third := s.remediate(second)
	s.Expect(s.kcp().Status.LastRemediation).To(And(HaveField("Machine", second), HaveField("RetryCount", HaveValue(BeEquivalentTo(1)))))
	s.Expect(s.kcp().Annotations).NotTo(HaveKey(controlplanev1.RemediationInProgressAnnotation))

	history := s.record()
	s.markUnhealthy(third)
	s.Eventually(func() string {
		return conditions.GetReason(s.machine(third), clusterv1.MachineOwnerRemediatedCondition)
	}).Should(Equal("CannotBeRemediated"))
	s.Eventually(s.condition(clusterv1.RemediatingCondition)).Should(And(HavePrefix("True"), ContainSubstring("maxRetry")))
	s.expectUntouched(history)
}

func TestRemediatingASurplusMachineLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "surplus", Replicas: 5})
	s.checkHealth()
	s.settle()
	names := s.names()
	s.block(names[0])
	s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(3)) })
	s.Expect(s.awaitDeleting()).To(Equal(names[0]))
	s.markUnhealthy(names[4])
	s.Eventually(s.condition(clusterv1.RemediatingCondition)).Should(HavePrefix("True"))
	s.unblock(names[0])
	s.settle()
	s.Expect(s.names()).To(Equal(names[1:4]))
	s.Expect(s.events()).To(ContainElement(ContainSubstring(names[4] + ": it failed its health check")))
	s.Eventually(s.annotation(controlplanev1.RemediationInProgressAnnotation)).Should(BeEmpty())
	s.remediate(names[1])
}

func TestMissingTemplateStopsOnlyCreates(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "template", Replicas: 3})
	s.checkHealth()
	s.settle()
	names, history := s.names(), s.record()
	s.must(env.Client.Delete(s.ctx, env.NewMachineTemplate("template", "template")))
	s.markUnhealthy(names[0])
	s.Eventually(s.names).Should(Equal(names[1:]))
	s.Eventually(s.condition(clusterv1.ScalingUpCondition)).Should(And(HavePrefix("True"), ContainSubstring("DevMachineTemplate template does not exist")))
	s.Expect(s.kcp().Status.Replicas).To(HaveValue(BeEquivalentTo(2)))
	s.must(env.Client.Create(s.ctx, env.NewMachineTemplate("template", "template")))
	s.awaitReplaced(history, names[0])
}

func TestTheOnlyMachineDeletedByHandGetsASuccessorFirst(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "only"})
	s.settle()
	old, history := s.machines()[0], s.record()
	s.must(env.Client.Delete(s.ctx, &old))
	s.Expect(s.awaitReplaced(history, old.Name).Max).To(Equal(2))
	s.Expect(s.config(s.names()[0]).Spec.JoinConfiguration.ControlPlane).NotTo(BeNil(), "it joined, rather than run kubeadm init")
}

func TestOrphansAreAdoptedAndForeignMachinesRefused(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "adopt"})
	s.settle()
	name, history := s.names()[0], s.record()
	setOwners := func(owners ...metav1.OwnerReference) {
		machine := s.machine(name)
		s.change(machine, func() { machine.OwnerReferences = owners })
	}
	stranger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "adopt", Name: "stranger"}}
	s.must(env.Client.Create(s.ctx, stranger))
	setOwners(*metav1.NewControllerRef(stranger, corev1.SchemeGroupVersion.WithKind("ConfigMap")))
	s.Eventually(s.condition(clusterv1.ScalingUpCondition)).Should(ContainSubstring(`is controlled by ConfigMap "stranger"`))
	s.expectUntouched(history)

	setOwners()
	s.Eventually(func() bool { return metav1.IsControlledBy(s.machine(name), s.kcp()) }).Should(BeTrue())
	s.settle()
	s.expectUntouched(history)
}
