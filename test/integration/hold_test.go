package integration_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

//keelson:core
func TestHoldStopsReplacementsButNotRepairOrWorkers(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "hold", Replicas: 3, Mutate: withFile("old")})
	s.checkHealth()
	s.settle()
	history := s.record()
	s.annotate(v1alpha1.HoldAnnotation, "freeze\x1b[31m")
	s.patch(func(k *kcp) {
		withFile("new")(k)
		setGates(map[string]bool{"RootlessControlPlane": true})(k)
	})
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).To(And(ContainSubstring(vipPath), ContainSubstring(`"freeze\x1b[31m"`), ContainSubstring("3 Machines")))
	s.Expect(s.condition(clusterv1.RollingOutCondition)()).To(HavePrefix("False"))
	s.Expect(env.Kubectl(s.ctx, "patch", "kcp", "hold", "-n", "hold", "--dry-run=server", "--type=merge", "-p", `{"spec":{"version":"v1.35.0"}}`)).
		To(And(ContainSubstring("ManualHold"), Not(ContainSubstring("workers"))), "it has no worker that could wait")
	s.expectUntouched(history)

	s.remediate(s.names()[0])
	s.Expect(s.files()).To(HaveEach("old"))
	s.Expect(s.kubeadmConfig().FeatureGates).NotTo(HaveKey("RootlessControlPlane"))
	_, err := s.cluster.AddMachineDeployment(s.ctx, lab.NewVersion, 1)
	s.must(err)
	s.Eventually(s.cluster.Workers).WithContext(s.ctx).WithTimeout(time.Minute).Should(HaveLen(1))

	// A hold in the middle lets the replacement under way finish, and no other begin.
	old, history := s.names(), s.record()
	s.block(old...)
	s.annotate(v1alpha1.HoldAnnotation, "")
	first := s.awaitDeleting()
	s.annotate(v1alpha1.HoldAnnotation, "again")
	s.unblock(old...)
	s.awaitReplaced(history, first)
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.expectUntouched(s.record())
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.awaitReplaced(history, old...)
	s.Expect(s.files()).To(HaveEach("new"))
}

func TestApprovalReleasesOnlyItsOwnRevision(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "approve", Mutate: withFile("first")})
	s.settle()
	object := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Soak: "40s"})
	old, history := s.names(), s.record()
	s.patch(withFile("second"))
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	second := s.annotation(v1alpha1.PendingRevisionAnnotation)()
	s.patch(withFile("third"))
	s.annotate(v1alpha1.ApprovedRevisionAnnotation, second)
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	s.expectUntouched(history)
	s.Eventually(func() v1alpha1.RolloutPolicyStatus { return get(s, object.Name, object).Status }).Should(HaveField("Held", BeEquivalentTo(1)))

	s.annotate(v1alpha1.ApprovedRevisionAnnotation, s.annotation(v1alpha1.PendingRevisionAnnotation)())
	s.Eventually(s.events).Should(ContainElement(HavePrefix("WaitingForSoak")))
	s.awaitReplaced(history, old...)
	s.Expect(s.files()).To(ConsistOf("third"))
	s.Eventually(func() map[string]string { return s.kcp().Annotations }).ShouldNot(Or(HaveKey(v1alpha1.PendingRevisionAnnotation), HaveKey(v1alpha1.ReplacementAnnotation)))
}

func TestWindowWakesTheController(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "window"})
	s.settle()
	zone, err := time.LoadLocation("Asia/Tokyo")
	s.must(err)
	opens := time.Now().Add(75 * time.Second).Truncate(time.Minute).In(zone)
	s.addPolicy(v1alpha1.RolloutPolicySpec{Windows: []v1alpha1.Window{{Schedule: opens.Format("4 15 * * *"), Duration: "1h", TimeZone: zone.String()}}})
	old, history := s.names(), s.record()
	s.patch(withFile("new"))
	s.awaitHeld(v1alpha1.OutsideWindowReason)
	s.Eventually(env.Kubectl).WithArguments(s.ctx, "get", "rolloutpolicies", "window").Should(ContainSubstring(opens.UTC().Format(time.RFC3339)))
	s.awaitReplaced(history, old...)
	s.Expect(s.machines()[0].CreationTimestamp.Time).To(BeTemporally(">=", opens))
}

func TestExpiringCertificatesRollAtTheAdmittedRevisionDespiteAHold(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "expiry", Mutate: withFile("old")})
	s.settle()
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	s.patch(func(k *kcp) {
		withFile("new")(k)
		k.Spec.Rollout.Before.CertificatesExpiryDays = 7
	})
	s.awaitHeld(v1alpha1.ManualHoldReason)
	machine, history := s.machine(s.names()[0]), s.record()
	due := time.Now().Add(10 * time.Second).Truncate(time.Second)
	s.change(machine, func() {
		machine.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] = due.Add(7 * 24 * time.Hour).Format(time.RFC3339)
	})
	s.awaitReplaced(history, machine.Name)
	s.Expect(s.machines()[0].CreationTimestamp.Time).To(BeTemporally(">=", due))
	s.Expect(s.files()).To(ConsistOf("old"))
}

func TestDamagedRevisionHoldsTheRolloutButNotRepair(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "damage", Replicas: 3, Mutate: withFile("old")})
	s.checkHealth()
	s.settle()
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	s.patch(withFile("new"))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	stored := get(s, "damage-revision-"+s.annotation(v1alpha1.AdmittedRevisionAnnotation)(), &corev1.Secret{})
	s.change(stored, func() { stored.Data["revision.json"] = []byte("{") })
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.awaitHeld(v1alpha1.RevisionUnavailableReason)
	s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).To(ContainSubstring(stored.Name))
	s.remediate(s.names()[0])
	s.Expect(s.files()).To(HaveEach("old"))

	s.annotate(v1alpha1.AdmittedRevisionAnnotation, "")
	s.settle()
	s.Expect(s.files()).To(HaveEach("new"))

	// While the spec still says what a Secret held, it is mended unasked.
	stored = get(s, "damage-revision-"+s.annotation(v1alpha1.AdmittedRevisionAnnotation)(), &corev1.Secret{})
	whole := maps.Clone(stored.Data)
	s.change(stored, func() { stored.Labels, stored.Data["revision.json"] = nil, []byte("{") })
	s.Eventually(func() []byte { return get(s, stored.Name, &corev1.Secret{}).Data["revision.json"] }).Should(Equal(whole["revision.json"]))
}

//keelson:core
func TestBadPolicyIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	window := func(w v1alpha1.Window) v1alpha1.RolloutPolicySpec {
		return v1alpha1.RolloutPolicySpec{Windows: []v1alpha1.Window{w}}
	}
	for field, spec := range map[string]v1alpha1.RolloutPolicySpec{
		"spec.windows[0].schedule": window(v1alpha1.Window{Schedule: "at night", Duration: "1h"}),
		"spec.windows[0].timeZone": window(v1alpha1.Window{Schedule: "0 2 * * *", Duration: "1h", TimeZone: "Mars/Olympus"}),
		"spec.windows[0].duration": window(v1alpha1.Window{Schedule: "0 2 * * *", Duration: "2d"}),
		"spec.clusterSelector":     {ClusterSelector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}}},
	} {
		err := env.Client.Create(t.Context(), &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: "bad"}, Spec: spec}, client.DryRunAll)
		NewWithT(t).Expect(err).To(And(Satisfy(apierrors.IsForbidden), MatchError(ContainSubstring(field))))
	}
	s := storyOf(t, nil)
	s.Expect(s.metrics()).To(MatchRegexp(`keelson_admission_refusals_total\{webhook=".*rolloutpolicy"\} [4-9]`))
}

func TestHeldChangeAndRestartSurviveAMove(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "move", Mutate: withFile("old")})
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	s.annotate(v1alpha1.HoldAnnotation, "moving")
	after := metav1.NewTime(s.machines()[0].CreationTimestamp.Add(time.Second))
	s.patch(func(k *kcp) {
		withFile("new")(k)
		k.Spec.Rollout.After = after
	})
	s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(ContainSubstring("rollout.after"))
	before, old := s.kcp().Annotations, s.names()

	s.createAnew()
	s.Expect(s.machines()[0].CreationTimestamp.Time).To(BeTemporally(">=", after.Time), "the move reset the creation time")
	history := s.record()
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.expectUntouched(history)
	before[v1alpha1.OriginAnnotation] = fmt.Sprintf(`{"uid":%q,"initialized":true}`, s.kcp().UID)
	s.Eventually(s.kcp).Should(HaveField("Annotations", Equal(before)))
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.awaitReplaced(history, old...)
	s.Expect(s.files()).To(ConsistOf("old"), "rollout.after approves only itself")
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
}
