package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func (r *repository) withPlainWorker() {
	if r.class == nil {
		r.addDeployment("old", lab.OldVersion)
		return
	}
	r.manifest.Spec.Topology.Workers = r.class.NewCluster(lab.TopologySpec{Workers: 1}).Spec.Topology.Workers
}

func (s story) workers() []clusterv1.Machine {
	s.t.Helper()
	workers, err := s.cluster.Workers(s.ctx)
	s.must(err)
	return workers
}

func runningAt(version string) OmegaMatcher {
	return And(HaveField("Spec.Version", version), HaveField("Status.Phase", "Running"))
}

// commitVersion waits until a topology's version has reached the control plane, and Cluster API's check is back in force.
func (r *repository) commitVersion(version string) (warnings []string) {
	r.t.Helper()
	r.setVersion(version)
	warnings = r.reconcile()
	r.Eventually(r.kcp).Should(HaveField("Spec.Version", version))
	r.Eventually(r.stored).ShouldNot(HaveField("Annotations", HaveKey(HavePrefix("unsafe."))))
	return warnings
}

//keelson:core
func TestAHeldVersionIsWithdrawn(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "version-withdrawn", true, (*repository).withPlainWorker)
	r.settle()
	r.awaitOnlyWorker("")
	history := r.record()
	r.manifest.Annotations = onHold("until Saturday")
	r.commitVersion(lab.NewVersion)
	r.awaitHeld(v1alpha1.ManualHoldReason)

	r.t.Log("the workers scale meanwhile, at the running version")
	r.manifest.Spec.Topology.Workers.MachineDeployments[0].Replicas = new(int32(2))
	r.reconcile()
	r.Eventually(r.workers).Should(And(HaveLen(2), HaveEach(runningAt(lab.OldVersion))))

	r.Expect(r.commitVersion(lab.OldVersion)).To(ContainElement(ContainSubstring("withdraws version " + lab.NewVersion)))
	r.Eventually(func() bool { return conditions.IsTrue(r.stored(), clusterv1.ClusterTopologyReconciledCondition) }).Should(BeTrue())
	r.manifest.Annotations = nil
	r.reconcile()
	r.settle()
	r.expectUntouched(history)
	r.Expect(history().Events).To(HaveEach(HaveField("Version", lab.OldVersion)))

	r.t.Log("Git owns the workers' number again")
	r.manifest.Spec.Topology.Workers.MachineDeployments[0].Replicas = new(int32(1))
	r.reconcile()
	r.Eventually(r.workers).Should(HaveLen(1))
}

func TestAHeldVersionIsSuperseded(t *testing.T) {
	t.Parallel()
	const urgent = "v1.33.7"
	r := newRepository(t, "superseded", true)
	r.settle()
	old, history := r.names(), r.record()
	r.manifest.Annotations = onHold("until Saturday")
	for _, version := range []string{"v1.33.5", "v1.33.6", lab.NewVersion, urgent} {
		r.commitVersion(version)
		r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(saying("True/ManualHold", "to "+version))
	}
	expectRefused := func(version string) {
		r.setVersion(version)
		_, err := r.apply()
		r.Expect(err).To(MatchError(ContainSubstring("spec.topology.version")))
	}
	r.t.Log("nothing goes below what runs")
	expectRefused("v1.33.1")

	r.setVersion(urgent)
	r.manifest.Annotations = nil
	r.reconcile()
	r.awaitReplaced(history, old...)
	r.Expect(r.machines()).To(ConsistOf(runningAt(urgent)))
	expectRefused(lab.OldVersion)
}

func TestAHoldIsLiftedInAnUpgradeAcrossMinors(t *testing.T) {
	t.Parallel()
	versions := []string{"v1.31.9", "v1.32.5", lab.OldVersion, lab.NewVersion}
	r := newRepository(t, "lifted", true, func(r *repository) {
		r.class.ClusterClass.Spec.KubernetesVersions = versions
		r.setVersion(versions[0])
	})
	r.settle()
	metadata := &r.manifest.Spec.Topology.ControlPlane.Metadata
	metadata.Annotations = onHold("review")
	r.reconcile()
	r.Eventually(r.annotation(v1alpha1.HoldAnnotation)).Should(Equal("review"))
	r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	r.setVersion(lab.NewVersion)
	r.reconcile()
	r.awaitHeld(v1alpha1.ManualHoldReason)

	metadata.Annotations = nil
	r.reconcile()
	r.awaitHeld(v1alpha1.AwaitingApprovalReason)
	metadata.Annotations = map[string]string{v1alpha1.ApprovedRevisionAnnotation: r.annotation(v1alpha1.PendingRevisionAnnotation)()}
	r.reconcile()
	r.Eventually(r.machines).Should(ConsistOf(runningAt(lab.NewVersion)))

	r.t.Log("Cluster API would put that approval back over one from the plugin")
	r.editConfig("later", func(config *bootstrapv1.KubeadmConfigSpec) { config.PostKubeadmCommands = []string{"true"} })
	r.reconcile()
	r.awaitHeld(v1alpha1.AwaitingApprovalReason)
	r.Expect(r.keelson("approve", r.cluster.Name, "--yes")).To(exits(2, "spec.topology.controlPlane.metadata"))
}

func TestAnUpgradeThatHasBegunOutlastsItsWindow(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "outlasts", true, (*repository).withPlainWorker, func(r *repository) {
		r.manifest.Spec.Topology.ControlPlane.Replicas = new(int32(3))
	})
	r.settle()
	r.awaitOnlyWorker("")
	policy, old := r.gateWorkers(v1alpha1.RolloutPolicySpec{}), r.names()
	r.block(old...)
	r.commitVersion(lab.NewVersion)
	r.awaitDeleting()
	r.change(policy, func() { policy.Spec.Windows = []v1alpha1.Window{{Schedule: "0 0 29 2 *", Duration: "1m"}} })
	r.unblock(old...)
	r.Eventually(r.workers, "5m").Should(ConsistOf(runningAt(lab.NewVersion)))
	r.Expect(r.machines()).To(HaveEach(runningAt(lab.NewVersion)))

	r.t.Log("the next change waits for the window")
	r.commitVersion("v1.34.4")
	r.awaitHeld(v1alpha1.OutsideWindowReason)
}

func TestOneCommitToAClassAndItsClusterIsOneRollout(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "one-commit", true)
	r.settle()
	old, history := r.names(), r.record()
	r.editConfig("second", func(config *bootstrapv1.KubeadmConfigSpec) { config.PostKubeadmCommands = []string{"true"} })
	r.reconcile()
	r.Eventually(r.kcp).WithPolling(restraint / 40).Should(HaveField("Spec.KubeadmConfigSpec.PostKubeadmCommands", HaveLen(1)))
	// The second write of the commit comes only now that the first has reached the control plane.
	r.commitVersion("v1.33.5")
	r.Eventually(r.machines).Should(ConsistOf(runningAt("v1.33.5")))
	r.awaitReplaced(history, old...)
}
