package integration_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/test/lab"
)

func (s story) answer(args ...string) func() pluginRun {
	return func() pluginRun { return s.keelson(args...) }
}

// TestWhatAnOperatorOnCallIsTold stops the manager, and so runs alone.
func TestWhatAnOperatorOnCallIsTold(t *testing.T) {
	const namespace, name = "on-call", "prod"
	r := newFleetRepo(t, env.Management, namespace, []string{lab.NewVersion}, name)
	step, viewer := r.steps(), r.user("viewer", "viewer")

	step("plan knows a template that comes with the change, and reads a kustomization", func(s story) {
		r.class.Machine.SetName("slow")
		s.must(unstructured.SetNestedField(r.class.Machine.Object, "150ms", append([]string{"spec", "template"}, bootTimeField...)...))
		dir := filepath.Dir(s.writeManifest(r.objects()...))
		s.must(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [cluster.yaml]"), 0o600))
		s.Expect(s.keelson(append([]string{"plan", "-k", dir}, asFlux...)...)).To(And(exits(1, "1 Machine would be replaced"), Not(exits(1, "does not exist"))))
		s.Expect(s.keelson("plan", "-k", filepath.Dir(dir))).To(exits(2, "check the directory given to -k"))
	})
	step("history has the true start and end", func(s story) {
		history, old, began := s.record(), s.names(), time.Now().Truncate(time.Second)
		r.reconcile()
		s.awaitReplaced(history, old...)
		newest := func() report.Revision {
			return decodeRun[report.FleetHistory](s, s.keelson("history", "-A", "-l", "test="+namespace, "-o", "json")).ControlPlanes[0].Revisions[0]
		}
		s.Eventually(newest).Should(HaveField("Outcome", plan.Completed))
		s.Expect(newest()).To(And(HaveField("Started", BeTemporally(">=", began)), HaveField("OutcomeAt", BeTemporally(">", s.machines()[0].CreationTimestamp.Time))))
		s.Expect(s.keelson("history", "--since=1h")).To(exits(0, "STARTED ENDED", namespace+"/"+s.kcp().Name, "infrastructureRef"))
		s.Expect(s.keelson("history", "--since=1ns")).To(exits(0, "No rollout was found"))
	})
	step("a hold with nothing pending, and the end of the CAs", func(s story) {
		s.Expect(s.keelson("hold", namespace+"/"+name, "--reason=audit week", "--yes")).To(exits(0))
		s.Eventually(s.answer("status")).Should(exits(0, "current (on hold"))
		s.Expect(s.keelson("status", namespace+"/"+name)).To(exits(0, `Hold: "audit week", on the control plane, since `+time.Now().UTC().Format("2006-"), "CAs until: 20"))
		s.Expect(s.keelson("status", "other/"+name)).To(exits(2, "drop -n"))
		s.Expect(s.keelson("resume", name, "--yes")).To(exits(0))
	})
	step("a misspelt label and annotation", func(s story) {
		policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		policy.Spec.ClusterSelector.MatchLabels = map[string]string{"test": namespace, "env": "production"}
		s.must(env.Client.Create(s.ctx, policy))
		defer func() { s.must(env.Client.Delete(s.ctx, policy)) }()
		s.annotate(v1alpha1.HoldAnnotation+"s", "x")
		s.Expect(s.keelson("doctor", name)).To(exits(1, "NoPolicy", "it has the label env=prod", "selects env=production", "did you mean "+v1alpha1.HoldAnnotation+"?"))
		s.annotate(v1alpha1.HoldAnnotation+"s", "")
	})
	step("a class patch with a misspelt flag", func(s story) {
		r.addPatch("flag", "", clusterv1.JSONPatch{Op: "add", Path: kubeadmPath + "/clusterConfiguration", ValueFrom: &clusterv1.JSONPatchValue{
			Template: "{apiServer: {extraArgs: [{name: audit-log-pth, value: private-value}]}}",
		}})
		r.reconcile()
		s.Eventually(s.answer("status", viewer)).Should(exits(0, "refused"))
		s.Expect(s.keelson("status", name, viewer)).To(And(exits(0, "State: refused", `did you mean "audit-log-path"`), Not(exits(0, "private-value"))))
		s.Expect(s.keelson("doctor", name)).To(exits(1, "TopologyRefused"))
	})
	step("the manager is down", func(s story) {
		s.must(env.StopController())
		defer func() { s.must(env.StartController(context.WithoutCancel(s.ctx), lab.Keelson)) }()
		s.Eventually(s.answer("status", viewer)).Should(HaveField("Text", HavePrefix("The control-plane manager does not answer")))
		s.Expect(s.keelson("status", name)).To(HaveField("Text", HavePrefix("The control-plane manager does not answer")))
		s.Expect(s.keelson("doctor", name)).To(And(exits(1), HaveField("Text", HavePrefix("Management cluster problem ManagerDown"))))
	})
}

func TestAPolicyCountsAStallThatIsPaused(t *testing.T) {
	t.Parallel()
	labels := map[string]string{"test": "paused-stall"}
	s := newCluster(t, lab.ClusterSpec{Name: "paused-stall", Labels: labels, Mutate: withFile("old")})
	s.settle()
	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{ProgressDeadline: "5s"})
	old := s.names()
	s.block(old...)
	defer s.unblock(old...)
	s.patch(withFile("new"))
	s.Eventually(s.condition(v1alpha1.RolloutStalledCondition)).Should(HavePrefix("True"))
	s.pause()
	defer func() { s.must(s.cluster.SetPaused(s.ctx, false)) }()
	s.Expect(s.keelson("status", "--by-policy")).To(exits(0, policy.Name+": 1 paused, of which 1 also stalled"))
	s.Eventually(func() []int32 {
		counts := get(s, policy.Name, policy).Status
		return []int32{counts.Current, counts.Held, counts.Rolling, counts.Stalled}
	}).Should(Equal([]int32{0, 0, 0, 1}))
}

func TestAFileFromASecretIsJudgedByThePlanner(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "secret-file"})
	s.settle()
	const path, policy = "/etc/kubernetes/pki/audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: "
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: "audit"}, StringData: map[string]string{"policy": policy + "private-word"}}
	s.must(env.Client.Create(s.ctx, secret))
	history, old := s.record(), s.names()
	s.patch(func(k *kcp) {
		file := bootstrapv1.File{Path: path}
		file.ContentFrom.Secret = bootstrapv1.SecretFileSource{Name: secret.Name, Key: "policy"}
		k.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{file}
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{lab.Arg("audit-policy-file", path)}
	})
	s.awaitHeld(v1alpha1.ConfigurationRefusedReason)
	s.Expect(s.condition(v1alpha1.RolloutHeldCondition)()).To(And(ContainSubstring("rules[0].level"), Not(ContainSubstring("private-word"))))
	s.Expect(history().Events).To(BeEmpty())

	s.change(secret, func() { secret.Data["policy"] = []byte(policy + "None") })
	s.awaitReplaced(history, old...)
}
