package e2e

import (
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// checkInputs stops a node before kubeadm unless its templated file names its own kubeadm's version, and the Secret's file is there.
const checkInputs = `[ "$(cat /etc/version)" = "$(kubeadm version -o short)" ] && grep -q cloud /etc/cloud.json || exit 1`

func TestRepairWhileAVersionIsHeld(t *testing.T) {
	const name = "held-version"
	s, git := newClassCluster(t, name, lab.ClusterSpec{EtcdTag: upgradableEtcd}, lab.TopologySpec{Version: previous, Replicas: 3, Workers: 1})
	class, manifest := git.class, git.cluster
	cloudSecret := func(name string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: name}, StringData: map[string]string{"value": name}}
	}
	s.must(env.Client.Create(s.ctx, cloudSecret("cloud-1")))

	config := &class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec
	config.PreKubeadmCommands = []string{checkInputs}
	config.Files = []bootstrapv1.File{
		{Path: "/etc/cloud.json", ContentFrom: bootstrapv1.FileSource{Secret: bootstrapv1.SecretFileSource{Name: "cloud-1", Key: "value"}}},
		{Path: "/etc/version", Content: "{{ .controlPlane.version }}", ContentFormat: bootstrapv1.FileContentFormatTemplate},
	}
	git.commit(s)
	s.deleteAtEnd()
	s.settle()
	s.awaitOneWorkerAt(previous)

	s.chapter("a dead worker and a dead control-plane node are repaired at the running version", func(s story) {
		s.must(env.Client.Create(s.ctx, cloudSecret("cloud-2")))
		manifest.Annotations = map[string]string{v1alpha1.HoldAnnotation: "until Saturday"}
		git.commit(s)
		class.ControlPlane.Name, config.Files[0].ContentFrom.Secret.Name = "second", "cloud-2"
		manifest.Spec.Topology.Version = latest
		git.commit(s)
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "version "+previous+" to "+latest+", files[/etc/cloud.json]")
		s.must(env.Client.Delete(s.ctx, cloudSecret("cloud-1")))

		checks := []*clusterv1.MachineHealthCheck{s.checkHealthOf("control-plane", clusterv1.MachineControlPlaneLabel, ""), s.checkHealthOf("workers", clusterv1.ClusterTopologyMachineDeploymentNameLabel, lab.WorkersName)}
		workers, err := s.cluster.Workers(s.ctx)
		s.must(err)
		victim, o := s.machineNames()[0], s.observe()
		s.must(s.node(victim).Kill())
		s.must(s.node(workers[0].Name).Kill())
		s.awaitConditions(o.awaitCreated(1), clusterv1.MachineReadyCondition)
		s.Eventually(func() ([]clusterv1.Machine, error) { return s.cluster.Workers(s.ctx) }).ShouldNot(gomega.ContainElement(gomega.HaveField("Name", workers[0].Name)))
		s.awaitOneWorkerAt(previous)
		s.Consistently(o.deleted, 5*time.Second).Should(gomega.ConsistOf(victim))
		s.Expect(o.finish().Events).To(gomega.HaveEach(gomega.HaveField("Version", previous)))
		s.expectKubeletsAt(previous, 4)
		s.expectEtcdMatchesMachines()
		s.Expect(s.cluster.KubeadmConfig(s.ctx)).To(gomega.HaveField("KubernetesVersion", previous))
		for _, check := range checks {
			s.must(env.Client.Delete(s.ctx, check))
		}
	})

	s.chapter("the upgrade then replaces the control plane first, and the worker last", func(s story) {
		old, o := s.machineNames(), s.observe()
		manifest.Annotations = nil
		git.commit(s)
		s.settle()
		s.awaitOneWorkerAt(latest)
		history := o.finish()
		s.expectReplacedOnce(history, old)
		s.expectWorkerCameLast(history, old)
		s.expectKubeletsAt(latest, 4)
		s.expectEtcdMatchesMachines()
	})
}

// checkHealthOf has the Machines with a label remediated.
func (s story) checkHealthOf(name, label, value string) *clusterv1.MachineHealthCheck {
	s.t.Helper()
	check, err := s.cluster.AddMachineHealthCheck(s.ctx, func(check *clusterv1.MachineHealthCheck) {
		check.Name, check.Spec.Selector.MatchLabels = name, map[string]string{label: value}
	})
	s.must(err)
	return check
}
