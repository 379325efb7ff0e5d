package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrapv1beta1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1beta1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	keelsonv1 "github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab/pki"
)

const (
	// keelsonUser has only the rights that Keelson's manifests grant.
	keelsonUser = "keelson-manager"
	// upstreamUser has every right. Its name tells its requests apart in the audit log.
	upstreamUser = "upstream-manager"
)

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, keelsonv1.AddToScheme, runtimev1.AddToScheme,
		clusterv1.AddToScheme, clusterv1beta1.AddToScheme,
		bootstrapv1.AddToScheme, bootstrapv1beta1.AddToScheme,
		controlplanev1.AddToScheme, controlplanev1beta1.AddToScheme,
	)
	return scheme, builder.AddToScheme(scheme)
}

// startControlPlane starts etcd and the API server, and makes the lab's client.
func (l *Lab) startControlPlane(ctx context.Context) error {
	if err := errors.Join(l.writeCredentials(), l.writeAuditPolicy()); err != nil {
		return err
	}
	etcdURL, peerURL := l.etcdURL(), "http://"+loopback(l.port("etcd peer"))
	if _, err := l.spawn("etcd", exec.Command(l.programs.etcd,
		"--data-dir="+filepath.Join(l.Dir, "etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
	)); err != nil {
		return err
	}
	// Unless it is given a logger, controller-runtime prints a stack trace to ask for one.
	ctrllog.SetLogger(logr.Discard())
	var err error
	if l.Management, err = l.connect(l.kubeconfigOf("admin")); err != nil {
		return err
	}
	return l.StartAPIServer(ctx)
}

// StopAPIServer kills the management cluster's API server.
func (l *Lab) StopAPIServer() error { return l.kill("kube-apiserver") }

// StartAPIServer undoes StopAPIServer.
func (l *Lab) StartAPIServer(ctx context.Context) error {
	key := filepath.Join(l.certDir(), "tls.key")
	cmd := exec.Command(filepath.Join(l.programs.kubernetes[NewVersion], "kube-apiserver"),
		"--etcd-servers="+l.etcdURL(), "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", l.port("kube-apiserver")),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file="+filepath.Join(l.certDir(), "tls.crt"), "--tls-private-key-file="+key,
		"--service-account-issuer=https://keelson-lab.invalid", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--token-auth-file="+filepath.Join(l.certDir(), "tokens.csv"), "--authorization-mode=RBAC",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--disable-admission-plugins=ServiceAccount",
		"--enable-priority-and-fairness=false",
		"--audit-policy-file="+l.auditPolicyFile(), "--audit-log-path="+l.LogFile(auditLog), "--audit-log-maxsize=4096",
	)
	// Its CPU sets the pace of every lab with many clusters.
	cmd.Env = []string{"GOGC=300", "GOMEMLIMIT=6GiB"}
	apiServer, err := l.spawn("kube-apiserver", cmd)
	if err != nil {
		return err
	}
	httpClient, err := rest.HTTPClientFor(l.RESTConfig)
	if err != nil {
		return err
	}
	if err := apiServer.WaitReady(ctx, answersOK(httpClient, l.RESTConfig.Host+"/readyz")); err != nil {
		return errors.Join(err, l.Crashed())
	}
	return nil
}

func (l *Lab) etcdURL() string { return "http://" + loopback(l.port("etcd")) }

// writeCredentials makes one serving certificate for everything on loopback, and a kubeconfig per user.
func (l *Lab) writeCredentials() (err error) {
	if l.ca, err = pki.NewCA("keelson-lab"); err != nil {
		return err
	}
	serving, err := l.ca.Issue("loopback", net.IPv4(127, 0, 0, 1))
	if err != nil {
		return err
	}
	if err := serving.Write(l.certDir(), "tls"); err != nil {
		return err
	}
	var tokens []byte
	for user, group := range map[string]string{"admin": "system:masters", upstreamUser: "system:masters", keelsonUser: "managers"} {
		token := rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%s,%s\n", token, user, user, group)
		if err := clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: "https://" + loopback(l.port("kube-apiserver")), CertificateAuthorityData: l.ca.Cert}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: user}},
			CurrentContext: "lab",
		}, l.kubeconfigOf(user)); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(l.certDir(), "tokens.csv"), tokens, 0o600)
}

func (l *Lab) startGarbageCollector() error {
	_, err := l.spawn("kube-controller-manager", exec.Command(filepath.Join(l.programs.kubernetes[NewVersion], "kube-controller-manager"),
		"--kubeconfig="+l.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
		"--controllers=garbage-collector-controller,namespace-controller,clusterrole-aggregation-controller",
	))
	return err
}

func (l *Lab) certDir() string { return filepath.Join(l.Dir, "pki") }

func (l *Lab) kubeconfigOf(user string) string { return filepath.Join(l.Dir, user+".kubeconfig") }
