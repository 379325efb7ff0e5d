package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/test/lab"
)

// These tests give a control plane one input that cannot be used, and see that only what needs that input waits.

//keelson:core
func TestAMisspeltKindStopsOnlyItsOwnRevision(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "kind", Replicas: 3})
	s.checkHealth()
	s.settle()
	misspell := func(k *kcp) { k.Spec.MachineTemplate.Spec.InfrastructureRef.Kind = "DevMachineTemplat" }
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	s.patch(misspell)
	s.Eventually(s.condition(v1alpha1.RolloutHeldCondition)).Should(ContainSubstring(`"DevMachineTemplat.infrastructure.cluster.x-k8s.io" is not installed`))
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.awaitHeld(v1alpha1.RevisionUnavailableReason)
	s.Expect(s.kcp().Annotations).NotTo(HaveKey(v1alpha1.WaitingSinceAnnotation), "it stands in nobody's way")
	s.remediate(s.names()[0])
	s.Expect(s.keelson("undo", "kind", "--yes")).To(exits(0))
	s.settle()
	// The cluster is deleted in this state when the test ends.
	s.patch(misspell)
}

func TestALargeSpecIsStoredOrRefused(t *testing.T) {
	t.Parallel()
	// No simulated machine is booted with it, since its bootstrap data would not fit in a Secret either.
	s := newCluster(t, lab.ClusterSpec{Name: "large", Mutate: func(k *kcp) {
		for i := range 45 {
			script := bootstrapv1.File{Path: fmt.Sprint("/opt/", i, ".sh"), Content: strings.Repeat("cat a>b 2>&1 && c\n", 555)}
			k.Spec.KubeadmConfigSpec.Files = append(k.Spec.KubeadmConfigSpec.Files, script)
		}
		k.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "absent"
	}})
	s.Eventually(env.Client.Get).WithArguments(s.ctx, client.ObjectKey{Namespace: "large", Name: revision.SecretName("large", revision.Of(s.kcp()).Name)}, &corev1.Secret{}).Should(Succeed())
	s.Expect(s.cluster.Patch(s.ctx, func(k *kcp) {
		k.Spec.KubeadmConfigSpec.Files, k.Spec.KubeadmConfigSpec.PreKubeadmCommands = nil, slices.Repeat([]string{strings.Repeat("x", 10000)}, 100)
	})).To(MatchError(And(ContainSubstring("spec.kubeadmConfigSpec"), ContainSubstring("contentFrom"))))
}

// setKubeadmConfig writes the workload cluster's ClusterConfiguration, and has the controller look at it.
func (s story) setKubeadmConfig(text string) {
	s.t.Helper()
	configMap := inWorkload(s, "kubeadm-config", &corev1.ConfigMap{})
	configMap.Data["ClusterConfiguration"] = text
	s.must(s.workload().Update(s.ctx, configMap))
	s.annotate("example.com/poke", time.Now().String())
}

func (s story) kubeadmConfigText() string {
	return inWorkload(s, "kubeadm-config", &corev1.ConfigMap{}).Data["ClusterConfiguration"]
}

func TestNoMachineIsMadeWithAnUnusableKubeadmConfig(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "unusable"})
	s.settle()
	s.Eventually(s.condition(v1alpha1.KubeadmConfigSyncedCondition)).Should(HavePrefix("True"))
	sound, history := s.kubeadmConfigText(), s.record()
	const head = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	for cause, text := range map[string]string{
		"has been emptied":              "",
		"wrong type in apiServer":       head + "apiServer: 3\n",
		"larger than the limit of 1MiB": head + "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 500) + "]\n",
	} {
		s.setKubeadmConfig(text)
		s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(3)) })
		s.Eventually(func(g Gomega) {
			s.Expect(history().Created).To(BeEmpty())
			g.Expect(s.condition(v1alpha1.KubeadmConfigSyncedCondition)()).To(And(HavePrefix("False/Unreadable"), ContainSubstring(cause)))
		}).Should(Succeed())
		s.Expect(s.kubeadmConfigText() == text).To(BeTrue(), "it is left for a person to mend")
	}
	s.expectUntouched(history)
	s.setKubeadmConfig(sound)
	s.Eventually(history).ShouldNot(HaveField("Created", BeEmpty()))
}

func TestWhatANodeRenderedStaysInKubeadmConfig(t *testing.T) {
	t.Parallel()
	const placeholder = "{{ v1.region }}"
	s := newCluster(t, lab.ClusterSpec{Name: "rendered", Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{{Name: "oidc-client-id", Value: new(placeholder)}}
	}})
	s.settle()
	// A simulated machine renders nothing, so the test does.
	s.Eventually(s.kubeadmConfigText).Should(ContainSubstring(placeholder))
	rendered := strings.Replace(s.kubeadmConfigText(), placeholder, "eu-1", 1)
	s.setKubeadmConfig(rendered)
	s.Consistently(s.kubeadmConfigText).Should(Equal(rendered))
	s.Expect(s.keelson("doctor")).To(exits(0, "placeholder in apiServer.extraArgs"))
}

func TestAnInPlaceUpdateIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "upstream-inplace", Mutate: withFile("old")})
	s.settle()
	machine, history := s.machine(s.names()[0]), s.record()
	s.change(machine, func() { machine.Annotations[clusterv1.UpdateInProgressAnnotation] = "" })
	s.patch(withFile("new"))
	s.expectUntouched(history)
	s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(HavePrefix("True/WaitingForInPlaceUpdate"))
	s.Expect(s.keelson("doctor").Text).To(ContainSubstring("Machine " + machine.Name + " is being updated in place"))
	s.change(machine, func() { delete(machine.Annotations, clusterv1.UpdateInProgressAnnotation) })
	s.awaitReplaced(history, machine.Name)
}

func TestASlowHostStillGetsItsTimeToJoin(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "slowhost"})
	s.settle()
	slow := env.NewMachineTemplate("slowhost", "slow")
	s.must(unstructured.SetNestedField(slow.Object, "1h", "spec", "template", "spec", "backend", "inMemory", "node", "provisioning", "startupDuration"))
	s.must(env.Client.Create(s.ctx, slow))
	history := s.record()
	s.patch(func(k *kcp) { k.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "slow" })
	s.Eventually(s.machines).Should(HaveExactElements(Not(BeNil()), HaveField("Status.Initialization.InfrastructureProvisioned", HaveValue(BeTrue()))))
	// The host has only just come, 50 minutes after its Machine was created.
	for i, name := range s.names() {
		created := time.Now().Add(time.Duration(i-51) * time.Minute).UTC().Format(time.RFC3339)
		machine := s.machine(name)
		s.change(machine, func() { machine.Annotations[v1alpha1.CreatedAnnotation] = created })
	}
	s.patch(func(k *kcp) { k.Spec.MachineTemplate.Spec.InfrastructureRef.Name = "slowhost" })
	s.Eventually(s.condition(clusterv1.ScalingDownCondition)).ShouldNot(BeEmpty())
	s.Consistently(history).Should(HaveField("Deleted", BeEmpty()))
}
