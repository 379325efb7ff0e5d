package integration_test

import (
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// These tests try the ways in which a change might get round what holds it.

// delayHosts keeps the hosts of new Machines from starting. The returned function lets them start.
func (s story) delayHosts() (start func()) {
	s.t.Helper()
	var started atomic.Bool
	s.interceptFromNowOn("devmachines", func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if started.Load() {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		pause := `[{"op": "add", "path": "/metadata/annotations/cluster.x-k8s.io~1paused", "value": ""}]`
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(pause)}
	})
	return func() {
		started.Store(true)
		_, err := env.Kubectl(s.ctx, "annotate", "devmachines", "--all", "-n", s.cluster.Namespace, clusterv1.PausedAnnotation+"-")
		s.must(err)
	}
}

//keelson:core
func TestAVersionTakenBackDuringAPauseCostsTheNewerMachine(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "withdrawn", Version: lab.OldVersion, Mutate: withFile("old")})
	s.settle()
	history, startHosts := s.record(), s.delayHosts()
	s.patch(func(k *kcp) {
		withFile("new")(k)
		k.Spec.Version = lab.NewVersion
	})
	s.Eventually(history).Should(HaveField("Created", HaveLen(1)))
	newer := history().Created[0]
	s.Eventually(func() string { return s.machine(newer).Status.Phase }).Should(Equal("Provisioning"))
	s.pause()
	s.patch(func(k *kcp) { k.Spec.Version = lab.OldVersion })
	// The newer Machine joins before the control plane's controller gets to see the edit.
	s.annotate(clusterv1.PausedAnnotation, "true")
	s.must(s.cluster.SetPaused(s.ctx, false))
	startHosts()
	s.Eventually(func() string { return s.machine(newer).Status.Phase }).Should(Equal("Running"))
	s.annotate(clusterv1.PausedAnnotation, "")

	s.Eventually(history).ShouldNot(HaveField("Deleted", BeEmpty()))
	s.Expect(history().Deleted[0]).To(Equal(newer))
	s.settle()
	s.Expect(s.machines()).To(ConsistOf(HaveField("Spec.Version", lab.OldVersion)))
}

func TestAChangeIsHeldAgainWhenTheVersionThatReleasedItIsTakenBack(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "takenback", Version: lab.OldVersion, Mutate: withFile("old")})
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartWithVersionChange})
	old, history, startHosts := s.names(), s.record(), s.delayHosts()
	s.patch(withFile("new"))
	s.awaitHeld(v1alpha1.AwaitingVersionChangeReason)
	s.patch(func(k *kcp) { k.Spec.Version = lab.NewVersion })
	s.Eventually(s.names).Should(HaveLen(2))
	s.patch(func(k *kcp) { k.Spec.Version = lab.OldVersion })
	s.Eventually(s.kcp).Should(Satisfy(func(k *kcp) bool { return k.Status.ObservedGeneration == k.Generation }))
	s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).To(HavePrefix("True/" + v1alpha1.AwaitingVersionChangeReason))

	startHosts()
	s.Eventually(s.names).Should(Equal(old))
	s.Consistently(history).Should(HaveField("Created", HaveLen(1)))
	s.Expect(s.kubeadmConfig().KubernetesVersion).To(Equal(lab.OldVersion))
}

//keelson:core
func TestOnlyAnApprovalAdmits(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "unapproved", Mutate: withFile("first")})
	s.settle()
	const deadline = 2 * time.Second
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, ProgressDeadline: v1alpha1.Duration(deadline.String())})
	first, old := s.kcp(), s.names()
	s.block(old...)
	s.patch(withFile("second"))
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	second := s.annotation(v1alpha1.PendingRevisionAnnotation)()
	s.annotate(v1alpha1.ApprovedRevisionAnnotation, second)
	s.awaitDeleting()

	step := s.steps()
	expectHeld := func(s story) {
		s.t.Helper()
		s.Consistently(s.files).Should(ConsistOf("second"))
		s.awaitHeld(v1alpha1.AwaitingApprovalReason)
		s.Eventually(s.annotation(v1alpha1.AdmittedRevisionAnnotation)).Should(Equal(second))
	}
	step("not a deadline that passes while every Machine is healthy", func(s story) {
		s.Eventually(s.condition(v1alpha1.RolloutStalledCondition)).Should(HavePrefix("True"))
		s.pause()
		s.patch(withFile("third"))
		s.unblock(old...)
		s.must(s.cluster.SetPaused(s.ctx, false))
		s.Eventually(s.names).ShouldNot(ContainElement(old[0]))
		expectHeld(s)
	})
	step("not an admitted-revision that is set by hand", func(s story) {
		s.annotate(v1alpha1.AdmittedRevisionAnnotation, s.annotation(v1alpha1.PendingRevisionAnnotation)())
		expectHeld(s)
	})
	step("not an old copy of the object", func(s story) {
		s.patch(func(k *kcp) { k.Annotations, k.Spec = first.Annotations, first.Spec })
		expectHeld(s)
	})
}

func TestAMachineThatIsDueAtBirthStopsTheRollout(t *testing.T) {
	t.Parallel()
	// A simulated machine's certificates last a year, whatever the spec asks for.
	s := newCluster(t, lab.ClusterSpec{Name: "birth", Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.CertificateValidityPeriodDays = 1000
	}})
	s.settle()
	s.Eventually(func() bool { return s.machines()[0].Status.CertificatesExpiryDate.IsZero() }).Should(BeFalse())
	history := s.record()
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	s.patch(func(k *kcp) { k.Spec.Rollout.Before.CertificatesExpiryDays = 400 })
	s.expectUntouched(history)
	s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(And(HavePrefix("True/"+v1alpha1.DueAtBirthReason), ContainSubstring("certificatesExpiryDays is 400")))
}

func TestAClusterThatDoesNotSayWhetherItManagesOthersLiftsNoBlock(t *testing.T) {
	t.Parallel()
	s, link, _ := newClusterBehindATunnel(t, lab.ClusterSpec{Name: "role", Version: lab.OldVersion})
	admitted, history := s.annotation(v1alpha1.AdmittedRevisionAnnotation)(), s.record()
	link.setCut(true)
	s.patch(func(k *kcp) { k.Spec.Version = lab.NewVersion })
	s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).ShouldNot(BeEmpty())
	s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).To(And(HavePrefix("True/"+v1alpha1.VersionBlockedReason), ContainSubstring("did not answer")))
	s.Expect(s.annotation(v1alpha1.AdmittedRevisionAnnotation)()).To(Equal(admitted))
	link.setCut(false)
	s.Eventually(history).Should(HaveField("Deleted", HaveLen(1)))
}
