package e2e

import (
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

const helperPods = "app.kubernetes.io/name=keelson-node"

// stopAPIServers gives the cluster, which must be labelled test=NAME, a policy that asks for the stop.
func (s story) stopAPIServers() {
	s.t.Helper()
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.cluster.Name + "-removal"}}
	policy.Spec.ClusterSelector.MatchLabels = map[string]string{"test": s.cluster.Name}
	policy.Spec.Removal = v1alpha1.Removal{Delay: "2s", StopAPIServer: true}
	s.applyPolicy(policy)
}

// eventReasons returns the reasons of Keelson's events about the cluster, oldest first.
func (s story) eventReasons() (reasons []string) {
	s.t.Helper()
	var list corev1.EventList
	s.must(env.Client.List(s.ctx, &list, client.InNamespace(s.cluster.Namespace), client.MatchingFields{"source": "keelson"}))
	for _, event := range list.Items {
		if strings.HasPrefix(event.InvolvedObject.Name, s.cluster.Name) {
			reasons = append(reasons, event.Reason)
		}
	}
	return reasons
}

func (s story) expectNoHelperPod() {
	s.t.Helper()
	s.Expect(s.workload().CoreV1().Pods(metav1.NamespaceAll).List(s.ctx, metav1.ListOptions{LabelSelector: helperPods})).To(gomega.HaveField("Items", gomega.BeEmpty()))
}

func TestAPIServerIsStoppedBeforeItsMemberGoes(t *testing.T) {
	const name = "stop"
	s, git := newClassCluster(t, name, lab.ClusterSpec{Images: []string{env.NodeHelperArchive()}}, lab.TopologySpec{Labels: map[string]string{"test": name}})
	// This is the load balancer's port to some providers. The nodes listen on 6443 whatever it says.
	git.cluster.Spec.ClusterNetwork.APIServerPort = 443
	s.stopAPIServers()
	git.commit(s)
	s.deleteAtEnd()
	s.settle()
	// rollOut gives the class a new control-plane template, whose nodes run only that command and so import no image.
	rollOut := func(s story, template, command string) observation {
		o := s.observe()
		git.class.ControlPlane.Name = template
		git.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.PreKubeadmCommands = []string{command}
		git.commit(s)
		o.awaitCreated(1)
		s.settle()
		return o
	}

	s.chapter("the only API server hands over, and no write fails", func(s story) {
		o := rollOut(s, "second", "echo second")
		s.Expect(o.writer.Stop(s.ctx)).To(gomega.And(gomega.HaveField("Failed", gomega.BeEmpty()), gomega.HaveField("Lost", gomega.BeEmpty())))
		s.Expect(strings.Join(s.eventReasons(), " ")).To(gomega.MatchRegexp(`DeleteMachine .*StopAPIServer .*DeleteStopPod`))
		s.Expect(s.eventReasons()).NotTo(gomega.ContainElement("APIServerNotStopped"))
		s.expectNoHelperPod()
	})
	// The Machine that the first chapter made has imported no image.
	s.chapter("a Machine that cannot pull the image goes all the same", func(s story) {
		rollOut(s, "third", "echo third").finish()
		s.Expect(s.eventReasons()).To(gomega.ContainElement("APIServerNotStopped"))
		s.expectNoHelperPod()
		s.expectEtcdMatchesMachines()
	})
}

// An API server that stops before its node has given up the address would refuse every client until the Lease ran out.
func TestFloatingAddressLeavesBeforeItsAPIServerStops(t *testing.T) {
	const name = "floating"
	manifest, archive, err := env.FloatingAddressPod(t.Context())
	storyOf(t, nil).must(err)
	nodes := lab.ClusterSpec{Images: []string{env.NodeHelperArchive(), archive}}
	s, git := newClassCluster(t, name, nodes, lab.TopologySpec{Labels: map[string]string{"test": name}})
	config := &git.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec
	config.Files = append(config.Files, manifest)
	s.stopAPIServers()
	git.commit(s)
	s.deleteAtEnd()
	s.settle()
	address := lab.FloatingAddress + ":6443"
	s.Eventually(func() error {
		connection, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return err
		}
		return connection.Close()
	}).Should(gomega.Succeed())

	writer, err := s.cluster.StartWriterAt(s.ctx, address)
	s.must(err)
	o := s.observe()
	git.class.ControlPlane.Name = "second"
	config.PreKubeadmCommands = append(config.PreKubeadmCommands, "echo second")
	git.commit(s)
	o.awaitCreated(1)
	s.settle()
	o.finish()

	writes, err := writer.Stop(s.ctx)
	s.must(err)
	t.Logf("at the floating address: %d writes acknowledged and %d failed, longest gap %s", writes.Acknowledged, len(writes.Failed), writes.LongestGap)
	s.Expect(s.eventReasons()).To(gomega.And(gomega.ContainElement("StopAPIServer"), gomega.Not(gomega.ContainElement("APIServerNotStopped"))))
	s.Expect(writes.Lost).To(gomega.BeEmpty())
	s.Expect(writes.Failed).NotTo(gomega.ContainElement(gomega.HaveField("Err", gomega.MatchError(syscall.ECONNREFUSED))))
	s.Expect(len(writes.Failed)).To(gomega.BeNumerically("<=", 1), "only a write that is under way as the address moves may fail: %v", writes.Failed)
}
