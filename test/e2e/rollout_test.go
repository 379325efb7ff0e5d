package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/test/lab"
)

// With this gate off, kubeadm 1.34 annotates each Node that it joins: proof that it saw the gate.
const (
	criSocketGate       = "NodeLocalCRISocket"
	criSocketAnnotation = "kubeadm.alpha.kubernetes.io/cri-socket"
)

func TestRollouts(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "rollouts", Version: previous, Replicas: 3, MaxSurge: ptr.To[int32](1)})
	_, err := s.cluster.AddMachineDeployment(s.ctx, previous, 1)
	s.must(err)
	s.settle()
	s.awaitOneWorkerAt(previous)
	s.expectEtcdMatchesMachines()
	s.expectKubeletsAt(previous, 4)

	s.chapter("an upgrade adds first, and workers wait for it", upgradeWithWorkers)
	s.chapter("a gate change with no surge removes first", changeGateWithoutSurge)
	s.expectKubeletsAt(latest, 4)
}

func TestScaleIn(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "scale-in", Version: latest, Replicas: 3})
	s.settle()
	changeGateWithoutSurge(s)
	s.expectKubeletsAt(latest, 3)
}

const bumpBoth = `
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {name: %[1]s}
spec: {version: %[2]s}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: %[1]s-workers}
spec: {template: {spec: {version: %[2]s}}}
`

func upgradeWithWorkers(s story) {
	old := s.machineNames()
	o := s.observe()
	apply := env.KubectlCommand(s.ctx, "apply", "--server-side", "--force-conflicts", "-f", "-")
	apply.Stdin = strings.NewReader(fmt.Sprintf(bumpBoth, s.cluster.Name, latest))
	out, err := apply.CombinedOutput()
	s.Expect(err).NotTo(gomega.HaveOccurred(), "kubectl apply: %s", out)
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

func changeGateWithoutSurge(s story) {
	old := s.machineNames()
	s.Expect(s.controlPlaneNodes()).To(gomega.HaveEach(gomega.HaveField("Annotations", gomega.Not(gomega.HaveKey(criSocketAnnotation)))))
	o := s.observe()
	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
		lab.SetMaxSurge(kcp, 0)
		kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.FeatureGates = map[string]bool{criSocketGate: false}
	})
	s.settle()

	history := o.finish()
	s.expectReplacedOnce(history, old)
	s.Expect(history.Max).To(gomega.Equal(3), "most Machines at once")
	s.Expect(history.Min).To(gomega.Equal(2), "fewest Machines at once")
	s.expectEtcdMatchesMachines()
	s.Expect(s.cluster.KubeadmConfig(s.ctx)).To(gomega.HaveField("FeatureGates", gomega.HaveKeyWithValue(criSocketGate, false)))
	s.Expect(s.controlPlaneNodes()).To(gomega.HaveEach(gomega.HaveField("Annotations", gomega.HaveKey(criSocketAnnotation))))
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
