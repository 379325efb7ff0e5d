package integration_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/tools"
)

// releases are the commits whose stored objects every later manager must open.
var releases = []string{"1841a77", tools.ReleasedCommit}

func fixtureOf(release string) string { return "testdata/release-" + release + ".yaml" }

var rewriteFixture = flag.Bool("rewrite", false, "have TestHandoverFromTheRelease write the last release's fixture")

// withManifest gives the file that the fixtures' revisions have. It is no Pod, which the releases did not mind.
func withManifest(content string) func(*kcp) {
	const path = "/etc/kubernetes/manifests/kube-vip.yaml"
	return func(k *kcp) {
		metav1.SetMetaDataAnnotation(&k.ObjectMeta, v1alpha1.AllowFlagsAnnotation, path)
		k.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: path, Content: content}}
	}
}

// storedByRelease is all that Keelson itself had stored of a control plane, with the Machines oldest first.
type storedByRelease struct {
	ControlPlane map[string]string   `json:"controlPlane"`
	Machines     []map[string]string `json:"machines"`
	Secrets      []storedSecret      `json:"secrets"`
}

type storedSecret struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Data   map[string]string `json:"data"`
}

// TestHandoverFromTheRelease upgrades the manager under a control plane that the released one has left half-way,
// and another that waits for its slot.
func TestHandoverFromTheRelease(t *testing.T) {
	g := NewWithT(t)
	t.Cleanup(func() { g.Expect(env.SwapController(context.Background(), lab.Keelson)).To(Succeed()) })
	g.Expect(env.SwapController(t.Context(), lab.Released)).To(Succeed())
	queued := newCluster(t, lab.ClusterSpec{Name: "release-queued", Labels: map[string]string{"test": "release"}, Mutate: withFile("old")})
	s, leaving := leaveHalfWay(t, "release")
	queued.settle()
	queued.patch(withFile("new"))
	queued.awaitHeld(v1alpha1.FleetBudgetReason)
	stored := s.storedByKeelson()
	if *rewriteFixture {
		text, err := yaml.Marshal(stored)
		s.must(err)
		s.must(os.WriteFile(fixtureOf(tools.ReleasedCommit), append([]byte("# Written by TestHandoverFromTheRelease with -rewrite, from the manager of commit "+tools.ReleasedCommit+".\n"), text...), 0o600))
	}
	history, queuedHistory := s.record(), queued.record()
	// The first release labelled no slot. The pause keeps today's manager from adding the label, as a busy one might be slow to.
	s.pause()
	s.patch(func(k *kcp) { delete(k.Labels, v1alpha1.SlotLabel) })
	s.must(env.SwapController(s.ctx, lab.Keelson))
	queued.patch(withFile("newer"))
	queued.awaitHeld(v1alpha1.FleetBudgetReason)
	queued.expectUntouched(queuedHistory)
	s.Expect(s.kcp().Labels).NotTo(HaveKey(v1alpha1.SlotLabel))
	s.must(s.cluster.SetPaused(s.ctx, false))
	s.expectToCarryOn(stored, leaving, history)
	queued.Eventually(queued.files).Should(ConsistOf("newer"))

	s.Eventually(s.files).Should(ConsistOf("first", "second && <more>", "second && <more>"))
	undo := s.writeManifest(manifestOf(lab.ClusterSpec{Name: "release", Replicas: 3, Mutate: withManifest("second && <more>")}))
	s.Expect(decodeRun[printedPlan](s, s.keelson("plan", "-f", undo, "-o", "json")).ControlPlanes).To(ConsistOf(And(
		HaveField("Revision", stored.ControlPlane[v1alpha1.AdmittedRevisionAnnotation]), HaveField("Deletes", ConsistOf(HaveField("Name", s.names()[0]))),
	)), "plan must know the revision that the release stored, and the one Machine that lacks it")
}

// TestWhatTheReleaseStoredStillServes needs no history: it puts what that manager once stored in place of today's.
//
//keelson:core
func TestWhatTheReleaseStoredStillServes(t *testing.T) {
	t.Parallel()
	for _, release := range releases {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			carryOnFromFixture(t, release)
		})
	}
}

func carryOnFromFixture(t *testing.T, release string) {
	s, leaving := leaveHalfWay(t, "release-"+release)
	var stored storedByRelease
	text, err := os.ReadFile(fixtureOf(release))
	s.must(err)
	// The fixture names the UID and the newest Machine of the run that wrote it.
	text = regexp.MustCompile(`"uid":"[^"]+"`).ReplaceAll(text, fmt.Appendf(nil, `"uid":%q`, s.kcp().UID))
	text = regexp.MustCompile(`"name":"release-\w+"`).ReplaceAll(text, fmt.Appendf(nil, `"name":%q`, s.names()[3]))
	s.must(yaml.UnmarshalStrict(text, &stored))

	s.pause()
	history := s.record()
	replace := func(annotations, with map[string]string) {
		maps.DeleteFunc(annotations, isKeelsons)
		maps.Copy(annotations, with)
	}
	s.patch(func(k *kcp) { replace(k.Annotations, stored.ControlPlane) })
	for i, machine := range s.machines() {
		s.change(&machine, func() { replace(machine.Annotations, stored.Machines[i]) })
	}
	s.must(env.Client.DeleteAllOf(s.ctx, &corev1.Secret{}, client.InNamespace(s.cluster.Namespace), client.HasLabels{v1alpha1.RevisionAnnotation}))
	owner := *metav1.NewControllerRef(s.kcp(), controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
	for _, secret := range stored.Secrets {
		s.must(env.Client.Create(s.ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: secret.Name, Labels: secret.Labels, OwnerReferences: []metav1.OwnerReference{owner}},
			Type:       revision.SecretType, StringData: secret.Data,
		}))
	}
	s.must(s.cluster.SetPaused(s.ctx, false))
	s.expectToCarryOn(stored, leaving, history)
}

// leaveHalfWay has the first Machine of a rollout wait to be deleted, and a further change held behind that rollout.
func leaveHalfWay(t *testing.T, namespace string) (_ story, leaving string) {
	s := newCluster(t, lab.ClusterSpec{Name: "release", Namespace: namespace, Replicas: 3, Mutate: withManifest("first")})
	s.checkHealth()
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{MaxConcurrent: new(int32(1))})
	old := s.names()
	s.block(old...)
	s.patch(withManifest("second && <more>"))
	leaving = s.awaitDeleting()
	s.annotate(v1alpha1.HoldAnnotation, "upgrading Keelson")
	s.unblock(slices.DeleteFunc(old, func(name string) bool { return name == leaving })...)
	s.patch(withManifest("third"))
	s.Eventually(s.annotation(v1alpha1.PendingRevisionAnnotation)).ShouldNot(BeEmpty())
	s.Expect(s.kcp().Annotations).To(HaveKey(v1alpha1.ReplacementAnnotation))
	return s, leaving
}

func (s story) expectToCarryOn(stored storedByRelease, leaving string, history func() lab.History) {
	s.t.Helper()
	s.unblock(leaving)
	s.Eventually(s.names).Should(HaveLen(3))
	s.Eventually(s.kcp).Should(HaveField("Annotations", And(HaveKey(v1alpha1.OriginAnnotation), Not(HaveKey(v1alpha1.ReplacementAnnotation)))))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.Consistently(history).Should(And(HaveField("Created", BeEmpty()), HaveField("Deleted", Or(BeEmpty(), ConsistOf(leaving)))))

	now := s.storedByKeelson()
	s.Expect(now.Secrets).To(HaveLen(len(stored.Secrets)))
	for i, secret := range now.Secrets {
		s.Expect(secret.Labels).To(Equal(stored.Secrets[i].Labels))
		s.Expect(s.contentOf(secret)).To(Equal(s.contentOf(stored.Secrets[i])))
	}
	for _, machine := range now.Machines {
		s.Expect(machine).To(HaveKeyWithValue(v1alpha1.RevisionDigestAnnotation, HavePrefix(machine[v1alpha1.RevisionAnnotation])))
		delete(machine, v1alpha1.RevisionDigestAnnotation)
	}
	s.Expect(stored.Machines).To(ContainElements(now.Machines))
	for _, key := range []string{v1alpha1.AdmittedRevisionAnnotation, v1alpha1.PendingRevisionAnnotation} {
		s.Expect(now.ControlPlane).To(HaveKeyWithValue(key, stored.ControlPlane[key]))
	}
	// The spec has moved on, so only the stored revision can have given the repair this content.
	s.Expect(s.config(s.remediate(s.names()[0])).Spec.Files).To(ConsistOf(HaveField("Content", "second && <more>")))
}

// contentOf opens a revision's Secret, and leaves out what today's manager adds to one that a release has stored.
func (s story) contentOf(secret storedSecret) revision.Stored {
	object := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Labels: secret.Labels}, Data: map[string][]byte{}}
	for key, value := range secret.Data {
		object.Data[key] = []byte(value)
	}
	stored := revision.Decode(object)
	s.must(stored.Damage)
	stored.Secret, stored.Known, stored.TemplateSource = nil, revision.KnownSettings{}, revision.TemplateSource{}
	return stored
}

func isKeelsons(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") }

func (s story) storedByKeelson() (stored storedByRelease) {
	s.t.Helper()
	own := func(annotations map[string]string) map[string]string {
		maps.DeleteFunc(annotations, func(key, value string) bool { return !isKeelsons(key, value) })
		return annotations
	}
	stored.ControlPlane = own(s.kcp().Annotations)
	for _, machine := range s.machines() {
		stored.Machines = append(stored.Machines, own(machine.Annotations))
	}
	var secrets corev1.SecretList
	s.must(env.Client.List(s.ctx, &secrets, client.InNamespace(s.cluster.Namespace), client.HasLabels{v1alpha1.RevisionAnnotation}))
	for _, secret := range secrets.Items {
		data := map[string]string{}
		for key, value := range secret.Data {
			data[key] = string(value)
		}
		stored.Secrets = append(stored.Secrets, storedSecret{Name: secret.Name, Labels: secret.Labels, Data: data})
	}
	return stored
}

// TestSettingsThatTheReleaseFollowedAreNoChange upgrades the manager under a policy. The release stored no dns with a revision.
func TestSettingsThatTheReleaseFollowedAreNoChange(t *testing.T) {
	g := NewWithT(t)
	t.Cleanup(func() { g.Expect(env.SwapController(context.Background(), lab.Keelson)).To(Succeed()) })
	g.Expect(env.SwapController(t.Context(), lab.Released)).To(Succeed())
	s := newCluster(t, lab.ClusterSpec{Name: "release-dns"})
	s.settle()
	s.bumpCoreDNS()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	admitted, history := s.annotation(v1alpha1.AdmittedRevisionAnnotation)(), s.record()

	s.must(env.SwapController(s.ctx, lab.Keelson))
	s.Eventually(s.annotation(v1alpha1.RecordAnnotation)).ShouldNot(BeEmpty())
	s.Expect(s.kcp().Annotations).To(And(HaveKeyWithValue(v1alpha1.AdmittedRevisionAnnotation, admitted), Not(HaveKey(v1alpha1.PendingRevisionAnnotation))))
	s.patch(func(k *kcp) { k.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag = "v1.11.3" })
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	s.expectUntouched(history)
	s.Expect(s.coreDNSImage()).To(HaveSuffix(":v1.11.1"))
}

// TestAnApprovalThatTheReleaseTookStillAdmits upgrades the manager between an approval and the lifting of a hold.
func TestAnApprovalThatTheReleaseTookStillAdmits(t *testing.T) {
	g := NewWithT(t)
	t.Cleanup(func() { g.Expect(env.SwapController(context.Background(), lab.Keelson)).To(Succeed()) })
	g.Expect(env.SwapController(t.Context(), lab.Released)).To(Succeed())
	s := newCluster(t, lab.ClusterSpec{Name: "release-approved", Mutate: withFile("old")})
	s.settle()
	s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	s.patch(withFile("approved"))
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	s.annotate(v1alpha1.HoldAnnotation, "upgrading Keelson")
	pending, history := s.annotation(v1alpha1.PendingRevisionAnnotation)(), s.record()
	s.annotate(v1alpha1.ApprovedRevisionAnnotation, pending)
	s.awaitHeld(v1alpha1.ManualHoldReason)

	s.must(env.SwapController(s.ctx, lab.Keelson))
	s.Eventually(s.annotation(v1alpha1.RecordAnnotation)).ShouldNot(BeEmpty())
	s.expectUntouched(history)
	s.patch(func(k *kcp) { delete(k.Annotations, v1alpha1.HoldAnnotation) })
	s.Eventually(s.files).Should(ConsistOf("approved"))
	s.Expect(s.annotation(v1alpha1.AdmittedRevisionAnnotation)()).To(Equal(pending))
	s.Expect(history().Created).To(HaveLen(1))
}
