package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// rootlessGate is the one gate that kubeadm still has in 1.37.
const rootlessGate = "RootlessControlPlane"

func makeRootless(config *bootstrapv1.KubeadmConfigSpec) {
	config.ClusterConfiguration.FeatureGates = map[string]bool{rootlessGate: true}
	// Cluster API writes even the public halves for root alone.
	config.PreKubeadmCommands = append(config.PreKubeadmCommands, "cd /etc/kubernetes/pki && chmod a+r *.crt *.pub etcd/*.crt")
}

func TestRollouts(t *testing.T) {
	t.Parallel()
	s, git := newOrdinaryCluster(t, "rollouts")
	s.expectEtcdMatchesMachines()
	s.expectKubeletsAt(previous, 4)

	s.chapter("an upgrade adds first, and workers wait for it", func(s story) { upgradeWithWorkers(s, git) })
	s.chapter("a gate change with no surge removes first", func(s story) {
		changeGateWithoutSurge(s, func() {
			git.class.ControlPlane.Name = "gate"
			spec := &git.class.ControlPlane.Spec.Template.Spec
			spec.Rollout.Strategy.Type, spec.Rollout.Strategy.RollingUpdate.MaxSurge = controlplanev1.RollingUpdateStrategyType, new(intstr.FromInt32(0))
			makeRootless(&spec.KubeadmConfigSpec)
			git.commit(s)
		})
	})
	s.expectKubeletsAt(latest, 4)
	s.expectStillOrdinary()
}

func TestScaleIn(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "scale-in", Version: latest, Replicas: 3})
	s.settle()
	changeGateWithoutSurge(s, func() {
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
			lab.SetMaxSurge(kcp, 0)
			makeRootless(&kcp.Spec.KubeadmConfigSpec)
		})
	})
	s.expectKubeletsAt(latest, 3)
}

// upgradeWithWorkers leaves etcd to kubeadm from the new version on, in the same rollout.
func upgradeWithWorkers(s story, git checkout) {
	old, o := s.machineNames(), s.observe()
	git.class.ClusterClass.Spec.Patches = []clusterv1.ClusterClassPatch{unpinEtcd()}
	git.cluster.Spec.Topology.Version = latest
	git.commit(s)
	o.awaitCreated(3)
	s.settle()
	s.awaitOneWorkerAt(latest)

	history := o.finish()
	s.expectReplacedOnce(history, old)
	s.Expect(history.Max).To(gomega.Equal(4), "most Machines at once")
	s.Expect(history.Min).To(gomega.Equal(3), "fewest Machines at once")

	s.expectWorkerCameLast(history, old)

	s.expectEtcdMatchesMachines()
	s.expectKubeletsAt(latest, 4)
	s.Expect(s.cluster.KubeadmConfig(s.ctx)).To(gomega.HaveField("KubernetesVersion", latest))
	s.Eventually(s.cluster.KCP).WithArguments(s.ctx).Should(gomega.HaveField("Annotations",
		gomega.HaveKeyWithValue(v1alpha1.EtcdVersionAnnotation, gomega.HavePrefix(latestEtcd))))
}

func unpinEtcd() clusterv1.ClusterClassPatch {
	selector := clusterv1.PatchSelector{APIVersion: controlplanev1.GroupVersion.String(), Kind: "KubeadmControlPlaneTemplate"}
	selector.MatchResources.ControlPlane = new(true)
	remove := clusterv1.JSONPatch{Op: "remove", Path: "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration/etcd/local/imageTag"}
	return clusterv1.ClusterClassPatch{
		Name: "unpin-etcd", EnabledIf: fmt.Sprintf(`{{ eq .builtin.controlPlane.version %q }}`, latest),
		Definitions: []clusterv1.PatchDefinition{{Selector: selector, JSONPatches: []clusterv1.JSONPatch{remove}}},
	}
}

func (s story) expectWorkerCameLast(history lab.History, old []string) {
	s.t.Helper()
	newWorker := slices.IndexFunc(history.Events, func(e lab.Event) bool { return !e.ControlPlane && e.Change == lab.Created })
	s.Expect(newWorker).NotTo(gomega.Equal(-1), "no new worker was recorded")
	var goneBefore []string
	for _, event := range history.Events[:newWorker] {
		if event.ControlPlane && event.Change == lab.Gone {
			goneBefore = append(goneBefore, event.Name)
		}
	}
	s.Expect(goneBefore).To(gomega.ConsistOf(old), "old API servers that were gone when the new worker appeared")
}

func changeGateWithoutSurge(s story, edit func()) {
	old := s.machineNames()
	s.expectRootless(false)
	o := s.observe()
	edit()
	o.awaitCreated(3)
	s.settle()

	history := o.finish()
	s.expectReplacedOnce(history, old)
	s.Expect(history.Max).To(gomega.Equal(3), "most Machines at once")
	s.Expect(history.Min).To(gomega.Equal(2), "fewest Machines at once")
	s.expectEtcdMatchesMachines()
	s.Expect(s.cluster.KubeadmConfig(s.ctx)).To(gomega.HaveField("FeatureGates", gomega.HaveKeyWithValue(rootlessGate, true)))
	s.expectRootless(true)
}

// expectRootless checks whether each API server runs as a user of its own, which is proof that kubeadm saw the gate.
func (s story) expectRootless(want bool) {
	s.t.Helper()
	for _, name := range s.machineNames() {
		pod, err := s.workload().CoreV1().Pods(metav1.NamespaceSystem).Get(s.ctx, "kube-apiserver-"+name, metav1.GetOptions{})
		s.must(err)
		s.Expect(pod.Spec.SecurityContext.RunAsUser != nil).To(gomega.Equal(want), "whether %s has a user of its own", pod.Name)
	}
}

func (s story) expectReplacedOnce(history lab.History, old []string) {
	s.t.Helper()
	s.Expect(history.Deleted).To(gomega.ConsistOf(old), "deleted Machines")
	s.Expect(history.Created).To(gomega.ConsistOf(s.machineNames()), "created Machines")
}

func (s story) awaitOneWorkerAt(version string) {
	s.t.Helper()
	s.Eventually(func(g gomega.Gomega) {
		workers, err := s.cluster.Workers(s.ctx)
		g.Expect(err).NotTo(gomega.HaveOccurred())
		g.Expect(lab.Names(workers)).To(gomega.HaveLen(1))
		g.Expect(workers[0].Spec.Version).To(gomega.Equal(version))
		g.Expect(meta.FindStatusCondition(workers[0].Status.Conditions, clusterv1.MachineReadyCondition)).
			To(gomega.HaveField("Status", gomega.BeEquivalentTo("True")))
	}).Should(gomega.Succeed())
}

func (s story) nodes() []corev1.Node {
	s.t.Helper()
	workload, err := s.cluster.WorkloadClient(s.ctx)
	s.must(err)
	var list corev1.NodeList
	s.Eventually(func() error { return workload.List(s.ctx, &list) }).Should(gomega.Succeed())
	return list.Items
}

func (s story) controlPlaneNodes() []corev1.Node {
	s.t.Helper()
	names := s.machineNames()
	return slices.DeleteFunc(s.nodes(), func(node corev1.Node) bool { return !slices.Contains(names, node.Name) })
}

func (s story) expectKubeletsAt(version string, count int) {
	s.t.Helper()
	var versions []string
	for _, node := range s.nodes() {
		versions = append(versions, node.Status.NodeInfo.KubeletVersion)
	}
	s.Expect(versions).To(gomega.Equal(slices.Repeat([]string{version}, count)), "the kubelets' versions")
}
