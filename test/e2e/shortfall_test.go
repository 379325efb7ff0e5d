package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/guest"
	"github.com/keelson/keelson/test/lab/provider"
)

func withStaticPod(command string) func(*controlplanev1.KubeadmControlPlane) {
	return func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{staticPod(command)}
	}
}

// TestAMachineThatFallsShortReplacesNone has one Machine, which each chapter must leave in place. Each can be run alone.
func TestAMachineThatFallsShortReplacesNone(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "short", Mutate: withStaticPod("")})
	s.settle()
	// try makes a bad edit, waits for a sign that the rollout has stopped, and takes the edit back.
	try := func(s story, edit func(*controlplanev1.KubeadmControlPlane), stopped func()) {
		good, err := s.cluster.KCP(s.ctx)
		s.must(err)
		original, o := s.machineNames(), s.observe()
		s.patch(edit)
		bad := o.awaitCreated(1)
		stopped()
		s.Consistently(o.deleted, restraint).Should(gomega.BeEmpty())
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec = good.Spec })
		s.Eventually(s.machineNames).WithTimeout(2 * time.Minute).Should(gomega.Equal(original))
		s.settle()
		s.Expect(o.finish().Deleted).To(gomega.ConsistOf(bad))
	}

	s.chapter("a static Pod crashes", func(s story) {
		try(s, withStaticPod(guest.ContainerBinDir+"/"+guest.PolicyEngine+", /no/certificate"), func() {
			s.awaitCondition(v1alpha1.WaitingCondition, "lacks a static Pod kube-system/added that stays Ready")
		})
	})
	s.chapter("a join ends before it marks the Node", func(s story) {
		try(s, func(kcp *controlplanev1.KubeadmControlPlane) {
			kcp.Spec.KubeadmConfigSpec.JoinConfiguration.SkipPhases = []string{"control-plane-join/mark-control-plane"}
			// A change to the join alone does not replace the Machine that ran init.
			runBeforeKubeadm("echo unmarked")(kcp)
		}, func() {
			s.awaitCondition(v1alpha1.WaitingCondition, "the label node-role.kubernetes.io/control-plane, and the taint")
		})
	})
	s.chapter("a template gets no host", func(s story) {
		full := env.NewMachineTemplate(s.cluster.Namespace, "full")
		s.must(unstructured.SetNestedField(full.Object, provider.FullRegion, "spec", "template", "spec", "region"))
		s.must(env.Client.Create(s.ctx, full))
		try(s, func(kcp *controlplanev1.KubeadmControlPlane) {
			kcp.Spec.MachineTemplate.Spec.InfrastructureRef.Name = full.GetName()
		}, func() {})
		s.Expect(s.eventReasons()).To(gomega.ContainElement("BlockJoins"))
		s.expectEtcdMatchesMachines()
	})
}

func TestPreflightChecksAreReal(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "dirty", Mutate: runBeforeKubeadm(
		"mkdir -p /var/lib/etcd/member",
		"python3 -m http.server --directory /var/empty 10259 >/dev/null 2>&1 &",
		"until ss -ltn | grep -q :10259; do sleep 0.1; done",
	)})
	s.Eventually(s.machineNames).Should(gomega.HaveLen(1))
	log := filepath.Join(s.node(s.machineNames()[0]).LogDir, "bootstrap.log")
	s.Eventually(os.ReadFile).WithArguments(log).Should(gomega.And(
		gomega.ContainSubstring("[ERROR Port-10259]"), gomega.ContainSubstring("[ERROR DirAvailable--var-lib-etcd]")))
}
