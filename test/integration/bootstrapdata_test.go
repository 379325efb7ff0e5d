package integration_test

import (
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/store/mailbox"
	"github.com/keelson/keelson/internal/workload/nodehelper"
	"github.com/keelson/keelson/test/lab"
)

// A restore renders the first Machine's bootstrap data itself, and must leave out nothing that the bootstrap provider puts in.
//
//keelson:core
func TestInitDataIsTheBootstrapProviders(t *testing.T) {
	t.Parallel()
	for _, format := range []bootstrapv1.Format{bootstrapv1.CloudConfig, bootstrapv1.Ignition} {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			name := "render-" + string(format)
			s := newCluster(t, lab.ClusterSpec{Name: name, Mutate: func(kcp *kcp) {
				spec := &kcp.Spec.KubeadmConfigSpec
				spec.Format, spec.Verbosity = format, new(int32(4))
				spec.PreKubeadmCommands, spec.PostKubeadmCommands = []string{"echo before"}, []string{"echo after"}
				spec.NTP = bootstrapv1.NTP{Enabled: new(true), Servers: []string{"time.example.com"}}
				spec.ClusterConfiguration.APIServer.CertSANs = []string{"api.example.com"}
				spec.InitConfiguration.NodeRegistration.Name = "{{ local_hostname }}"
				spec.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds = new(int32(300))
				spec.JoinConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds = new(int32(300))
				spec.Users = []bootstrapv1.User{{Name: "admin", PasswdFrom: bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: name, Key: "password"}}}}
				spec.Files = []bootstrapv1.File{
					{Path: "/etc/cloud.json", Permissions: "0600", ContentFrom: bootstrapv1.FileSource{Secret: bootstrapv1.SecretFileSource{Name: name, Key: "cloud"}}},
					{Path: "/etc/version", Permissions: "0644", Content: "{{ .controlPlane.version }}", ContentFormat: bootstrapv1.FileContentFormatTemplate},
				}
			}})
			cluster, err := s.cluster.Object(t.Context())
			s.must(err)
			s.change(cluster, func() {
				cluster.Spec.ClusterNetwork = clusterv1.ClusterNetwork{
					ServiceDomain: "example.internal", Services: clusterv1.NetworkRanges{CIDRBlocks: []string{"10.100.0.0/16"}}, Pods: clusterv1.NetworkRanges{CIDRBlocks: []string{"10.200.0.0/16"}},
				}
			})
			// No Machine is made before this, so the first sees the network.
			s.must(env.Client.Create(t.Context(), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: name}, StringData: map[string]string{"cloud": "{}", "password": "hash"},
			}))
			s.Eventually(s.machines).Should(ConsistOf(HaveField("Spec.Bootstrap.DataSecretName", Not(BeNil()))))
			machine := s.machines()[0]

			spec := s.config(machine.Name).Spec
			s.must(keptsecret.Inline(t.Context(), env.Client, s.kcp(), &spec))
			s.must(filetemplate.RenderInPlace(s.ctx, name, spec.Files, semver.MustParse(lab.NewVersion[1:])))
			certificates := secret.NewCertificatesForInitialControlPlane(&spec.ClusterConfiguration)
			s.must(certificates.Lookup(t.Context(), env.Client, s.cluster.Key()))
			own, err := upstream.InitData(s.ctx, spec, get(s, name, &clusterv1.Cluster{}), lab.NewVersion, certificates)
			s.must(err)
			s.Expect(string(own)).To(Equal(string(get(s, *machine.Spec.Bootstrap.DataSecretName, &corev1.Secret{}).Data["value"])))

			s.must(nodehelper.AddRestore(&spec, "keelson", "", mailbox.Ticket{WordURL: "https://s3.example.com/{{"}))
			restoring, err := upstream.InitData(s.ctx, spec, cluster, lab.NewVersion, certificates)
			s.Expect(string(restoring), err).To(saying("/etc/kubernetes/keelson-restore/ticket.json", "/etc/kubernetes/keelson-patches/etcd"))
		})
	}
}
