package integration_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

var stageNames = []string{"dev", "staging", "production"}

// wave is nine clusters of one ClusterClass in three stages. Flux's library applies the class and the Clusters with a
// tenant's rights, and the policies with an administrator's.
type wave struct {
	*class
	tenant    *lab.Management
	manifests []*clusterv1.Cluster
	policies  []*v1alpha1.RolloutPolicy
}

func newWave(t *testing.T, name string) *wave {
	w := &wave{class: &class{story: storyOf(t, env.Cluster(name, name)), name: name}}
	var err error
	w.tenant, err = env.Tenant(w.ctx, name)
	w.must(err)
	w.definition = w.tenant.NewClass(name, name)
	w.definition.ClusterClass.Spec.ControlPlane.ReadinessGates = []clusterv1.MachineReadinessGate{{ConditionType: fileGate}}
	w.grantGates()
	for i, stage := range stageNames {
		policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: stage}}
		if policy.Spec.ClusterSelector.MatchLabels = map[string]string{name: stage}; i > 0 {
			policy.Spec.After = &v1alpha1.Promotion{Policy: stageNames[i-1], Bake: "20s"}
		}
		policy.Spec.Restricted = stage == "production"
		w.policies = append(w.policies, policy)
		t.Cleanup(func() { w.must(env.Client.Delete(context.Background(), policy)) })
		for n := range 3 {
			manifest := w.definition.NewCluster(lab.TopologySpec{Name: fmt.Sprint(stage, "-", n), Labels: map[string]string{name: stage}})
			w.manifests, w.clusters = append(w.manifests, manifest), append(w.clusters, storyOf(t, env.Cluster(name, manifest.Name)))
		}
	}
	w.applyPolicies()
	w.commit("first")
	w.each(story.deleteAtEnd)
	t.Cleanup(func() {
		w.must(env.DeleteClusters(context.Background(), name))
	})
	w.each(story.settle)
	return w
}

func (w *wave) applyPolicies() {
	w.t.Helper()
	for _, policy := range w.policies {
		_, err := env.Kustomization("policies").Apply(w.ctx, policy)
		w.must(err)
	}
}

func (w *wave) apply() error {
	w.definition.Objects()
	objects := []client.Object{w.definition.ClusterClass}
	for _, manifest := range w.manifests {
		objects = append(objects, manifest)
	}
	_, err := w.tenant.Kustomization("templates").Apply(w.ctx, w.definition.Templates()...)
	if err == nil {
		_, err = w.tenant.Kustomization("clusters").Apply(w.ctx, objects...)
	}
	return err
}

// commit gives the class a file, and applies again after a failure as Flux does.
func (w *wave) commit(file string) {
	w.t.Helper()
	w.setTemplates(file, "100ms")
	w.Eventually(w.apply).Should(Succeed())
}

func (w *wave) stage(i int) []story { return w.clusters[3*i : 3*i+3] }

// machineEvents records "STAGE created" and "STAGE deleted" from now on, in the API server's order.
func (w *wave) machineEvents() func() []string {
	var mu sync.Mutex
	var events, known []string
	w.each(func(s story) { known = append(known, s.names()...) })
	w.watchMachines(func(kind watch.EventType, machine *clusterv1.Machine) {
		mu.Lock()
		defer mu.Unlock()
		switch stage, _, _ := strings.Cut(machine.Spec.ClusterName, "-"); {
		case kind == watch.Deleted:
			events = append(events, stage+" deleted")
		case kind == watch.Added && !slices.Contains(known, machine.Name):
			events = append(events, stage+" created")
		}
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(events)
	}
}

func (w *wave) policyCondition(name, conditionType string) func() *metav1.Condition {
	return func() *metav1.Condition {
		return meta.FindStatusCondition(get(w.story, name, &v1alpha1.RolloutPolicy{}).Status.Conditions, conditionType)
	}
}

// TestFleetInStages is not parallel, because it restarts the manager while a stage bakes.
func TestFleetInStages(t *testing.T) {
	w := newWave(t, "wave")
	dev, production := w.stage(0), w.stage(2)

	t.Log("plan foretells the stages, and a class change rolls them in order")
	events := w.machineEvents()
	w.setTemplates("second", "100ms")
	w.definition.Objects()
	class := w.definition.ClusterClass.DeepCopy()
	class.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("ClusterClass"))
	w.Expect(w.keelson("plan", "-f", w.writeManifest(w.definition.ControlPlane, class)).Text).
		To(saying(v1alpha1.AwaitingPromotionReason, "staging comes after dev", "production comes after staging"))
	w.commit("second")
	for _, s := range dev {
		s.Eventually(s.files).Should(ConsistOf("second"))
		s.Eventually(s.annotation(v1alpha1.SettledAnnotation)).Should(ContainSubstring(s.annotation(v1alpha1.AdmittedRevisionAnnotation)()))
	}
	settled, arrived := dev[0].annotation(v1alpha1.SettledAnnotation), production[0].annotation(v1alpha1.ArrivedAnnotation)
	clocks := []string{settled(), arrived()}
	w.must(env.RestartController(w.ctx))
	w.Expect(w.keelson("status", "-A", "--by-policy").Text).To(MatchRegexp(`dev: .*staging, 20s after dev: .*production, 20s after staging: 3 held .*AwaitingPromotion`))
	w.Eventually(w.stage(1)[0].files).Should(ContainElement("second"))
	w.Expect([]string{settled(), arrived()}).To(And(Equal(clocks), HaveEach(Not(BeEmpty()))))
	w.each(func(s story) { s.Eventually(s.files).Should(ConsistOf("second")) })
	w.Eventually(events).Should(HaveLen(18))
	for i, stage := range stageNames {
		w.Expect(events()[6*i : 6*i+6]).To(HaveEach(HavePrefix(stage)))
	}

	t.Log("a bad change stalls in dev and reaches no other stage, and its revert replaces nothing else")
	w.policies[0].Spec.ProgressDeadline = "15s"
	w.applyPolicies()
	w.each(story.settle)
	events = w.machineEvents()
	w.commit("bad")
	w.Eventually(w.stage(1)[0].condition(v1alpha1.RolloutHeldCondition)).Should(MatchRegexp(`^True/AwaitingPromotion.*where wave/dev-.* has a stalled rollout`))
	w.Eventually(production[0].condition(v1alpha1.RolloutHeldCondition)).Should(MatchRegexp(`^True/AwaitingPromotion.*where wave/staging-.* has a change that waits`))
	w.Eventually(w.policyCondition("dev", v1alpha1.PolicyHaltedCondition)).Should(HaveField("Status", metav1.ConditionTrue))
	w.Consistently(events, "20s").Should(HaveEach("dev created"), "for as long as the bake")
	w.commit("second")
	w.each(func(s story) {
		s.Eventually(s.files).Should(ConsistOf("second"))
		s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(HavePrefix("False"))
	})
	w.Expect(events()).To(HaveEach(HavePrefix("dev")))

	t.Log("a patch version is expedited through a freeze, but not by a tenant")
	w.policies[2].Spec.Freezes = []v1alpha1.Freeze{{From: "2020-01-01T00:00:00Z", Until: "2999-01-01T00:00:00Z", Reason: "year end"}}
	w.applyPolicies()
	w.Eventually(w.policyCondition("production", v1alpha1.PolicyFrozenCondition)).Should(HaveField("Message", ContainSubstring("year end")))
	const patched = "v1.34.9"
	for _, manifest := range w.manifests[6:] {
		manifest.Spec.Topology.Version = patched
	}
	w.commit("second")
	for _, s := range production {
		s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(saying("True/Frozen", "year end", "2999-01-01", "Also held (AwaitingPromotion)"))
	}
	first, manifest := production[0], w.manifests[6]
	pending, refused := first.annotation(v1alpha1.PendingRevisionAnnotation)(), MatchError(saying("production is restricted", "tenant-wave"))
	_, err := w.tenant.Kubectl(w.ctx, "annotate", "kcp", first.kcp().Name, v1alpha1.ExpeditedRevisionAnnotation+"="+pending)
	w.Expect(err).To(refused)
	manifest.Spec.Topology.ControlPlane.Metadata.Annotations = map[string]string{v1alpha1.ExpeditedRevisionAnnotation: pending}
	w.Expect(w.apply()).To(refused)
	manifest.Spec.Topology.ControlPlane.Metadata.Annotations, manifest.Labels = nil, map[string]string{"wave": "dev"}
	w.Expect(w.apply()).To(refused)

	w.Expect(w.keelson("approve", "-l", "wave=production", "--yes")).To(exits(0, "Frozen", "AwaitingPromotion"))
	w.Expect(w.keelson("approve", "-l", "wave=production", "--now", "--reason=a CVE", "--yes")).To(exits(0, "Expedited"))
	for _, s := range production {
		s.Eventually(s.machines).Should(ConsistOf(HaveField("Spec.Version", patched)))
	}
	w.Expect(first.events()).To(ContainElement(And(HavePrefix("Expedited"), saying(pending, `"a CVE"`))))
	w.Expect(first.keelson("history", first.cluster.Name)).To(exits(0, "expedited by", `"a CVE"`))
}

func TestAFreezeEndsByItself(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "thaw"})
	s.settle()
	until := time.Now().Add(30 * time.Second).Truncate(time.Second)
	s.addPolicy(v1alpha1.RolloutPolicySpec{Freezes: []v1alpha1.Freeze{{From: "2020-01-01T00:00:00Z", Until: v1alpha1.Timestamp(until.Format(time.RFC3339))}}})
	old, history := s.names(), s.record()
	s.patch(withFile("new"))
	s.awaitReplaced(history, old...)
	s.Expect(s.machines()[0].CreationTimestamp.Time).To(BeTemporally(">=", until))
}

func TestOneApprovalCoversAChainedUpgrade(t *testing.T) {
	t.Parallel()
	c := newClass(t, "onechain", []string{"v1.32.1", "v1.33.4", "v1.34.3", "v1.34.9"}, 1)
	s := c.clusters[0]
	c.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	s.upgradeTopology("v1.34.3")
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
	s.Expect(s.keelson("approve", s.cluster.Name, "--yes")).To(exits(0))
	s.Eventually(s.machines).Should(ConsistOf(HaveField("Spec.Version", "v1.34.3")))
	s.Eventually(func() error {
		cluster := get(s, s.cluster.Name, &clusterv1.Cluster{})
		cluster.Spec.Topology.Version = "v1.34.9"
		return env.Client.Update(s.ctx, cluster)
	}).Should(Succeed())
	s.awaitHeld(v1alpha1.AwaitingApprovalReason)
}
