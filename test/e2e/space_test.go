package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestFullDatabaseRecovers(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "full", Version: previous, Replicas: 3, Mutate: func(kcp *controlplanev1.KubeadmControlPlane) {
		etcd := &kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.Local
		etcd.ExtraArgs = append(etcd.ExtraArgs, lab.Arg("quota-backend-bytes", fmt.Sprint(64<<20)))
	}})
	s.withStore(func(spec *v1alpha1.EtcdPolicySpec) {
		spec.Snapshots.Every, spec.Defragment = "1m", &v1alpha1.Defragment{}
	})
	s.settle()
	machines := s.machineNames()
	withEtcd := func(use func(context.Context, *clientv3.Client) error) error { return s.cluster.WithEtcd(s.ctx, use) }

	var err error
	// Large values would leave so many free pages behind that a defragmentation alone made room.
	for batch := 0; err == nil; batch++ {
		err = withEtcd(func(ctx context.Context, etcd *clientv3.Client) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				_, err = etcd.Put(ctx, fmt.Sprintf("/filler/%03d/%03d", batch, i), strings.Repeat("x", 15<<10))
			}
			return err
		})
	}
	s.Expect(err).To(gomega.MatchError(gomega.ContainSubstring("database space exceeded")))
	s.Expect(s.keelson(0, "status", s.cluster.Name)).To(gomega.ContainSubstring("etcd has a NOSPACE alarm"))
	s.awaitCondition(v1alpha1.WaitingCondition, "delete what fills it")
	s.Expect(s.etcd().Alarms).NotTo(gomega.BeEmpty(), "the alarm was disarmed with no room made")

	s.must(withEtcd(func(ctx context.Context, etcd *clientv3.Client) error {
		_, err := etcd.Delete(ctx, "/filler/", clientv3.WithPrefix())
		return err
	}))
	s.Eventually(func() error {
		_, err := s.workload().CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(s.ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "room"}}, metav1.CreateOptions{})
		return err
	}).Should(gomega.Succeed())
	s.settle()
	s.expectEtcdMatchesMachines()
	s.Expect(s.machineNames()).To(gomega.Equal(machines))
	s.Expect(s.eventReasons()).To(gomega.ContainElements("Compact", "Defragment", "DisarmNoSpace"))

	// The schedule has run all the while.
	good := slices.DeleteFunc(s.snapshots(), func(s v1alpha1.EtcdSnapshot) bool { return s.Status.Phase != v1alpha1.SnapshotReady })
	s.Expect(len(good)).To(gomega.BeNumerically(">=", 2))
	s.awaitCondition(v1alpha1.SnapshotCurrentCondition, "The last good snapshot is from")
}
