package integration_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/twins"
)

// In these tests a tenant tries to get a change past a restricted policy that waits for approval.

// guarded is a story with that policy, which begins in a freeze.
type guarded struct {
	story
	policy *v1alpha1.RolloutPolicy
	tenant *lab.Cluster
}

func newGuarded(t *testing.T, spec lab.ClusterSpec) guarded {
	s := newCluster(t, spec)
	tenant, err := env.Tenant(s.ctx, s.cluster.Namespace)
	s.must(err)
	s.settle()
	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Restricted: true, Freezes: freezeNow})
	return guarded{story: s, policy: policy, tenant: tenant.Cluster(s.cluster.Namespace, s.cluster.Name)}
}

var freezeNow = []v1alpha1.Freeze{{From: "2000-01-01T00:00:00Z", Until: "2200-01-01T00:00:00Z"}}

func (g guarded) thaw() {
	g.change(g.policy, func() { g.policy.Spec.Freezes = nil })
}

func (g guarded) edit(mutate func(*kcp)) {
	g.t.Helper()
	g.must(g.tenant.Patch(g.ctx, mutate))
}

func (s story) approve(flags ...string) {
	s.t.Helper()
	s.Expect(s.keelson(append([]string{"approve", s.cluster.Name, "--yes"}, flags...)...)).To(exits(0))
}

func (s story) expedite() { s.approve("--now", "--reason=an emergency") }

// buildAnother has Keelson build a Machine in a way that no gate stops.
func (s story) buildAnother() (name string) {
	s.t.Helper()
	history, old := s.record(), s.names()[0]
	s.must(env.Client.Delete(s.ctx, s.machine(old)))
	return s.awaitReplaced(history, old).Created[0]
}

//keelson:core
func TestGateHoldsContentThatHasAnApprovedName(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, lab.ClusterSpec{Name: twins.Template, Mutate: twins.WithFile("first")})
	g.edit(twins.WithFile(twins.Reviewed))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	name := g.annotation(v1alpha1.PendingRevisionAnnotation)()
	// In a pause, only the webhook sees which content is approved.
	g.pause()
	g.annotate(v1alpha1.ApprovedRevisionAnnotation, name)
	g.edit(twins.WithFile(twins.Unseen))
	g.Expect(revision.Of(g.kcp()).Name).To(Equal(name), "the two must share a name")
	history := g.record()
	g.thaw()
	g.must(g.cluster.SetPaused(g.ctx, false))
	g.expectUntouched(history)
	g.Eventually(g.condition(v1alpha1.RolloutHeldCondition)).Should(ContainSubstring("has changed since it was approved"))

	g.edit(twins.WithFile(twins.Reviewed))
	g.Eventually(g.files).Should(ConsistOf(twins.Reviewed))
	g.settle()

	// The Machine now records the name that both have.
	g.edit(twins.WithFile(twins.Unseen))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	g.Expect(g.config(g.buildAnother()).Spec.Files).To(ConsistOf(HaveField("Content", twins.Reviewed)))
	g.approve()
	g.Eventually(g.files).Should(ConsistOf(twins.Unseen))
}

func TestGateHoldsASettingThatIsAddedBetweenAReviewAndItsApproval(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, lab.ClusterSpec{Name: "slipped"})
	g.edit(withFile("reviewed"))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	pending := g.annotation(v1alpha1.PendingRevisionAnnotation)
	reviewed, history := pending(), g.record()
	g.edit(func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageRepository = "unseen.invalid/coredns"
	})
	g.Eventually(pending).Should(HavePrefix(reviewed + "-"))
	g.annotate(v1alpha1.ApprovedRevisionAnnotation, reviewed)
	g.thaw()
	g.expectUntouched(history)
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
}

func TestGateHoldsARevisionWhoseApprovalIsSpent(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, lab.ClusterSpec{Name: "spent", Mutate: withFile("first")})
	g.edit(withFile("urgent"))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	g.expedite()
	g.Eventually(g.files).Should(ConsistOf("urgent"))
	g.thaw()
	g.edit(withFile("proper"))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	g.approve()
	g.Eventually(g.files).Should(ConsistOf("proper"))
	g.settle()

	g.change(g.policy, func() { g.policy.Spec.Freezes = freezeNow })
	history := g.record()
	g.edit(withFile("urgent"))
	g.expectUntouched(history)
	g.Eventually(g.condition(v1alpha1.RolloutHeldCondition)).Should(And(ContainSubstring("is spent"), ContainSubstring(v1alpha1.FrozenReason)))
	g.expedite()
	g.Eventually(g.files).Should(ConsistOf("urgent"))
}

func TestGateHoldsAChangeOfCoreDNS(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, lab.ClusterSpec{Name: "dnsgate"})
	history, image := g.record(), g.coreDNSImage()
	const field = "clusterConfiguration.dns.imageRepository"
	typo := func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageRepository = "typo.invalid/coredns"
	}
	manifest := g.writeManifest(manifestOf(lab.ClusterSpec{Name: "dnsgate"}, typo))
	planned, applied := g.keelson("plan", "-f", manifest), g.kubectlApply(manifest)
	g.Consistently(g.coreDNSImage).Should(Equal(image))
	g.Expect(g.kubeadmConfigText()).NotTo(ContainSubstring("typo.invalid"))
	g.Expect(planned).To(exits(0, "settings would change", field, v1alpha1.AwaitingApprovalReason))
	g.Expect(applied).To(And(ContainSubstring("replaces no Machine, but changes "+field), ContainSubstring(v1alpha1.AwaitingApprovalReason)))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)

	g.approve()
	g.awaitHeld(v1alpha1.FrozenReason)
	g.thaw()
	g.Eventually(g.coreDNSImage).Should(HavePrefix("typo.invalid/coredns"))
	g.Expect(g.keelson("history", "dnsgate")).To(exits(0, field))
	g.expectUntouched(history)
}

func TestGateKeepsWhatIsNotAdmittedFromANewMachine(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, lab.ClusterSpec{Name: "unadmitted"})
	bootTime := g.bootTime(g.names()[0])
	template := env.NewMachineTemplate("unadmitted", "unadmitted")
	g.must(env.Client.Delete(g.ctx, template))
	g.Eventually(func() error {
		return env.Client.Create(g.ctx, lab.NewSimulatedTemplate("unadmitted", "unadmitted", 7*time.Millisecond))
	}).Should(Succeed())
	// The only Machine ran kubeadm init, so nothing in joinConfiguration makes it outdated.
	g.edit(func(k *kcp) {
		join := &k.Spec.KubeadmConfigSpec.JoinConfiguration
		join.Discovery.BootstrapToken.APIServerEndpoint = "elsewhere.invalid:6443"
		join.NodeRegistration.KubeletExtraArgs = []bootstrapv1.Arg{lab.Arg("v", "9")}
	})
	g.Eventually(g.kcp).Should(Satisfy(func(k *kcp) bool { return k.Status.ObservedGeneration == k.Generation }))

	built := g.buildAnother()
	join := g.config(built).Spec.JoinConfiguration
	g.Expect([]any{join.Discovery.BootstrapToken.APIServerEndpoint, join.NodeRegistration.KubeletExtraArgs, g.bootTime(built)}).
		To(HaveExactElements(Not(ContainSubstring("elsewhere")), BeEmpty(), Equal(bootTime)))
	g.Eventually(g.condition(v1alpha1.RolloutHeldCondition)).Should(And(
		ContainSubstring("joinConfiguration.discovery"), ContainSubstring("the content of DevMachineTemplate unadmitted")))

	history := g.record()
	g.expedite()
	g.Expect(g.bootTime(g.awaitReplaced(history, built).Created[0])).To(Equal("7ms"))
}

func TestGateIsNotOpenedByWhatTheSpecHandsDown(t *testing.T) {
	t.Parallel()
	for key, value := range map[string]string{
		clusterv1.MachineCertificatesExpiryDateAnnotation: time.Now().Add(-time.Hour).UTC().Format(time.RFC3339),
		v1alpha1.RestoredFromAnnotation:                   "a-snapshot",
		clusterv1.RemediateMachineAnnotation:              "",
	} {
		name := fmt.Sprintf("handed-down-%d", len(key))
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			g := newGuarded(t, lab.ClusterSpec{Name: name})
			g.checkHealth()
			history, only := g.record(), g.names()[0]
			g.edit(func(k *kcp) {
				k.Spec.Rollout.Before.CertificatesExpiryDays = 7
				k.Spec.MachineTemplate.ObjectMeta.Annotations = map[string]string{key: value, "example.com/own": "passed on"}
			})
			g.Eventually(func() map[string]string { return g.machine(only).Annotations }).Should(HaveKey("example.com/own"))
			g.Expect(g.machine(only).Annotations).NotTo(HaveKey(key))
			g.Expect(g.config(only).Annotations).NotTo(HaveKeyWithValue(key, value))
			g.thaw()
			g.expectUntouched(history)
		})
	}
}

func TestGateHoldsWhileTheOnlyMachineIsOutOfSight(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, lab.ClusterSpec{Name: "hidden", Mutate: withFile("first")})
	admitted, history, only := g.annotation(v1alpha1.AdmittedRevisionAnnotation)(), g.record(), g.machine(g.names()[0])
	g.edit(withFile("pending"))
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	g.thaw()

	labels, owners := only.DeepCopy().Labels, only.OwnerReferences
	g.change(only, func() {
		delete(only.Labels, clusterv1.MachineControlPlaneLabel)
		only.OwnerReferences = nil
	})
	// A Machine that is no longer the control plane's wakes it no more, so this edit does.
	g.annotate("example.com/poke", "1")
	g.Eventually(g.condition(v1alpha1.WaitingCondition)).Should(ContainSubstring("NoMachinesLeft"))
	g.Expect(g.annotation(v1alpha1.AdmittedRevisionAnnotation)()).To(Equal(admitted))
	g.change(only, func() { only.Labels, only.OwnerReferences = labels, owners })
	g.awaitHeld(v1alpha1.AwaitingApprovalReason)
	g.Consistently(history).Should(HaveField("Created", Or(BeEmpty(), ConsistOf(only.Name))))
	g.Expect(g.files()).To(ConsistOf("first"))
}

func TestAMachineThatLosesItsLabelKeepsItsMember(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "unlabelled", Replicas: 3})
	s.settle()
	names := s.names()
	machine := s.machine(names[2])
	s.change(machine, func() { delete(machine.Labels, clusterv1.MachineControlPlaneLabel) })
	s.Eventually(s.names).Should(HaveLen(3))
	s.Consistently(s.names).Should(Equal(names))
	s.Expect(s.events()).NotTo(ContainElement(HavePrefix("RemoveMember")))
}

func TestGateWaitsForAPolicyThatIsNotRestoredYet(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "nopolicy", Mutate: withFile("first")})
	s.settle()
	newPolicy := func() *v1alpha1.RolloutPolicy {
		return &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: "nopolicy"}, Spec: v1alpha1.RolloutPolicySpec{
			ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"test": "nopolicy"}}, Start: v1alpha1.StartOnApproval,
		}}
	}
	t.Cleanup(func() { s.must(client.IgnoreNotFound(env.Client.Delete(context.WithoutCancel(s.ctx), newPolicy()))) })
	restoreWithoutPolicy := func() {
		s.pause()
		s.must(env.Client.Delete(s.ctx, newPolicy()))
		s.createAnew()
		s.Consistently(s.files).Should(ConsistOf("first"))
		s.awaitHeld(v1alpha1.AwaitingPolicyReason)
	}
	s.must(env.Client.Create(s.ctx, newPolicy()))
	s.patch(withFile("held"))
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)

	restoreWithoutPolicy()
	s.must(env.Client.Create(s.ctx, newPolicy()))
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)

	restoreWithoutPolicy()
	s.expedite()
	s.Eventually(s.files).Should(ConsistOf("held"))
	s.patch(withFile("free"))
	s.Eventually(s.files).Should(ConsistOf("free"))
}

func TestATenantsMadeUpStallHaltsNobody(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "halted", Mutate: withFile("first")})
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{MaxConcurrent: new(int32(1)), ProgressDeadline: "30m"})

	tenant, err := env.Tenant(s.ctx, "halter")
	s.must(err)
	spec := lab.ClusterSpec{Name: "empty", Namespace: "halter", Labels: map[string]string{"test": "halted"}}
	cluster, empty := env.NewCluster(spec), env.NewKCP(spec)
	cluster.Spec.Paused = new(true)
	empty.Labels = map[string]string{v1alpha1.SlotLabel: "true"}
	empty.Annotations = map[string]string{v1alpha1.ReplacementAnnotation: `{"started":"2020-01-01T00:00:00Z","revision":"0123456789","due":3}`}
	s.must(tenant.Client.Create(s.ctx, cluster))
	s.must(tenant.Client.Create(s.ctx, empty))

	history := s.record()
	s.patch(withFile("second"))
	s.Eventually(func() any {
		s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).NotTo(ContainSubstring("halter/empty"))
		return history().Created
	}).ShouldNot(BeEmpty())
}

func TestAPolicySelectsByANamespacesLabels(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "by-namespace", Mutate: withFile("first")})
	s.settle()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.cluster.Namespace}}
	platform := map[string]string{"team": "platform"}
	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, NamespaceSelector: &metav1.LabelSelector{MatchLabels: platform}})
	counts := func() v1alpha1.RolloutPolicyStatus { return get(s, policy.Name, &v1alpha1.RolloutPolicy{}).Status }
	s.change(namespace, func() { namespace.Labels = platform })
	s.Eventually(counts).Should(HaveField("Current", BeEquivalentTo(1)))
	s.patch(withFile("second"))
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)

	s.change(namespace, func() { delete(namespace.Labels, "team") })
	s.Eventually(s.files).Should(ConsistOf("second"))
	s.Eventually(counts).Should(And(HaveField("Current", BeZero()), HaveField("Held", BeZero()), HaveField("Rolling", BeZero())))
}
