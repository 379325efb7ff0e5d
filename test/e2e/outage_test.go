package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli"
	"github.com/keelson/keelson/test/lab"
)

// TestDiagnosis removes one member of three, so that the death of another is the loss of the quorum.
func TestDiagnosis(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "diagnosis", Replicas: 3})
	s.settle()
	names := s.machineNames()

	s.chapter("doctor tells the cluster's own authorities from others", func(s story) {
		s.Expect(s.keelson(0, "doctor", s.cluster.Name)).NotTo(gomega.ContainSubstring("was not checked"))
		for _, purpose := range []secret.Purpose{secret.FrontProxyCA, secret.ServiceAccount} {
			stored, unrelated := &corev1.Secret{}, &secret.Certificate{Purpose: purpose}
			s.must(env.Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: secret.Name(s.cluster.Name, purpose)}, stored))
			s.must(unrelated.Generate())
			own := stored.Data
			stored.Data = map[string][]byte{secret.TLSCrtDataName: unrelated.KeyPair.Cert, secret.TLSKeyDataName: unrelated.KeyPair.Key}
			s.must(env.Client.Update(s.ctx, stored))
			s.Expect(s.keelson(1, "doctor", s.cluster.Name)).To(gomega.ContainSubstring("Secret " + stored.Name + " is not the one"))
			stored.Data = own
			s.must(env.Client.Update(s.ctx, stored))
		}
	})
	s.chapter("a removed member is not joining", func(s story) {
		s.Eventually(s.machines).Should(gomega.HaveEach(gomega.HaveField("Status.CertificatesExpiryDate.Time", gomega.Not(gomega.BeZero()))))
		s.must(s.cluster.MoveEtcdLeader(s.ctx, names[0]))
		members := s.etcd().Members
		removed := members[slices.IndexFunc(members, func(m *etcdserverpb.Member) bool { return m.Name == names[2] })]
		s.Eventually(func() error {
			return s.cluster.WithEtcd(s.ctx, func(ctx context.Context, etcd *clientv3.Client) error {
				_, err := etcd.MemberRemove(ctx, removed.ID)
				return err
			})
		}).Should(gomega.Succeed())
		s.Eventually(func() string { return s.keelson(0, "status", s.cluster.Name) }).WithPolling(5 * time.Second).Should(gomega.And(
			gomega.ContainSubstring("none unhealthy"), gomega.ContainSubstring(names[2]+": Its member has been removed from etcd")))
	})
	s.chapter("a quorum that is lost at rest is reported", func(s story) {
		outage := func() string {
			kcp, err := s.cluster.KCP(s.ctx)
			s.must(err)
			return conditions.GetReason(kcp, v1alpha1.OutageCondition)
		}
		s.Eventually(outage).Should(gomega.Equal(v1alpha1.NoOutageReason))
		s.must(s.node(names[1]).KillEtcd())
		lost := time.Now()
		s.Eventually(outage).Should(gomega.Equal(v1alpha1.QuorumLostReason))
		s.t.Logf("reported after %s", time.Since(lost).Round(time.Second))
		s.Expect(s.keelson(0, "status")).To(gomega.ContainSubstring("no-quorum"))
		s.Expect(s.keelson(1, "doctor", "--for=health")).To(gomega.ContainSubstring("delete no Machine"))
		s.Expect(env.Kubectl(s.ctx, "patch", "kcp", s.cluster.Name, "--dry-run=server", "--type=merge", "-p", `{"spec": {"kubeadmConfigSpec": {"postKubeadmCommands": ["new"]}}}`)).
			To(gomega.ContainSubstring("as soon as it can: etcd has lost its quorum"))
		s.Eventually(func() (string, error) {
			return env.Kubectl(s.ctx, "get", "events", "--field-selector=type=Warning,source=keelson")
		}).Should(gomega.ContainSubstring(v1alpha1.QuorumLostReason))

		s.must(s.node(names[1]).ReleaseEtcd())
		s.Eventually(outage).Should(gomega.Equal(v1alpha1.NoOutageReason))
	})
}

// keelson runs the plugin in this process, which has the route to the nodes. It returns the output with the wrapping undone.
func (s story) keelson(wantCode int, args ...string) string {
	s.t.Helper()
	var out strings.Builder
	code := cli.Run(s.ctx, append(args, "--kubeconfig="+s.user.Kubeconfig, "--namespace="+s.cluster.Namespace), genericiooptions.IOStreams{Out: &out, ErrOut: &out})
	s.t.Logf("$ kubectl keelson %s\n%s", strings.Join(args, " "), &out)
	s.Expect(code).To(gomega.Equal(wantCode))
	return strings.Join(strings.Fields(out.String()), " ")
}
