package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// printedPlan is the part of plan -o json that a pipeline relies on.
type printedPlan struct{ ControlPlanes []printedOutcome }

type printedOutcome struct {
	Cluster, Revision string
	Deletes           []struct{ Name string }
	Creates           int
	Steps             []struct {
		Version string
		Deletes int
	}
	Causes []string
	Held   struct{ Reason string }
}

// fate counts the Machines of every step.
func (o printedOutcome) fate() fate {
	f := fate{creates: o.Creates, held: o.Held.Reason}
	for _, step := range o.Steps {
		f.deletes += step.Deletes
	}
	f.deletes = max(f.deletes, len(o.Deletes))
	return f
}

// prophecy is what an edit is expected to come to. The order of the Machines is left to the plugin to foretell.
type prophecy struct {
	deletes, creates int
	cause            string
	// held is the reason of a hold, and release ends it.
	held    string
	release func()
	flags   []string
}

// expectForetold plans a manifest, applies it, and holds the plan and the warning against what the controller does.
func (s story) expectForetold(path string, want prophecy) {
	s.t.Helper()
	generation, history := s.kcp().Generation, s.record()
	s.keelson(append([]string{"plan", "-f", path}, want.flags...)...) // The text goes to the test log.
	run := s.keelson(append([]string{"plan", "-f", path, "-o", "json"}, want.flags...)...)
	s.Expect(run).To(exits(min(1, want.deletes+want.creates), want.cause))
	s.Expect(s.kcp().Generation).To(Equal(generation), "plan stored its edit")
	planned := decodeRun[printedPlan](s, run).ControlPlanes[0]
	s.Expect(planned.Deletes).To(HaveLen(want.deletes))
	s.Expect(planned.Creates).To(Equal(want.creates))
	s.Expect(planned.Held.Reason).To(Equal(want.held))

	switch warning := s.kubectlApply(path, want.flags...); {
	case want.deletes == 0 || want.creates == 0:
		s.Expect(warning).NotTo(ContainSubstring("this edit"))
	case want.held == "":
		s.Expect(warning).To(ContainSubstring("the rollout starts now"))
		fallthrough
	default:
		s.Expect(warning).To(And(ContainSubstring("replaces %d control-plane Machine", want.deletes), ContainSubstring(want.cause), ContainSubstring(want.held)))
	}
	if want.held != "" {
		s.awaitHeld(want.held)
		s.expectUntouched(history)
		want.release()
	}

	s.Expect(s.keelson("status", s.cluster.Name, "--wait", "--timeout=4m")).To(exits(0))
	if want.deletes+want.creates == 0 {
		s.expectUntouched(history)
	}
	done := history()
	s.Expect(done.Created).To(HaveLen(planned.Creates))
	s.Expect(done.Deleted).To(HaveLen(len(planned.Deletes)))
	for i, machine := range planned.Deletes {
		s.Expect(done.Deleted[i]).To(Equal(machine.Name), "Machine %d of %v", i+1, planned.Deletes)
	}
	s.Expect(s.annotation(v1alpha1.AdmittedRevisionAnnotation)()).To(Equal(planned.Revision))
}

func TestPluginForetellsTheOrder(t *testing.T) {
	t.Parallel()
	spec := lab.ClusterSpec{Name: "plugin-order", Replicas: 3, FailureDomains: []string{"a", "b"}, Mutate: withFile("old")}
	s := newCluster(t, spec)
	step := s.steps()
	s.settle()

	step("a held upgrade, with one Machine marked to go first", func(s story) {
		marked := s.machine(s.names()[1])
		s.change(marked, func() { marked.Annotations[clusterv1.DeleteMachineAnnotation] = "" })
		spec.Version = "v1.34.4"
		path := s.writeManifest(manifestOf(spec, func(k *kcp) { metav1.SetMetaDataAnnotation(&k.ObjectMeta, v1alpha1.HoldAnnotation, "freeze") }))
		history := s.record()
		s.expectForetold(path, prophecy{deletes: 3, creates: 3, cause: "to v1.34.4", held: v1alpha1.ManualHoldReason, release: func() {
			s.Expect(s.keelson("status", spec.Name)).To(exits(0, "held (ManualHold)", "leader", "follower"))
			s.annotate(v1alpha1.HoldAnnotation, "")
		}})
		s.Expect(history().Deleted[0]).To(Equal(marked.Name))
	})
	step("a scale-down", func(s story) {
		spec.Replicas = 1
		s.expectForetold(s.writeManifest(manifestOf(spec)), prophecy{deletes: 2, cause: "replicas 3 to 1"})
	})
}

func TestPluginForetellsWhatApplyStores(t *testing.T) {
	t.Parallel()
	files := []bootstrapv1.File{{Path: "/etc/a", Content: "a"}, {Path: "/etc/b", Content: "b"}}
	spec := lab.ClusterSpec{Name: "plugin-apply", Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.Files, k.Spec.KubeadmConfigSpec.PreKubeadmCommands = slices.Clone(files), []string{"true"}
	}}
	s := newCluster(t, spec)
	step := s.steps()
	s.settle()
	withoutCommands := func(k *kcp) { k.Spec.KubeadmConfigSpec.PreKubeadmCommands = nil }

	step("a creation", func(s story) {
		other := manifestOf(spec, func(k *kcp) { k.Name, k.Spec.Replicas = "other", new(int32(3)) })
		s.Expect(s.keelson("plan", "-f", s.writeManifest(other))).To(exits(1, "would be created, with 3 Machines"))
		s.Expect(env.Kubectl(s.ctx, "get", "kubeadmcontrolplanes", "-n", spec.Name, "-o", "name")).NotTo(ContainSubstring("other"))
	})
	step("a refusal", func(s story) {
		path := s.writeManifest(manifestOf(spec, func(k *kcp) { k.Spec.Version = "v1.36.0" }))
		s.Expect(s.keelson("plan", "-f", path)).To(exits(2, "cluster.yaml:1", "would be refused", "spec.version", "1.35"))
		for _, kind := range []string{"KubeAdmControlPlane", "KubeadmControlPlan"} {
			s.Expect(s.keelson("plan", "-f", s.writeManifest(manifestOf(spec, func(k *kcp) { k.Kind = kind })))).To(exits(2, "cluster.yaml:1", "kind"))
		}
	})
	step("reordered files", func(s story) {
		s.expectForetold(s.writeManifest(manifestOf(spec, func(k *kcp) { slices.Reverse(k.Spec.KubeadmConfigSpec.Files) })), prophecy{})
		s.Expect(s.keelson("doctor", spec.Name)).To(exits(1, "OutdatedForUpstream", s.names()[0]))
	})
	step("a removed field", func(s story) {
		s.expectForetold(s.writeManifest(manifestOf(spec, withoutCommands)), prophecy{deletes: 1, creates: 1, cause: "preKubeadmCommands"})
		s.Expect(s.keelson("doctor", spec.Name)).To(exits(0, "0 problems"))
	})
	step("a template that is new in the same input, on the server side", func(s story) {
		edited := manifestOf(spec, withoutCommands, func(k *kcp) { k.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "new" })
		flags := []string{"--server-side", "--force-conflicts"}
		s.Expect(s.keelson("plan", "-f", s.writeManifest(edited))).To(exits(1, "held (RevisionUnavailable)"))
		path := s.writeManifest(env.NewMachineTemplate(spec.Name, "new"), edited)
		s.expectForetold(path, prophecy{deletes: 1, creates: 1, cause: "infrastructureRef plugin-apply to new", flags: flags})
	})
	step("v1beta1", func(s story) {
		template, path := env.NewMachineTemplate(spec.Name, "new"), filepath.Join(s.t.TempDir(), "v1beta1.yaml")
		s.must(os.WriteFile(path, fmt.Appendf(nil, `
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata: {name: %s, namespace: %[1]s}
spec:
  version: %s
  replicas: 1
  machineTemplate:
    infrastructureRef: {apiVersion: %s, kind: %s, name: new}
  kubeadmConfigSpec:
    files: [{path: /etc/a, content: a}, {path: /etc/b, content: b}]
    clusterConfiguration:
      apiServer:
        extraArgs: {audit-log-maxage: "7"}
`, spec.Name, lab.NewVersion, template.GetAPIVersion(), template.GetKind()), 0o600))
		s.expectForetold(path, prophecy{deletes: 1, creates: 1, cause: "extraArgs[audit-log-maxage]"})
	})
}
