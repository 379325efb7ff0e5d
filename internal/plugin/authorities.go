package plugin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plugin/report"
)

// checkAuthorities compares the Secrets that a new Machine is given with what the running cluster trusts.
// The etcd CA is proven by the controller's own connection, whose failure is an outage.
func (c *checkup) checkAuthorities(ctx context.Context, state *observe.State) {
	w := state.Workload
	if w == nil {
		return
	}
	// Every API server publishes here the authorities that it accepts. The kubeconfig's has just verified that server.
	published := &corev1.ConfigMap{}
	_ = w.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"}, published)
	clusterCA := []byte(published.Data["client-ca-file"])
	if len(clusterCA) == 0 {
		clusterCA = w.Config.CAData
	}
	for _, authority := range []struct {
		purpose secret.Purpose
		used    []byte
		matches func(stored, used []byte) bool
	}{
		{secret.ClusterCA, clusterCA, sharesAKey},
		{secret.FrontProxyCA, []byte(published.Data["requestheader-client-ca-file"]), sharesAKey},
		{secret.ServiceAccount, signingKeys(ctx, w), listsKey},
	} {
		stored, name := state.Certificates.GetByPurpose(authority.purpose).KeyPair, secret.Name(state.Cluster.Name, authority.purpose)
		affects := operations{report.Upgrade, c.swap(), report.Move, report.Soundness}
		switch {
		case stored == nil:
		case len(authority.used) == 0:
			c.note(report.NotChecked, affects, "Secret %s was not checked, because the cluster does not publish what it uses", name)
		case !authority.matches(stored.Cert, authority.used):
			c.problem(report.WrongAuthority, affects, "Secret %s is not the one that the cluster uses, so a new Machine would not work: restore it from a backup, or from /etc/kubernetes/pki of a running Machine", name)
		}
	}
}

// sharesAKey compares the keys of two PEM bundles, since a renewed authority keeps its key and changes its certificate.
func sharesAKey(stored, used []byte) bool {
	ours, _ := cert.ParseCertsPEM(stored) // What does not parse matches nothing.
	theirs, _ := cert.ParseCertsPEM(used)
	return len(ours) > 0 && slices.ContainsFunc(theirs, func(other *x509.Certificate) bool {
		return bytes.Equal(other.RawSubjectPublicKeyInfo, ours[0].RawSubjectPublicKeyInfo)
	})
}

// signingKeys returns the JSON Web Key Set of a cluster's service accounts, or nothing.
func signingKeys(ctx context.Context, w *observe.Workload) []byte {
	server, err := discovery.NewDiscoveryClientForConfig(w.Config)
	if err != nil {
		return nil
	}
	keys, err := server.RESTClient().Get().AbsPath("/openid/v1/jwks").DoRaw(ctx)
	if err != nil {
		return nil
	}
	return keys
}

// listsKey looks for a PEM public key in a key set, in which Kubernetes names each key by the hash of its DER form.
func listsKey(stored, keySet []byte) bool {
	keys, err := keyutil.ParsePublicKeysPEM(stored)
	if err != nil {
		return false
	}
	der, err := x509.MarshalPKIXPublicKey(keys[0])
	hash := sha256.Sum256(der)
	return err == nil && bytes.Contains(keySet, []byte(base64.RawURLEncoding.EncodeToString(hash[:])))
}
