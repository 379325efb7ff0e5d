package integration_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/test/lab"
)

// These are patches of the minor of lab.OldVersion.
const firstPatch, secondPatch = "v1.33.5", "v1.33.6"

// withClassFile gives a class's control plane one file.
func withClassFile(content string) func(*repository) {
	return func(r *repository) {
		r.class.ControlPlane.Name = content
		r.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: vipPath, Content: content}}
	}
}

// bootingIn gives a machine template another name, and sets how long its machines take.
func (r *repository) bootingIn(template *unstructured.Unstructured, bootTime string) {
	template.SetName(template.GetName() + "-" + bootTime)
	r.must(unstructured.SetNestedField(template.Object, bootTime, append([]string{"spec", "template"}, bootTimeField...)...))
}

func withOneWorker(r *repository) {
	r.manifest = r.class.NewCluster(lab.TopologySpec{Name: r.name, Version: lab.OldVersion, Labels: r.manifest.Labels, Workers: 1})
}

func (r *repository) awaitVersion(version string) {
	r.t.Helper()
	r.Eventually(r.machines).Should(ConsistOf(HaveField("Spec.Version", version)))
}

func (r *repository) awaitHeldSaying(phrases ...string) {
	r.t.Helper()
	r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(And(HavePrefix("True/"), saying(phrases...)))
}

// inStages puts the last repository in a stage after all the others, and returns its policy.
func inStages(later v1alpha1.RolloutPolicySpec, all ...*repository) *v1alpha1.RolloutPolicy {
	last := all[len(all)-1]
	selected := metav1.LabelSelectorRequirement{Key: "test", Operator: metav1.LabelSelectorOpIn}
	for _, r := range all[:len(all)-1] {
		r.settle()
		selected.Values = append(selected.Values, r.name)
	}
	last.settle()
	earlier := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: last.name + "-earlier"}}
	earlier.Spec.ClusterSelector.MatchExpressions = []metav1.LabelSelectorRequirement{selected}
	last.must(env.Client.Create(last.ctx, earlier))
	last.t.Cleanup(func() { last.must(env.Client.Delete(context.WithoutCancel(last.ctx), earlier)) })
	later.After.Policy = earlier.Name
	policy := last.addPolicy(later)
	all[0].Eventually(all[0].annotation(v1alpha1.SettledAnnotation)).ShouldNot(BeEmpty())
	last.Eventually(last.annotation(v1alpha1.RecordAnnotation)).Should(ContainSubstring(`"policies":"` + last.name))
	return policy
}

func TestAStagePromotesOnlyAVersionThatItSettledOn(t *testing.T) {
	t.Parallel()
	dev, production := newRepository(t, "vouch-dev", true), newRepository(t, "vouch-prod", true)
	inStages(v1alpha1.RolloutPolicySpec{After: &v1alpha1.Promotion{Bake: "1s"}}, dev, production)
	production.commitVersion(firstPatch)
	production.awaitHeldSaying(v1alpha1.AwaitingPromotionReason, "upgrade that to "+firstPatch)
	dev.commitVersion(secondPatch)
	production.awaitHeldSaying("no control plane is known to have settled on "+firstPatch, "ask for "+secondPatch)
	production.awaitVersion(lab.OldVersion)
	production.commitVersion(secondPatch)
	production.awaitVersion(secondPatch)
}

func TestAStageIsSettledOnlyWithItsWorkers(t *testing.T) {
	t.Parallel()
	dev, production := newRepository(t, "crew-dev", true, withOneWorker), newRepository(t, "crew-prod", true, withOneWorker)
	inStages(v1alpha1.RolloutPolicySpec{Workers: true, After: &v1alpha1.Promotion{Bake: "1s"}}, dev, production)
	production.Eventually(func(g Gomega) {
		var deployments clusterv1.MachineDeploymentList
		g.Expect(env.Client.List(production.ctx, &deployments, client.InNamespace(production.name))).To(Succeed())
		g.Expect(deployments.Items).To(ConsistOf(HaveField("Annotations", HaveKey(v1alpha1.ReleasedTemplateAnnotation))))
	}).Should(Succeed())

	dev.bootingIn(dev.class.WorkerMachine, "1h")
	dev.reconcile()
	dev.Eventually(dev.annotation(v1alpha1.SettledAnnotation)).Should(BeEmpty())
	production.bootingIn(production.class.WorkerMachine, "200ms")
	production.reconcile()
	production.awaitHeldSaying(v1alpha1.AwaitingPromotionReason, plan.WorkerChangePrefix, "has workers that are not current")

	t.Log("approve takes the change of the workers when nothing else waits")
	change := production.annotation(v1alpha1.PendingRevisionAnnotation)()
	production.Expect(production.keelson("approve", production.name, "--revision=workers-0")).To(exits(2, "are at change "+change))
	production.Expect(production.keelson("approve", production.name, "--yes")).To(exits(0, "Approved change "+change))
	production.Expect(production.annotation(v1alpha1.ApprovedRevisionAnnotation)()).To(Equal(change))
	production.awaitHeld(v1alpha1.AwaitingPromotionReason)

	dev.bootingIn(dev.class.WorkerMachine, "200ms")
	dev.reconcile()
	production.Eventually(production.annotation(v1alpha1.PendingRevisionAnnotation)).Should(BeEmpty())
	dev.Expect(dev.annotation(v1alpha1.SettledAnnotation)()).NotTo(BeEmpty())
}

func TestNoPolicyHoldsAClusterThatHasNeverWorked(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "never-worked", true, func(r *repository) {
		r.bootingIn(r.class.Machine, "1h")
		r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Freezes: freezeNow})
	})
	r.Eventually(func(g Gomega) {
		var machines clusterv1.MachineList
		g.Expect(env.Client.List(r.ctx, &machines, client.InNamespace(r.name))).To(Succeed())
		g.Expect(machines.Items).To(HaveLen(1))
	}).Should(Succeed())
	r.Eventually(r.names).Should(HaveLen(1))
	admitted := r.annotation(v1alpha1.AdmittedRevisionAnnotation)
	mistyped, stuck := admitted(), r.names()[0]
	r.bootingIn(r.class.Machine, "100ms")
	r.reconcile()
	r.Eventually(admitted).ShouldNot(Equal(mistyped))
	r.must(env.Client.Delete(r.ctx, r.machine(stuck)))
	r.settle()

	withClassFile("later")(r)
	r.reconcile()
	r.awaitHeldSaying(v1alpha1.AwaitingApprovalReason, v1alpha1.FrozenReason)
}

func TestPromotionToleratesSoManyThatArePaused(t *testing.T) {
	t.Parallel()
	well, paused := newRepository(t, "bear-well", true), newRepository(t, "bear-paused", true)
	production := newRepository(t, "bear-prod", true)
	policy := inStages(v1alpha1.RolloutPolicySpec{After: &v1alpha1.Promotion{Bake: "1s"}}, well, paused, production)
	paused.pause()
	well.commitVersion(firstPatch)
	production.commitVersion(firstPatch)
	production.awaitHeldSaying("where bear-paused/", "is paused")
	production.change(policy, func() { policy.Spec.After.Tolerate = 1 })
	production.awaitVersion(firstPatch)
	production.Eventually(func() []string { return get(production.story, policy.Name, &v1alpha1.RolloutPolicy{}).Status.Tolerated }).
		Should(ConsistOf(saying("bear-paused/", "is paused")))
	paused.must(paused.cluster.SetPaused(paused.ctx, false))
}

func TestTheVersionIsExpeditedAlone(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "version-alone", true, withClassFile("running"))
	r.settle()
	r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartWithVersionChange, Freezes: freezeNow})
	withClassFile("held")(r)
	r.reconcile()
	r.awaitHeld(v1alpha1.AwaitingVersionChangeReason)
	r.commitVersion(firstPatch)
	r.awaitHeld(v1alpha1.FrozenReason)
	whole := r.annotation(v1alpha1.PendingRevisionAnnotation)()

	r.approve("--now", "--version-only", "--reason=a CVE")
	r.awaitVersion(firstPatch)
	r.awaitHeldSaying(v1alpha1.AwaitingVersionChangeReason, whole)
	r.Expect(r.files()).To(ConsistOf("running"))
	r.Expect(r.config(r.buildAnother()).Spec.Files).To(ConsistOf(HaveField("Content", "running")))
	r.expedite()
	r.Eventually(r.files).Should(ConsistOf("held"))
}

func TestAnEmergencyGoesWithoutASnapshot(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "no-snapshot", true)
	r.settle()
	// The Secret does not exist, so no snapshot can be stored.
	secret := v1alpha1.SecretReference{Namespace: lab.KeelsonNamespace, Name: r.name}
	etcd := &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: r.name}}
	etcd.Spec.ClusterSelector.MatchLabels = map[string]string{"test": r.name}
	etcd.Spec.Snapshots = &v1alpha1.Snapshots{
		Store: v1alpha1.Store{Endpoint: "http://127.0.0.1:1", Bucket: r.name, Credentials: &secret}, EncryptionKey: secret, BeforeUpgrade: true,
	}
	r.must(env.Client.Create(r.ctx, etcd))
	t.Cleanup(func() { r.must(env.Client.Delete(context.WithoutCancel(r.ctx), etcd)) })
	r.addPolicy(v1alpha1.RolloutPolicySpec{Restricted: true, Freezes: freezeNow})
	r.commitVersion(firstPatch)
	r.awaitHeld(v1alpha1.FrozenReason)
	r.expedite()
	r.awaitHeld(v1alpha1.AwaitingSnapshotReason)

	pending := r.annotation(v1alpha1.PendingRevisionAnnotation)()
	_, err := r.tenant.Kubectl(r.ctx, "annotate", "--overwrite", "kcp", r.kcp().Name,
		v1alpha1.ExpeditedRevisionAnnotation+"="+pending+",without-snapshot")
	r.Expect(err).To(MatchError(saying("is restricted")))
	r.approve("--now", "--without-snapshot", "--reason=the store is down")
	r.awaitVersion(firstPatch)
	r.Expect(r.keelson("history", r.name)).To(exits(0, "expedited without a snapshot by", `"the store is down"`))
}
