package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestPlanRefusesAClassThatPassesALimit(t *testing.T) {
	t.Parallel()
	r := newFleetRepo(t, env.Management, "plan-limits", []string{lab.NewVersion}, "dev", "prod")
	// The class is only planned. Once stored, it would take Cluster API's own manager down.
	patch := &r.class.ClusterClass.Spec.Patches[0]
	patch.Definitions[0].JSONPatches[0].ValueFrom.Template = "{{ range until 400000000 }}padding{{ end }}"
	r.Expect(r.plan()).To(exits(2, "ClusterClass plan-limits/standard takes more than the limit of"))
	patch.EnabledIf = "{{ range 100000000000 }}{{ end }}"
	r.Expect(r.plan()).To(exits(2, "ClusterClass plan-limits/standard takes more than the limit of 1s of processor time"))
}

func TestARepairWaitsForATemplateThatPassesALimit(t *testing.T) {
	t.Parallel()
	const name = "template-limits"
	s := storyOf(t, env.Cluster(name, name))
	s.must(env.EnsureNamespace(s.ctx, name))
	s.setSecret("template", "first")
	s = newCluster(t, lab.ClusterSpec{Name: name, Version: lab.OldVersion, Replicas: 1, Mutate: func(k *kcp) {
		file := fileFrom("/from-secret", "template")
		file.ContentFormat = bootstrapv1.FileContentFormatTemplate
		k.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{file}
		k.Spec.MachineNaming.Template = `{{ printf "%.4s" .cluster.name }}-{{ .random }}`
	}})
	s.settle()
	s.annotate(v1alpha1.HoldAnnotation, "until Saturday")
	s.patch(func(k *kcp) { k.Spec.Version = lab.NewVersion })
	s.awaitHeld(v1alpha1.ManualHoldReason)

	t.Log("no webhook sees a Secret change, so the status has to say it")
	s.setSecret("template", `{{ $s := "hunter2" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`)
	old, history := s.names()[0], s.record()
	s.must(env.Client.Delete(s.ctx, s.machine(old)))
	s.Eventually(s.condition(clusterv1.ScalingUpCondition), "1m").Should(And(
		saying(`rendering file "/from-secret" takes more than the limit of`), Not(ContainSubstring("hunter2"))))
	s.Expect(history().Created).To(BeEmpty())

	t.Log("the repair goes on once the template is corrected")
	s.setSecret("template", "{{ range 2 }}at={{ $.controlPlane.version }},{{ end }}")
	repaired := s.awaitReplaced(history, old).Created[0]
	s.Expect(repaired).To(HavePrefix("temp-"))
	s.Expect(s.bootstrapData(repaired)).To(ContainSubstring("at=" + lab.OldVersion + ",at=" + lab.OldVersion))
}
