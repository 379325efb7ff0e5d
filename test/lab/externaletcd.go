package lab

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab/pki"
	"github.com/keelson/keelson/test/lab/sandbox"
)

func externalEtcdName(cluster client.ObjectKey) string {
	return "etcd." + cluster.Namespace + "." + cluster.Name
}

// startExternalEtcd runs one etcd member on the bridge, supplies the Secrets that its owner would, and points kcp at it.
func (l *Lab) startExternalEtcd(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) error {
	if l.real == nil {
		return errNeedsRealNodes
	}
	name := externalEtcdName(client.ObjectKeyFromObject(kcp))
	dir := filepath.Join(l.Dir, name)
	ca, err := pki.NewCA(name)
	if err != nil {
		return err
	}
	member, err := ca.Issue(name, sandbox.Gateway.Addr().AsSlice())
	if err != nil {
		return err
	}
	if err := errors.Join(ca.Write(dir, "ca"), member.Write(dir, "member")); err != nil {
		return err
	}
	url := "https://" + netip.AddrPortFrom(sandbox.Gateway.Addr(), uint16(l.port(name))).String()
	peerURL := "http://" + loopback(l.port(name+" peer"))
	etcd, err := l.spawn(name, exec.Command(l.programs.etcd,
		"--data-dir="+filepath.Join(dir, "data"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
		"--client-cert-auth", "--trusted-ca-file="+filepath.Join(dir, "ca.crt"),
		"--cert-file="+filepath.Join(dir, "member.crt"), "--key-file="+filepath.Join(dir, "member.key"),
	))
	if err != nil {
		return err
	}
	tlsConfig, err := ca.ClientTLS("lab")
	if err != nil {
		return err
	}
	if err := etcd.WaitReady(ctx, answersOK(&http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig}}, url+"/health")); err != nil {
		return err
	}
	kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd = bootstrapv1.Etcd{External: bootstrapv1.ExternalEtcd{
		Endpoints: []string{url},
		CAFile:    "/etc/kubernetes/pki/etcd/ca.crt",
		CertFile:  "/etc/kubernetes/pki/apiserver-etcd-client.crt",
		KeyFile:   "/etc/kubernetes/pki/apiserver-etcd-client.key",
	}}
	return l.supplyEtcdSecrets(ctx, client.ObjectKeyFromObject(kcp), ca)
}

func (l *Lab) supplyEtcdSecrets(ctx context.Context, cluster client.ObjectKey, ca pki.Pair) error {
	apiServer, err := ca.Issue("kube-apiserver")
	if err != nil {
		return err
	}
	for purpose, data := range map[string]map[string][]byte{
		"etcd":                  {corev1.TLSCertKey: ca.Cert},
		"apiserver-etcd-client": {corev1.TLSCertKey: apiServer.Cert, corev1.TLSPrivateKeyKey: apiServer.Key},
	} {
		err = errors.Join(err, l.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: cluster.Namespace, Name: cluster.Name + "-" + purpose,
				Labels: map[string]string{clusterv1.ClusterNameLabel: cluster.Name},
			},
			Data: data,
		}))
	}
	return err
}
