package store

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Keys has the SHA-256 of each public key that a snapshot is of no use without. A renewed certificate keeps its key.
type Keys struct {
	ClusterCA      string `json:"clusterCA"`
	EtcdCA         string `json:"etcdCA"`
	FrontProxyCA   string `json:"frontProxyCA"`
	ServiceAccount string `json:"serviceAccount"`
}

// readKeys goes by the private keys, so that only a cluster which could be built again passes.
func readKeys(ctx context.Context, live client.Reader, cluster client.ObjectKey) (keys Keys, _ error) {
	for purpose, fingerprint := range map[secret.Purpose]*string{
		secret.ClusterCA: &keys.ClusterCA, secret.EtcdCA: &keys.EtcdCA,
		secret.FrontProxyCA: &keys.FrontProxyCA, secret.ServiceAccount: &keys.ServiceAccount,
	} {
		stored, name := &corev1.Secret{}, secret.Name(cluster.Name, purpose)
		if err := live.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, stored); err != nil {
			return keys, fmt.Errorf("reading Secret %s, which no snapshot holds and every restore needs: %w", name, err)
		}
		private, err := certs.DecodePrivateKeyPEM(stored.Data[secret.TLSKeyDataName])
		if err != nil || private == nil {
			return keys, fmt.Errorf("the Secret %s has no private key under %s: restore it from a backup", name, secret.TLSKeyDataName)
		}
		public, err := x509.MarshalPKIXPublicKey(private.Public())
		if err != nil {
			return keys, fmt.Errorf("the key in Secret %s: %w", name, err)
		}
		*fingerprint = fmt.Sprintf("%x", sha256.Sum256(public))
	}
	return keys, nil
}

// digest is the cluster's identity in the bucket. It survives a move and the loss of the management cluster, as no UID does.
func (k Keys) digest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(k.ClusterCA+k.EtcdCA+k.FrontProxyCA+k.ServiceAccount)))
}
