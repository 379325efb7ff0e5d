package integration_test

import (
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

func TestKubeconfigIsRenewedAndACAIsNeverMadeAnew(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "renew"})
	s.settle()
	s.Eventually(func() time.Time { return s.machines()[0].Status.CertificatesExpiryDate.Time }).Should(BeTemporally(">", time.Now().AddDate(0, 6, 0)))

	ca, stored := get(s, "renew-ca", &corev1.Secret{}), get(s, "renew-kubeconfig", &corev1.Secret{})
	config, err := clientcmd.Load(stored.Data[secret.KubeconfigDataName])
	s.must(err)
	issuer, err := certs.DecodeCertPEM(ca.Data[secret.TLSCrtDataName])
	s.must(err)
	signer, err := certs.DecodePrivateKeyPEM(ca.Data[secret.TLSKeyDataName])
	s.must(err)
	for _, user := range config.AuthInfos {
		cert, err := certs.DecodeCertPEM(user.ClientCertificateData)
		s.must(err)
		cert.NotAfter = time.Now().AddDate(0, 5, 0)
		cert.Raw, err = x509.CreateCertificate(nil, cert, issuer, cert.PublicKey, signer)
		s.must(err)
		user.ClientCertificateData = certs.EncodeCertPEM(cert)
	}
	// A tool that merges kubeconfigs may have renamed the entry.
	config.Clusters["renamed"], config.Contexts[config.CurrentContext].Cluster = config.Clusters["renew"], "renamed"
	delete(config.Clusters, "renew")
	stored.Data[secret.KubeconfigDataName], err = clientcmd.Write(*config)
	s.must(err)
	s.must(env.Client.Update(s.ctx, stored))
	s.Eventually(func() (bool, error) {
		return kubeconfig.NeedsClientCertRotation(get(s, "renew-kubeconfig", &corev1.Secret{}), 300*24*time.Hour)
	}).Should(BeFalse())

	history := s.record()
	s.must(env.Client.Delete(s.ctx, get(s, "renew-proxy", &corev1.Secret{})))
	s.Eventually(s.condition(controlplanev1.KubeadmControlPlaneCertificatesAvailableCondition)).Should(And(HavePrefix("False"), ContainSubstring("renew-proxy")))
	s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(3)) })
	s.expectUntouched(history)
	s.Expect(env.Client.Get(s.ctx, client.ObjectKey{Namespace: "renew", Name: "renew-proxy"}, &corev1.Secret{})).To(Satisfy(apierrors.IsNotFound))
}

// The owner's own kubeconfig leads through a tunnel, which is how the test cuts the cluster off.
// newClusterBehindATunnel settles a cluster whose owner supplies its CA, and a kubeconfig that goes through a link which a test can cut.
func newClusterBehindATunnel(t *testing.T, spec lab.ClusterSpec) (s story, link *tunnel, own map[string]map[string][]byte) {
	spec.Mutate = func(k *kcp) { k.Annotations = map[string]string{clusterv1.PausedAnnotation: "true"} }
	s = newCluster(t, spec)
	var endpoint clusterv1.APIEndpoint
	s.Eventually(func() bool {
		endpoint = get(s, spec.Name, &clusterv1.Cluster{}).Spec.ControlPlaneEndpoint
		return endpoint.IsValid()
	}).Should(BeTrue())
	link = newTunnel(t, endpoint.String())

	ca := &secret.Certificate{Purpose: secret.ClusterCA}
	s.must(ca.Generate())
	issuer, err := certs.DecodeCertPEM(ca.KeyPair.Cert)
	s.must(err)
	signer, err := certs.DecodePrivateKeyPEM(ca.KeyPair.Key)
	s.must(err)
	config, err := kubeconfig.New(spec.Name, "https://"+endpoint.String(), issuer, signer)
	s.must(err)
	config.Clusters[spec.Name].ProxyURL = link.url
	text, err := clientcmd.Write(*config)
	s.must(err)
	own = map[string]map[string][]byte{
		spec.Name + "-ca":         {secret.TLSCrtDataName: ca.KeyPair.Cert, secret.TLSKeyDataName: ca.KeyPair.Key},
		spec.Name + "-kubeconfig": {secret.KubeconfigDataName: text},
	}
	for name, data := range own {
		s.must(env.Client.Create(s.ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: spec.Name, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: spec.Name}}, Data: data,
		}))
	}
	s.annotate(clusterv1.PausedAnnotation, "")
	s.settle()
	return s, link, own
}

func TestOwnSecretsStayTheOwnersAndAnUnreachableClusterIsLeftAlone(t *testing.T) {
	t.Parallel()
	s, link, own := newClusterBehindATunnel(t, lab.ClusterSpec{Name: "own", Replicas: 3})
	for name, data := range own {
		s.Expect(get(s, name, &corev1.Secret{})).To(And(HaveField("Data", Equal(data)), HaveField("OwnerReferences", BeEmpty())))
	}

	history := s.record()
	link.setCut(true)
	s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(1)) })
	s.Eventually(s.condition(clusterv1.ScalingDownCondition)).Should(ContainSubstring("API server to answer"))
	s.expectUntouched(history)
	s.Expect(conditions.IsTrue(s.kcp(), controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition)).To(BeTrue(), "the last known health is shown")
	s.Expect(s.keelson("status", "own")).To(exits(0, "State: unreachable", "Outage: Since 2", "unknown unknown"))
	s.Expect(s.keelson("status", "--wait", "--timeout=3s")).To(exits(1, "is unreachable"))
	s.Expect(s.keelson("doctor", "--for=health")).To(exits(1, "problem Outage", "Check the load balancer"))
	link.setCut(false)
	s.settle()
	s.Expect(history().Deleted).To(HaveLen(2))
}

// tunnel is an HTTP proxy to one loopback address.
type tunnel struct {
	url   string
	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func newTunnel(t *testing.T, target string) *tunnel {
	link := &tunnel{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		link.mu.Lock()
		defer link.mu.Unlock()
		far, err := (&net.Dialer{}).DialContext(r.Context(), "tcp", target)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			_ = far.Close()
			return
		}
		if link.cut {
			_, _ = near.Close(), far.Close()
			return
		}
		link.conns = append(link.conns, near, far)
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		for _, pair := range [][2]net.Conn{{near, far}, {far, near}} {
			go func() {
				_, _ = io.Copy(pair[0], pair[1])
				_ = pair[0].Close()
			}()
		}
	}))
	t.Cleanup(server.Close)
	link.url = server.URL
	return link
}

func (l *tunnel) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}
