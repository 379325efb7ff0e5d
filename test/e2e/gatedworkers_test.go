package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestAWholeClusterWaitsAtTheGates(t *testing.T) {
	const name, newLabel = "gated", "example.com/from-new-class"
	s, git := newOrdinaryCluster(t, name)
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.RolloutPolicySpec{
		Workers: true, Start: v1alpha1.StartOnApproval, Freezes: []v1alpha1.Freeze{{From: "2000-01-01T00:00:00Z", Until: "2200-01-01T00:00:00Z"}},
	}}
	s.must(env.Client.Create(s.ctx, policy))
	t.Cleanup(func() { s.must(env.Client.Delete(context.Background(), policy)) })
	old := s.machineNames()
	workers := func() ([]clusterv1.Machine, error) { return s.cluster.Workers(s.ctx) }
	newNode := gomega.HaveField("Labels", gomega.HaveKey(newLabel))

	s.chapter("a version is held and withdrawn", func(s story) {
		o := s.observe()
		git.cluster.Spec.Topology.Version = latest
		git.commit(s)
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "version "+previous+" to "+latest)
		git.cluster.Spec.Topology.Version = previous
		git.commit(s)
		s.settle()
		s.Eventually(s.cluster.Object).WithContext(s.ctx).ShouldNot(gomega.HaveField("Annotations", gomega.HaveKey(gomega.HavePrefix("unsafe."))))
		s.Expect(o.finish().Events).To(gomega.BeEmpty())
	})

	s.chapter("a class change for workers waits in the freeze, while a dead worker is replaced", func(s story) {
		git.class.WorkerBootstrap.Name = "second"
		node := &git.class.WorkerBootstrap.Spec.Template.Spec.JoinConfiguration.NodeRegistration
		node.KubeletExtraArgs = append(node.KubeletExtraArgs, lab.Arg("node-labels", newLabel+"=true"))
		git.commit(s)
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "would replace 1 worker")

		check := s.checkHealthOf("workers", clusterv1.ClusterTopologyMachineDeploymentNameLabel, lab.WorkersName)
		before, err := workers()
		s.must(err)
		s.must(s.node(before[0].Name).Kill())
		s.Eventually(workers).ShouldNot(gomega.ContainElement(gomega.HaveField("Name", before[0].Name)))
		s.awaitOneWorkerAt(previous)
		s.Expect(s.nodes()).NotTo(gomega.ContainElement(newNode))
		s.must(env.Client.Delete(s.ctx, check))
		s.awaitPolicyEngine()
	})

	s.chapter("the version and the class change roll on one approval", func(s story) {
		o := s.observe()
		git.cluster.Spec.Topology.Version = latest
		git.commit(s)
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "version "+previous+" to "+latest)
		s.keelson(0, "approve", name, "--now", "--reason=an emergency", "--yes")
		s.settle()
		s.awaitOneWorkerAt(latest)
		history := o.finish()
		s.expectReplacedOnce(history, old)
		s.expectWorkerCameLast(history, old)
		s.Expect(s.nodes()).To(gomega.ContainElement(newNode))
		s.expectKubeletsAt(latest, 4)
		s.expectServicesOutlastNewKubeProxy(latest)
		s.expectStillOrdinary()
	})
}

// expectServicesOutlastNewKubeProxy asks from every node, since only those that joined early have a kube-proxy that took over from another.
func (s story) expectServicesOutlastNewKubeProxy(version string) {
	s.t.Helper()
	nodes := s.nodes()
	upgraded := gomega.And(
		gomega.HaveField("Spec.Containers", gomega.ConsistOf(gomega.HaveField("Image", gomega.HaveSuffix(version)))),
		gomega.HaveField("Status.Phase", corev1.PodRunning),
	)
	s.Eventually(s.workload().CoreV1().Pods(metav1.NamespaceSystem).List).
		WithArguments(s.ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy"}).
		Should(gomega.HaveField("Items", gomega.And(gomega.HaveLen(len(nodes)), gomega.HaveEach(upgraded))))
	s.Consistently(func(g gomega.Gomega) {
		for _, node := range nodes {
			connection, err := s.node(node.Name).Dial(s.ctx, "tcp", lab.KubernetesServiceAddress)
			g.Expect(err).NotTo(gomega.HaveOccurred(), node.Name)
			g.Expect(connection.Close()).To(gomega.Succeed())
		}
	}, 3*time.Second).Should(gomega.Succeed())
}
