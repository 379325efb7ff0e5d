package integration_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// handover is a story in three parts, with a swap of controllers between each two.
type handover struct {
	underUpstream, underKeelson, underUpstreamAgain func(story)
}

// TestAgainstUpstream swaps live clusters from upstream's manager to Keelson's and back. The differential
// stories run alongside, since both need each manager to have the lab to itself for a while.
//
//keelson:core
func TestAgainstUpstream(t *testing.T) {
	g := NewWithT(t)
	t.Cleanup(func() { g.Expect(env.SwapController(context.Background(), lab.Keelson)).To(Succeed()) })
	handovers := map[string]handover{
		"settled": settledHandover(), "mid-rollout": rolloutHandover(), "mid-remediation": remediationHandover(),
		"mid-deletion": deletionHandover(true), "mid-deletion-back": deletionHandover(false),
	}
	histories, outcomes := map[string]func() lab.History{}, &outcomes{}
	part := func(name string, controller lab.Controller, pick func(handover) func(story), alongside func(*testing.T, lab.Controller)) {
		if !t.Run(name, func(t *testing.T) {
			for name, h := range handovers {
				t.Run("swap "+name, func(t *testing.T) {
					t.Parallel()
					pick(h)(storyOf(t, env.Cluster(name, name)))
				})
			}
			alongside(t, controller)
		}) {
			t.FailNow()
		}
	}

	g.Expect(env.SwapController(t.Context(), lab.Upstream)).To(Succeed())
	for name := range handovers {
		replicas := int32(3)
		if strings.HasPrefix(name, "mid-deletion") {
			replicas = 1
		}
		histories[name] = newCluster(t, lab.ClusterSpec{Name: name, Replicas: replicas, Mutate: withFile("old")}).record()
	}
	part("under upstream", lab.Upstream, func(h handover) func(story) { return h.underUpstream }, outcomes.tell)
	g.Expect(env.SwapController(t.Context(), lab.Keelson)).To(Succeed())
	part("under Keelson", lab.Keelson, func(h handover) func(story) { return h.underKeelson }, outcomes.tell)
	g.Expect(env.SwapController(t.Context(), lab.Upstream)).To(Succeed())
	part("under upstream again", lab.Upstream, func(h handover) func(story) { return h.underUpstreamAgain }, func(*testing.T, lab.Controller) {})

	// Each cluster lost only the Machines that its story called for.
	for name, deleted := range map[string]int{"settled": 0, "mid-rollout": 3, "mid-remediation": 2} {
		g.Expect(histories[name]().Deleted).To(HaveLen(deleted), name)
		g.Expect(storyOf(t, env.Cluster(name, name)).names()).To(HaveLen(3), name)
	}
	t.Run("the outcomes differ only as documented", outcomes.compare)
}

// relabel shows that the controller of the moment is at work, and can take away a label that the other one set.
func (s story) relabel(from, to string) {
	s.t.Helper()
	s.patch(func(k *kcp) { k.Spec.MachineTemplate.ObjectMeta.Labels = map[string]string{to: ""} })
	s.settle()
	s.Eventually(func(g Gomega) {
		for _, name := range s.names() {
			for _, object := range []client.Object{s.machine(name), s.config(name), s.infraMachine(name)} {
				g.Expect(object.GetLabels()).To(And(HaveKey(to), Not(HaveKey(from))))
			}
			for _, object := range []client.Object{s.config(name), s.infraMachine(name)} {
				owned := ownership(object)
				g.Expect(owned["capi-kubeadmcontrolplane"]).To(And(ContainSubstring("f:spec"), Not(ContainSubstring("f:labels")), Not(ContainSubstring("f:annotations"))))
				g.Expect(owned["capi-kubeadmcontrolplane-metadata"]).To(And(ContainSubstring("f:"+to), Not(ContainSubstring("f:spec"))))
			}
		}
	}).Should(Succeed())
}

// ownership returns the fields that each of the control plane's field managers has applied.
func ownership(object client.Object) map[string]string {
	owned := map[string]string{}
	for _, entry := range object.GetManagedFields() {
		if strings.HasPrefix(entry.Manager, "capi-kubeadmcontrolplane") {
			owned[entry.Manager] = string(entry.FieldsV1.GetRawBytes())
		}
	}
	return owned
}

func settledHandover() handover {
	return handover{
		func(s story) { s.relabel("none", "one") },
		func(s story) {
			s.relabel("one", "two")
			s.Eventually(s.machines).Should(HaveEach(HaveField("Annotations", HaveKeyWithValue(v1alpha1.RevisionAnnotation, s.annotation(v1alpha1.AdmittedRevisionAnnotation)()))))
		},
		func(s story) {
			s.relabel("two", "three")
			s.expectUntouched(s.record())
		},
	}
}

func rolloutHandover() handover {
	var old []string
	var first string
	return handover{
		func(s story) {
			s.settle()
			old = s.names()
			s.block(old...)
			s.patch(withFile("new"))
			first = s.awaitDeleting()
			// A policy that would have held this change must not hide that it is under way.
			s.must(env.Client.Create(s.ctx, &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.cluster.Name}, Spec: v1alpha1.RolloutPolicySpec{
				ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"test": s.cluster.Name}}, Start: v1alpha1.StartOnApproval,
			}}))
		},
		func(s story) {
			s.unblock(first)
			s.awaitDeleting(first)
			s.Expect(s.condition(clusterv1.RollingOutCondition)()).To(HavePrefix("True"))
		},
		func(s story) {
			s.unblock(slices.DeleteFunc(old, func(name string) bool { return name == first })...)
			s.relabel("none", "one")
			s.Expect(s.files()).To(HaveEach("new"))
		},
	}
}

func remediationHandover() handover {
	var victim string
	begin := func(s story) {
		s.settle()
		victim = s.names()[0]
		s.block(victim)
		s.markUnhealthy(victim)
		s.Expect(s.awaitDeleting()).To(Equal(victim))
		s.Eventually(s.annotation(controlplanev1.RemediationInProgressAnnotation)).Should(ContainSubstring(victim))
	}
	finish := func(s story) {
		s.unblock(victim)
		s.settle()
		s.Expect(s.machines()[2].Annotations[controlplanev1.RemediationForAnnotation]).To(ContainSubstring(victim))
		s.Eventually(s.annotation(controlplanev1.RemediationInProgressAnnotation)).Should(BeEmpty())
		s.Expect(s.kcp().Status.LastRemediation.Machine).To(Equal(victim))
	}
	return handover{
		func(s story) { s.checkHealth(); begin(s) },
		func(s story) { finish(s); begin(s) },
		finish,
	}
}

// deletionHandover has one controller begin a cluster's deletion and the other finish it.
func deletionHandover(begunByUpstream bool) handover {
	begin := func(s story) {
		s.settle()
		s.block(s.names()...)
		s.must(env.Client.Delete(s.ctx, get(s, s.cluster.Name, &clusterv1.Cluster{})))
		s.awaitDeleting()
	}
	finish := func(s story) {
		s.unblock(s.names()...)
		s.must(s.cluster.Delete(s.ctx))
	}
	if begunByUpstream {
		return handover{begin, finish, func(s story) { s.Expect(s.machines()).To(BeEmpty()) }}
	}
	return handover{story.settle, begin, finish}
}
