package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestPlanForetellsVariablesAndPatches(t *testing.T) {
	t.Parallel()
	r := newFleetRepo(t, env.Management, "plan-variables", []string{lab.NewVersion}, "dev", "prod")
	class := &r.class.ClusterClass.Spec

	class.Variables[0].Schema.OpenAPIV3Schema.Description = "The message of the day."
	r.commit("a description", nil)
	// Core wrote the old default into each Cluster, and it stays there.
	class.Variables[0].Schema.OpenAPIV3Schema.Default = jsonOf("welcome")
	r.commit("a new default", nil)
	r.setVariable("dev", "motd", jsonOf("dev only"))
	r.commit("one Cluster's variable", fates{"dev": replaced}, "files[/etc/motd]")

	class.Variables = append(class.Variables, textVariable("audit", "off"))
	r.addPatch("audit", `{{ eq .audit "on" }}`, clusterv1.JSONPatch{Op: "add", Path: kubeadmPath + "/postKubeadmCommands", Value: jsonOf([]string{"audit"})})
	r.setVariable("prod", "audit", jsonOf("on"))
	r.commit("a new variable and its patch, which one Cluster turns on", fates{"prod": replaced}, "postKubeadmCommands")

	r.refused("a variable of the wrong type", "must be of type string", func() { r.setVariable("dev", "audit", jsonOf(true)) })
	r.refused("a misspelt gate in a patch", "RootlessControlPlan", func() {
		r.addPatch("gates", "", clusterv1.JSONPatch{Op: "add", Path: kubeadmPath + "/clusterConfiguration", Value: jsonOf(map[string]map[string]bool{"featureGates": {"RootlessControlPlan": true}})})
	})
	r.refused("a patch whose path is not there", "missing", func() { class.Patches[0].Definitions[0].JSONPatches[0].Path = kubeadmPath + "/ntp/servers" })

	class.Patches = append(class.Patches, clusterv1.ClusterClassPatch{Name: "outside", External: &clusterv1.ExternalPatchDefinition{GeneratePatchesExtension: "generate.outside"}})
	// The lab's core has no runtime extensions, so only a user who cannot have the class dry-run gets as far as evaluating it.
	r.Expect(r.plan(r.user("viewer", "viewer"))).To(exits(1, "cannot tell", "external patches"))
}

func TestPlanForetellsTemplates(t *testing.T) {
	t.Parallel()
	r := newFleetRepo(t, env.Management, "plan-templates", []string{lab.NewVersion}, "dev")
	class, kubeadm := r.class, &r.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec
	setBootTime := func(template *unstructured.Unstructured) {
		r.must(unstructured.SetNestedField(template.Object, "150ms", append([]string{"spec", "template"}, bootTimeField...)...))
	}

	class.ControlPlane.Name = "renamed"
	class.Machine.SetName("renamed")
	r.commit("the same templates under new names", nil)
	class.WorkerMachine.SetName("slow-workers")
	setBootTime(class.WorkerMachine)
	r.commit("the workers' template", nil)
	r.refused("a template edited in place", "immutable", func() { kubeadm.PreKubeadmCommands = []string{"edited"} })
	r.refused("a misspelt gate in a template", "RootlessControlPlan", func() {
		class.ControlPlane.Name, kubeadm.ClusterConfiguration.FeatureGates = "misspelt", map[string]bool{"RootlessControlPlan": true}
	})

	class.ControlPlane.Name, kubeadm.PreKubeadmCommands = "with-vip", nil
	kubeadm.Files = append(kubeadm.Files, bootstrapv1.File{Path: vipPath, Content: "vip"})
	r.commit("a template that adds a file and drops a command", fates{"dev": replaced}, "files["+vipPath+"]", "preKubeadmCommands")
	class.Machine.SetName("slow")
	setBootTime(class.Machine)
	planned := r.commit("a new machine template", fates{"dev": replaced}, "machine template spec.backend.inMemory.vm.provisioning.startupDuration")
	r.Expect(planned["dev"].Revision).To(BeEmpty(), "core gives the template a random name, and the revision follows from that")

	class.ClusterClass.Spec.ControlPlane.Deletion.NodeDrainTimeoutSeconds = new(int32(60))
	r.commit("a timeout, which changes in place", nil)
	r.clusters["dev"].Spec.Topology.ControlPlane.Replicas = new(int32(3))
	r.commit("more replicas", fates{"dev": {creates: 2}}, "replicas 1 to 3")
}

func TestPlanForetellsPoliciesAndHolds(t *testing.T) {
	t.Parallel()
	r := newFleetRepo(t, env.Management, "plan-gates", []string{lab.NewVersion}, "dev", "prod")
	approval, manual, hold := heldBy(v1alpha1.AwaitingApprovalReason), heldBy(v1alpha1.ManualHoldReason), map[string]string{v1alpha1.HoldAnnotation: "freeze"}

	r.requireApproval("prod")
	r.commit("a new policy", nil)
	r.clusters["dev"].Annotations = hold
	r.commit("a hold on a Cluster", nil)
	r.class.ControlPlane.Name, r.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.PreKubeadmCommands = "second", []string{"second"}
	planned := r.commit("a template for a held fleet", fates{"dev": manual, "prod": approval})
	r.Expect(planned["prod"].Revision).NotTo(BeEmpty())
	r.Expect(r.plan("-o", "markdown")).To(exits(1, "#### 2 control planes: 2 Machines would be replaced", "| `"+planned["prod"].Revision+"` | `AwaitingApproval` |"))

	badSchedule := func() { r.policy.Spec.Windows = []v1alpha1.Window{{Schedule: "0 25 * * *", Duration: "1h"}} }
	r.refused("a bad schedule", "spec.windows[0].schedule", badSchedule)
	r.policy.Spec.Start, r.policy.Spec.Windows = v1alpha1.StartImmediately, []v1alpha1.Window{{Schedule: "0 3 29 2 *", Duration: "1m"}}
	r.commit("a window in place of approval", fates{"dev": manual, "prod": heldBy(v1alpha1.OutsideWindowReason)})
	r.clusters["prod"].Spec.Topology.ControlPlane.Metadata.Annotations = hold
	r.commit("a hold in a topology", fates{"dev": manual, "prod": manual})
	r.clusters["prod"].Spec.Topology.ControlPlane.Metadata.Annotations = nil
	r.commit("that hold lifted", fates{"dev": manual, "prod": heldBy(v1alpha1.OutsideWindowReason)})
	r.policy.Spec.ClusterSelector.MatchLabels["env"] = "production"
	r.commit("a selector that no longer matches", fates{"dev": manual, "prod": replaced}, "would no longer select it", "it is held now (OutsideWindow)")
	r.clusters["dev"].Annotations = nil
	r.commit("the Cluster's hold lifted", fates{"dev": replaced}, "it is held now (ManualHold)")

	badSchedule()
	r.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.PreKubeadmCommands = []string{"edited"}
	r.setVariable("dev", "motd", jsonOf(true))
	r.Expect(r.plan()).To(exits(2, "spec.windows[0].schedule", "immutable", "must be of type string"), "every refusal is reported")
}

func TestPlanForetellsEachStepOfAnUpgrade(t *testing.T) {
	t.Parallel()
	r := newFleetRepo(t, env.Management, "plan-upgrade", []string{"v1.31.2", "v1.32.1", "v1.32.5", "v1.33.4"}, "prod")
	versions, topology := &r.class.ClusterClass.Spec.KubernetesVersions, &r.clusters["prod"].Spec.Topology

	r.refused("a version that the class does not list", "v1.34.3", func() { topology.Version = "v1.34.3" })
	*versions = append(*versions, "v1.34.3")
	r.requireApproval("prod")
	r.commit("a new version in the class, and a policy", nil)

	topology.Version = "v1.34.3"
	r.Expect(r.plan()).To(exits(1, "3 Machines would be replaced, in 3 steps", "version v1.31.2 to v1.32.5", "version v1.32.5 to v1.33.4", "version v1.33.4 to v1.34.3"))
	r.commit("three minors at once", fates{"prod": {deletes: 3, creates: 3, held: v1alpha1.AwaitingApprovalReason}})

	r.Expect(r.keelson("status", "prod")).To(exits(0, "v1.31.2->v1.32.5, on the way to v1.34.3"))

	history := r.record()
	r.policy.Spec.Start = v1alpha1.StartImmediately
	planned := r.commit("no more need for approval", fates{"prod": {deletes: 3, creates: 3}})
	var built []string
	for _, event := range history().Events {
		if event.Change == lab.Created {
			built = append(built, event.Version)
		}
	}
	r.Expect(planned["prod"].Steps).To(HaveLen(len(built)))
	for i, step := range planned["prod"].Steps {
		r.Expect(step.Version).To(Equal(built[i]))
	}
}
