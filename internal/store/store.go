// Package store keeps a cluster's snapshots of etcd in a bucket. docs/etcd.md describes the stored format.
// Its tests are in controlplane/snapshot, whose fake bucket they share.
package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/policy"
)

// Catalogue is the part of a bucket that holds one cluster's snapshots.
type Catalogue struct {
	client *minio.Client
	// Policy is the one that names the bucket.
	Policy policy.Etcd
	// dir ends in a slash.
	dir        string
	keys       Keys
	identities []age.Identity
}

// Open reads the policy, its Secrets and the cluster's keys. It makes no request to the store.
func Open(ctx context.Context, live client.Reader, cluster *clusterv1.Cluster) (*Catalogue, error) {
	wanted, err := fleet.EtcdPolicyOf(ctx, live, cluster)
	c := &Catalogue{Policy: wanted}
	switch {
	case err != nil:
		return nil, err
	case c.Policy.Snapshots == nil:
		return nil, fmt.Errorf("no EtcdPolicy with spec.snapshots selects Cluster %s: create one, or label the Cluster for one", cluster.Name)
	case c.Policy.Problem != "":
		return nil, errors.New(c.Policy.Problem)
	}
	if c.keys, err = readKeys(ctx, live, client.ObjectKeyFromObject(cluster)); err != nil {
		return nil, err
	}
	store := c.Policy.Snapshots.Store
	// The namespace keeps tenants apart, and the keys keep apart two clusters that have had one name.
	c.dir = strings.TrimPrefix(path.Join(store.Prefix, cluster.Namespace, cluster.Name, c.keys.digest()), "/") + "/"

	key, err := readSecret(ctx, live, c.Policy.Snapshots.EncryptionKey, "identity")
	if err != nil {
		return nil, fmt.Errorf("the encryptionKey of EtcdPolicy %s: %w", c.Policy.SnapshotsBy, err)
	}
	// The parser's errors can quote a key.
	if c.identities, err = age.ParseIdentities(bytes.NewReader(bytes.TrimPrefix(key[0], []byte("\ufeff")))); err != nil {
		return nil, fmt.Errorf("the encryptionKey of EtcdPolicy %s is not what age-keygen writes: "+
			"put that program's output under the key identity", c.Policy.SnapshotsBy)
	}
	if c.client, err = connect(ctx, live, store); err != nil {
		return nil, fmt.Errorf("the store of EtcdPolicy %s: %w", c.Policy.SnapshotsBy, err)
	}
	return c, nil
}

func connect(ctx context.Context, live client.Reader, store v1alpha1.Store) (*minio.Client, error) {
	endpoint, err := url.Parse(store.Endpoint)
	if err != nil {
		return nil, errors.New("its endpoint is no URL")
	}
	options := &minio.Options{Secure: endpoint.Scheme == "https", Region: store.Region, MaxRetries: 3}
	transport, err := minio.DefaultTransport(options.Secure)
	if err != nil {
		return nil, err
	}
	if store.CABundle != "" && options.Secure {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(store.CABundle))
	}
	options.Transport = transport
	if store.Credentials == nil {
		options.Creds = credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.IAM{}})
	} else {
		pair, err := readSecret(ctx, live, *store.Credentials, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
		if err != nil {
			return nil, err
		}
		// A Secret that was made from a file ends in a newline.
		options.Creds = credentials.NewStaticV4(strings.TrimSpace(string(pair[0])), strings.TrimSpace(string(pair[1])), "")
	}
	return minio.New(endpoint.Host, options)
}

func readSecret(ctx context.Context, live client.Reader, ref v1alpha1.SecretReference, keys ...string) (values [][]byte, _ error) {
	secret := &corev1.Secret{}
	if err := live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, secret); err != nil {
		return nil, fmt.Errorf("reading Secret %s/%s: %w", ref.Namespace, ref.Name, err)
	}
	for _, key := range keys {
		if len(secret.Data[key]) == 0 {
			return nil, fmt.Errorf("the Secret %s/%s has no key %s: add it", ref.Namespace, ref.Name, key)
		}
		values = append(values, secret.Data[key])
	}
	return values, nil
}

func (c *Catalogue) bucket() string { return c.Policy.Snapshots.Store.Bucket }

// recipient is the first identity's. The others only decrypt, which lets a key be rotated.
func (c *Catalogue) recipient() (age.Recipient, error) {
	switch identity := c.identities[0].(type) {
	case *age.X25519Identity:
		return identity.Recipient(), nil
	case *age.HybridIdentity:
		return identity.Recipient(), nil
	}
	return nil, errors.New("the first identity in the encryptionKey is of a kind that Keelson cannot encrypt to: make one with age-keygen")
}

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
