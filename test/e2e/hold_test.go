package e2e

import (
	"testing"
	"time"

	"github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

const vipManifest = "/etc/kubernetes/kube-vip.yaml"

func withVIP(content string) func(*controlplanev1.KubeadmControlPlane) {
	return func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: vipManifest, Content: content}}
	}
}

func TestHoldRepairRelease(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "hold", Replicas: 3, Mutate: withVIP("old")})
	s.settle()
	s.checkHealth()
	hasGate := func(want bool) {
		t.Helper()
		s.Eventually(func() (bool, error) {
			config, err := s.cluster.KubeadmConfig(s.ctx)
			_, has := config.FeatureGates[rootlessGate]
			return has, err
		}).Should(gomega.Equal(want))
	}

	s.chapter("a held change replaces nothing, and a repair is built without it", func(s story) {
		victim, o := s.machineNames()[0], s.observe()
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, v1alpha1.HoldAnnotation, "freeze")
			withVIP("new")(kcp)
			makeRootless(&kcp.Spec.KubeadmConfigSpec)
		})
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "freeze")
		s.must(s.node(victim).Kill())
		s.awaitConditions(o.awaitCreated(1), clusterv1.MachineReadyCondition)
		s.Consistently(o.deleted, 5*time.Second).Should(gomega.ConsistOf(victim))
		s.Expect(o.finish().Created).To(gomega.HaveLen(1))
		s.Expect(s.vipManifests()).To(gomega.HaveEach("old"))
		s.expectRootless(false)
		hasGate(false)
		s.expectEtcdMatchesMachines()
	})

	old := s.machineNames()
	s.chapter("an etcd alarm keeps a released change waiting", func(s story) {
		member := s.memberIDs()[0]
		s.setSpaceAlarm(member, pb.AlarmRequest_ACTIVATE)
		s.patch(func(kcp *controlplanev1.KubeadmControlPlane) { delete(kcp.Annotations, v1alpha1.HoldAnnotation) })
		s.awaitCondition(controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition, "NOSPACE")
		s.Consistently(s.machineNames, 5*time.Second).Should(gomega.Equal(old))
		s.setSpaceAlarm(member, pb.AlarmRequest_DEACTIVATE)
	})

	s.chapter("the release rolls every Machine once", func(s story) {
		o := s.observe()
		s.settle()
		s.Expect(o.finish().Deleted).To(gomega.ConsistOf(old))
		s.Expect(s.vipManifests()).To(gomega.HaveEach("new"))
		s.expectRootless(true)
		hasGate(true)
		s.expectEtcdMatchesMachines()
	})
}

func (s story) awaitCondition(conditionType, inMessage string) {
	s.t.Helper()
	s.Eventually(func() (string, error) {
		kcp, err := s.cluster.KCP(s.ctx)
		if err != nil {
			return "", err
		}
		return conditions.GetMessage(kcp, conditionType), nil
	}).Should(gomega.ContainSubstring(inMessage))
}

func (s story) vipManifests() (contents []string) {
	s.t.Helper()
	for _, name := range s.machineNames() {
		config := &bootstrapv1.KubeadmConfig{}
		s.must(s.cluster.Home().Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: name}, config))
		contents = append(contents, config.Spec.Files[0].Content)
	}
	return contents
}
