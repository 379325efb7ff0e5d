package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/test/lab"
)

// strike kills one party to an update in place once the node has reported a phase.
type strike struct {
	victim string
	phase  order.Phase
}

func TestChaosInPlace(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "struck", Namespace: "struck", Replicas: 3, Images: []string{env.NodeHelperArchive()}})
	s.updateInPlace(v1alpha1.InPlacePrefer)
	s.settle()
	var strikes []strike
	for _, victim := range []string{"manager", "helper", "node"} {
		for _, phase := range []order.Phase{order.Prepared, order.Trying, order.Ready} {
			strikes = append(strikes, strike{victim, phase})
		}
	}
	strikes = append(strikes, strike{"manager", order.Kept}, strike{"node", order.Kept}, strike{"manager", order.Unheard})
	rand.New(rand.NewPCG(*chaosSeed, 0)).Shuffle(len(strikes), func(i, j int) { strikes[i], strikes[j] = strikes[j], strikes[i] })

	o := s.observe()
	// Each rollout has one strike for each of its three nodes.
	for round, three := range slices.Collect(slices.Chunk(strikes, 3)) {
		s.chapter(fmt.Sprint(three), func(s story) {
			before, ttl, struck := s.updates(), fmt.Sprint(round+2, "h"), []string{""}
			s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
				setFlag(&kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs, "event-ttl", ttl)
			})
			for _, next := range three {
				struck = append(struck, s.strike(next, struck))
			}
			s.awaitUpdated(before)
			s.Expect(s.commandsOf(order.APIServer)).To(gomega.HaveEach(gomega.ContainElement("--event-ttl=" + ttl)))
			s.expectNothingLeftOfUpdates()
		})
	}
	s.Expect(o.finish().Events).To(gomega.BeEmpty())
	s.chapter("a bad flag is undone through a reboot and a killed helper", story.undoWithStrikes)
}

// strike waits for the phase on a node that has not been struck yet, and returns that node.
func (s story) strike(next strike, struck []string) string {
	s.t.Helper()
	var letters order.Letters
	reached := func(phases ...order.Phase) {
		s.t.Helper()
		s.Eventually(func() (_ bool, err error) {
			letters, err = s.letters()
			return !slices.Contains(struck, letters.Node) && slices.Contains(phases, letters.Report.Phase), err
		}).WithTimeout(patience).WithPolling(20*time.Millisecond).Should(gomega.BeTrue(), "waiting for %v", next)
	}
	// The manager ends these phases within a moment, so it is frozen before they come.
	switch next.phase {
	case order.Prepared:
		s.Eventually(func() (string, error) {
			pods, err := s.workload().CoreV1().Pods(metav1.NamespaceSystem).List(s.ctx, metav1.ListOptions{LabelSelector: helperPods})
			for _, pod := range pods.Items {
				if !slices.Contains(struck, pod.Spec.NodeName) && pod.Spec.Containers[0].Name == "deliver" && pod.Status.Phase == corev1.PodPending {
					return pod.Name, err
				}
			}
			return "", err
		}).WithTimeout(patience).WithPolling(20 * time.Millisecond).ShouldNot(gomega.BeEmpty())
		s.must(env.SignalController(syscall.SIGSTOP))
	case order.Ready:
		reached(order.Trying)
		s.must(env.SignalController(syscall.SIGSTOP))
	case order.Kept:
		s.Eventually(func() (_ bool, err error) {
			letters, err = s.letters()
			return !slices.Contains(struck, letters.Node) && letters.Word == order.Keep, err
		}).WithTimeout(patience).WithPolling(20 * time.Millisecond).Should(gomega.BeTrue())
		s.must(env.SignalController(syscall.SIGSTOP))
	case order.Unheard, order.Trying, order.Undoing, order.Unfit, order.Undone:
	}
	reached(next.phase)
	s.t.Logf("killing the %s, with %s in the phase %q", next.victim, letters.Node, next.phase)
	switch next.victim {
	case "manager":
		s.must(env.RestartController(s.ctx))
	case "helper":
		s.must(s.node(letters.Node).KillHelper())
	case "node":
		s.must(s.node(letters.Node).Reboot())
	}
	s.must(env.SignalController(syscall.SIGCONT))
	return letters.Node
}

// undoWithStrikes reboots a node that is trying a bad flag, and kills its helper in the undoing.
func (s story) undoWithStrikes() {
	s.t.Helper()
	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Annotations[v1alpha1.AllowFlagsAnnotation] = badFlag
		setFlag(&kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs, badFlag, "true")
	})
	s.Eventually(s.onEachNode).WithArguments(order.ManifestOf(order.APIServer)).Should(gomega.ContainElement(gomega.ContainSubstring(badFlag)))
	s.strike(strike{"node", order.Trying}, nil)
	s.strike(strike{"helper", order.Undoing}, nil)
	s.awaitCondition(v1alpha1.RolloutStalledCondition, badFlag)
	s.Expect(s.onEachNode(order.ManifestOf(order.APIServer))).NotTo(gomega.ContainElement(gomega.ContainSubstring(badFlag)))
}
