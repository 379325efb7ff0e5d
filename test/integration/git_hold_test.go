package integration_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

//keelson:core
func TestHoldSurvivesFlux(t *testing.T) {
	fromGit(t, "git-hold", func(r *repository) {
		old, history := r.names(), r.record()
		kind, name := r.applied()
		kustomization := "Flux Kustomization flux-system/" + r.name
		heldMessage := r.condition(v1alpha1.RolloutHeldCondition)

		r.t.Log("kubectl is told that its hold will not last, and it does not")
		annotate := []string{"annotate", kind, name, v1alpha1.HoldAnnotation + "=freeze"}
		r.Expect(r.kubectl(annotate...)).To(saying("Warning", kustomization+" will remove "+v1alpha1.HoldAnnotation, "kubectl keelson hold"))
		r.reconcile()
		r.Expect(r.kubectl("get", kind, name, "-o=jsonpath={.metadata.annotations}")).NotTo(ContainSubstring(v1alpha1.HoldAnnotation))
		r.Expect(r.kubectl(append(annotate, "--field-manager=on-call", "--dry-run=server")...)).NotTo(ContainSubstring("Warning"))

		if r.class != nil {
			r.previewHoldsOfATopology()
		}

		r.t.Log("the plugin's hold lasts, even where kubectl had written the same")
		out := r.kubectl("annotate", "kubeadmcontrolplane", r.kcp().Name, v1alpha1.HoldAnnotation+"=freeze")
		if r.class != nil {
			r.Expect(out).NotTo(ContainSubstring("Warning"), "Flux does not apply this object")
		}
		r.Expect(r.keelson("hold", r.name, "--reason=freeze", "--kubeconfig="+r.tenant.Kubeconfig)).To(exits(0, "is on hold"))
		r.Expect(r.keelson("restart", r.name, "--yes")).To(exits(0))
		r.setVersion(lab.NewVersion)
		r.Expect(r.reconcile()).To(ContainElement(saying("held (ManualHold)", "freeze")))
		r.reconcile()
		r.Eventually(heldMessage).Should(saying("True/ManualHold", "is pending"))
		r.Expect(r.kcp().Spec.Rollout.After.IsZero()).To(BeFalse(), "the restart was stripped")

		r.t.Log("resume lifts no hold that would come back")
		r.manifest.Annotations = onHold("from Git")
		r.Expect(r.reconcile()).NotTo(ContainElement(ContainSubstring("will remove")))
		r.Expect(r.keelson("resume", r.name)).To(exits(2, "still on hold", "from Cluster "+r.name+", in the source that "+kustomization+" applies"))
		r.Expect(r.kcp().Annotations).To(HaveKey(v1alpha1.HoldAnnotation))

		r.t.Log("a hold on the Cluster is enough")
		r.annotate(v1alpha1.HoldAnnotation, "")
		r.Eventually(heldMessage).Should(saying("from Git", "from Cluster "+r.name))
		r.expectUntouched(history)

		r.t.Log("the plugin's hold outlasts one from Git that it joins")
		place := "the control plane, in the source"
		inGit := func(annotations map[string]string) { r.controlPlane.Annotations = annotations }
		if r.class != nil {
			place = "spec.topology.controlPlane.metadata of Cluster " + r.name + ", in the source"
			inGit = func(annotations map[string]string) {
				r.manifest.Spec.Topology.ControlPlane.Metadata.Annotations = annotations
			}
		}
		// Flux writes the Cluster first, so moving a hold off it takes two commits.
		inGit(onHold("review"))
		r.reconcile()
		r.manifest.Annotations = nil
		r.Expect(r.reconcile()).NotTo(ContainElement(ContainSubstring("releases")))
		r.Eventually(r.annotation(v1alpha1.HoldAnnotation)).Should(Equal("review"))
		r.Expect(r.keelson("resume", r.name)).To(exits(2, place))
		r.Expect(r.keelson("hold", r.name)).To(exits(0, "on hold already", "review"))
		inGit(nil)
		r.Expect(r.reconcile()).NotTo(ContainElement(ContainSubstring("releases")))
		r.Eventually(heldMessage).Should(MatchRegexp(`\("review"\) until the \S+ annotation is removed(\.|$)`))
		r.expectUntouched(history)

		if r.class == nil {
			r.t.Log("Flux saw nothing to apply, and is still on record as an owner of that hold")
			r.Expect(r.keelson("resume", r.name)).To(exits(2, "now left to Git"))
			r.Expect(r.kcp().Annotations).To(HaveKey(v1alpha1.HoldAnnotation))
			r.kubectl("annotate", "cluster", r.name, v1alpha1.HoldAnnotation+"=meanwhile", "--field-manager=on-call")
			r.reconcile()
			r.Expect(r.kcp().Annotations).NotTo(HaveKey(v1alpha1.HoldAnnotation))
			r.Expect(r.keelson("hold", r.name)).To(exits(0))
		}

		r.t.Log("resume lifts the rest, on the control plane and on the Cluster")
		r.kubectl("annotate", "cluster", r.name, v1alpha1.HoldAnnotation+"=by hand", "--overwrite")
		r.Expect(r.keelson("resume", r.name)).To(exits(0, "starts now", "no longer on hold"))
		r.awaitReplaced(history, old...)
	})
}

// previewHoldsOfATopology tries an upgrade that adds a hold, and one that lifts it. It leaves the repository as it found it.
func (r *repository) previewHoldsOfATopology() {
	const key = `"` + v1alpha1.HoldAnnotation + `"`
	upgrade := func(hold string) string {
		patch := fmt.Sprintf(`{"spec":{"topology":{"version":%q,"controlPlane":{"metadata":%s}}}}`, lab.NewVersion, hold)
		return r.kubectl("patch", "cluster", r.name, "--dry-run=server", "--type=merge", "-p", patch)
	}
	awaitCopy := func(reason string) {
		r.reconcile()
		r.Eventually(r.annotation(v1alpha1.HoldAnnotation)).Should(Equal(reason))
	}
	topology, class := &r.manifest.Spec.Topology.ControlPlane.Metadata, &r.class.ClusterClass.Spec.ControlPlane.Metadata

	r.t.Log("an upgrade's preview knows the holds of the same edit")
	r.Expect(upgrade(`{"annotations":{` + key + `:"new"}}`)).
		To(saying("held (ManualHold)", "from spec.topology.controlPlane.metadata of Cluster "+r.name, "spec.topology.controlPlane.metadata.annotations: Flux"))
	r.Expect(r.kubectl("patch", "cluster", r.name, "--dry-run=server", "--type=merge", "-p",
		fmt.Sprintf(`{"metadata":{"annotations":{%s:"new"}},"spec":{"topology":{"version":%q}}}`, key, lab.NewVersion))).To(saying("held (ManualHold)", "from Cluster "+r.name))
	topology.Annotations = onHold("in the topology")
	awaitCopy("in the topology")
	r.Expect(upgrade("null")).To(saying("starts now"))

	r.t.Log("and the hold of the class, which the topology's hides")
	r.Expect(r.kubectl("patch", "clusterclass", r.name, "--dry-run=server", "--type=merge", "-p", `{"spec":{"controlPlane":{"metadata":{"annotations":{`+key+`:"all"}}}}}`)).
		To(saying("spec.controlPlane.metadata.annotations: Flux", "will remove"))
	class.Annotations = onHold("in the class")
	r.reconcile()
	r.Expect(upgrade("null")).To(saying("held (ManualHold)", "in the class", "ClusterClass "+r.name))
	topology.Annotations = nil
	awaitCopy("in the class")
	r.Expect(r.keelson("resume", r.name)).To(exits(2, "still on hold", "ClusterClass "+r.name))

	r.t.Log("and that of the class's template")
	class.Annotations, r.class.ControlPlane.Spec.Template.ObjectMeta.Annotations = nil, onHold("in the template")
	r.class.ControlPlane.Name = "held"
	awaitCopy("in the template")
	r.Expect(upgrade("null")).To(saying("held (ManualHold)", "in the template"))
	r.Expect(r.keelson("resume", r.name)).To(exits(2, "still on hold", "or its template"))
	r.class.ControlPlane.Name, r.class.ControlPlane.Spec.Template.ObjectMeta.Annotations = r.name, nil
	awaitCopy("")
}
