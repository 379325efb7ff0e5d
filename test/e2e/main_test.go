// Package e2e tests the controller on real kubeadm nodes. It needs root; see docs/contributing/lab.md.
package e2e

import (
	"context"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/onsi/gomega"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/node"
)

var env *lab.Lab

var packaged = flag.Bool("packaged", false, "run the Kubernetes minors that have packages, and so build none")

// An upgrade goes from previous to latest. Its cluster pins upgradableEtcd at first, and the kubeadm of latest names latestEtcd.
var previous, latest, upgradableEtcd, latestEtcd = lab.PreviousVersion, lab.LatestVersion, lab.UpgradableEtcdTag, "3.7."

func TestMain(m *testing.M) {
	flag.Parse()
	if *packaged {
		previous, latest, upgradableEtcd, latestEtcd = lab.OldVersion, lab.NewVersion, "3.5.32-0", "3.6."
	}
	setDefaultWaits()
	os.Exit(lab.Main(m, lab.Options{Nodes: lab.Kubeadm, Supported: !*packaged}, &env))
}

func setDefaultWaits() {
	gomega.SetDefaultEventuallyTimeout(4 * time.Minute)
	gomega.SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	gomega.SetDefaultConsistentlyPollingInterval(500 * time.Millisecond)
}

// story is one test's view of a cluster. Its methods fail the test instead of returning errors.
type story struct {
	*gomega.WithT
	t       *testing.T
	ctx     context.Context
	cluster *lab.Cluster
	// user runs the plugin.
	user *lab.Management
}

func storyOf(t *testing.T, cluster *lab.Cluster) story {
	return story{WithT: gomega.NewWithT(t), t: t, ctx: t.Context(), cluster: cluster, user: env.Management}
}

// newCluster creates a cluster that is deleted when the test ends.
func newCluster(t *testing.T, spec lab.ClusterSpec) story {
	t.Helper()
	s := storyOf(t, nil)
	var err error
	s.cluster, err = env.CreateCluster(s.ctx, spec)
	s.must(err)
	s.deleteAtEnd()
	return s
}

func (s story) deleteAtEnd() {
	t := s.t
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
		defer cancel()
		if t.Failed() {
			s.logState(ctx)
		}
		if err := s.cluster.Delete(ctx); err != nil {
			t.Error(err)
		}
	})
}

func (s story) logState(ctx context.Context) {
	out, err := env.Kubectl(ctx, "get", "kubeadmcontrolplanes,machines", "-n", s.cluster.Namespace)
	etcd, etcdErr := s.cluster.Etcd(ctx)
	s.t.Logf("at the failure:\n%s%v\netcd: %v %v\nsettled: %v", out, err, etcd, etcdErr, s.cluster.Settled(ctx))
}

// chapter runs a subtest on the shared cluster. A failure ends the test, since it leaves the cluster in an unknown state.
func (s story) chapter(name string, tell func(story)) {
	s.t.Helper()
	if !s.t.Run(name, func(t *testing.T) {
		chapter := storyOf(t, s.cluster)
		chapter.user = s.user
		tell(chapter)
	}) {
		s.t.FailNow()
	}
}

func (s story) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s story) settle() {
	s.t.Helper()
	start := time.Now()
	s.must(s.cluster.WaitSettled(s.ctx))
	s.t.Logf("settled after %s", time.Since(start).Round(time.Second))
}

func (s story) patch(mutate func(*controlplanev1.KubeadmControlPlane)) {
	s.t.Helper()
	s.must(s.cluster.Patch(s.ctx, mutate))
}

func (s story) machines() []clusterv1.Machine {
	s.t.Helper()
	machines, err := s.cluster.Machines(s.ctx)
	s.must(err)
	return machines
}

func (s story) machineNames() []string {
	s.t.Helper()
	return lab.Names(s.machines())
}

func (s story) machine(name string) *clusterv1.Machine {
	s.t.Helper()
	machine := &clusterv1.Machine{}
	s.must(env.Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: name}, machine))
	return machine
}

// node waits until a Machine's node has booted.
func (s story) node(machineName string) (booted *node.Node) {
	s.t.Helper()
	s.Eventually(func() (err error) {
		booted, err = s.cluster.Node(s.ctx, machineName)
		return err
	}).Should(gomega.Succeed())
	return booted
}

// etcd waits until a member answers.
func (s story) etcd() (state lab.EtcdState) {
	s.t.Helper()
	s.Eventually(func() (err error) {
		state, err = s.cluster.Etcd(s.ctx)
		return err
	}).WithTimeout(time.Minute).Should(gomega.Succeed())
	return state
}
