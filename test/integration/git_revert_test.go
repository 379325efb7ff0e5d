package integration_test

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func (s story) templateName() string { return s.kcp().Spec.MachineTemplate.Spec.InfrastructureRef.Name }

// changeClassAndRevert gives a held cluster's class another machine template, and then the first again.
func (r *repository) changeClassAndRevert() {
	// Flux applies a class before its Clusters, so the hold needs a commit of its own.
	r.reconcile()
	first, original := r.templateName(), r.class.Machine
	r.class.Machine = original.DeepCopy()
	r.class.Machine.SetName("slower")
	r.must(unstructured.SetNestedField(r.class.Machine.Object, "200ms", "spec", "template", "spec", "backend", "inMemory", "vm", "provisioning", "startupDuration"))
	r.reconcile()
	r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(saying("True/ManualHold", "infrastructureRef"))

	second := r.templateName()
	r.class.Machine = original
	r.reconcile()
	r.Eventually(r.templateName).ShouldNot(BeElementOf(first, second))
	r.Eventually(r.condition(v1alpha1.RolloutHeldCondition), "30s").Should(HavePrefix("False"))
	r.Eventually(func() map[string]string { return r.infraMachine(r.names()[0]).GetAnnotations() }).
		Should(HaveKeyWithValue(clusterv1.TemplateClonedFromNameAnnotation, r.templateName()))
	r.settle()
}

func TestAnIdenticalTemplateRollsOnlyAPlainControlPlane(t *testing.T) {
	fromGit(t, "git-revert", func(r *repository) {
		old, history := r.names(), r.record()
		if r.class == nil {
			r.others = append(r.others, env.NewMachineTemplate(r.name, "twin"))
			r.reconcile()
			r.controlPlane.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "twin"
			r.Expect(r.reconcile()).To(ContainElement(saying("twin is identical to " + r.name)))
			r.awaitReplaced(history, old...)
			return
		}
		r.manifest.Annotations = onHold("until Saturday")
		r.changeClassAndRevert()
		r.t.Log("and again, now that the Machine records a revision that it was not made at")
		r.changeClassAndRevert()
		r.Expect(r.kcp().Annotations).NotTo(HaveKey(v1alpha1.PendingRevisionAnnotation))
		r.manifest.Annotations = nil
		r.reconcile()
		r.expectUntouched(history)
		r.Expect(r.keelson("doctor", r.name).Text).NotTo(ContainSubstring("OutdatedForUpstream"))
	})
}

// TestAgainstUpstreamAfterAHold has upstream's controller judge the Machines that Keelson repaired or kept under a hold.
func TestAgainstUpstreamAfterAHold(t *testing.T) {
	repaired, reverted := newRepository(t, "git-swap-repaired", false, (*repository).withInputs), newRepository(t, "git-swap-reverted", true)
	for _, r := range []*repository{repaired, reverted} {
		r.settle()
		r.manifest.Annotations = onHold("until Saturday")
	}
	reverted.changeClassAndRevert()

	repaired.setVersion(lab.NewVersion)
	repaired.reconcile()
	repaired.awaitHeld(v1alpha1.ManualHoldReason)
	repaired.replaceOnlyMachine()
	repaired.setVersion(lab.OldVersion)
	repaired.reconcile()
	repaired.settle()

	histories := map[*repository]func() lab.History{repaired: repaired.record(), reverted: reverted.record()}
	t.Cleanup(func() { repaired.must(env.SwapController(context.Background(), lab.Keelson)) })
	repaired.must(env.SwapController(t.Context(), lab.Upstream))
	for r, history := range histories {
		// Upstream drops the annotation in its first pass over a Machine.
		r.Eventually(func() map[string]string { return r.machine(r.names()[0]).Annotations }).ShouldNot(HaveKey(v1alpha1.RevisionAnnotation))
		r.settle()
		r.expectUntouched(history)
	}
}
