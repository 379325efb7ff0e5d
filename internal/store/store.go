// Package store keeps a cluster's snapshots of etcd in a bucket. docs/snapshot-format.md describes the stored format.
// Its tests are in controlplane/snapshot, whose fake bucket they share.
package store

import (
	"bytes"
	"context"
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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// Catalogue is the part of a bucket that holds one cluster's snapshots.
type Catalogue struct {
	client *minio.Client
	// Policy is the one that names the bucket.
	Policy     policy.Etcd
	identities []age.Identity

	cluster *clusterv1.Cluster
	// id is the last part of dir, which ends in a slash.
	id, dir string
	pinned  bool
	origin  plan.LifeOrigin
	// keys has the fingerprints of the authorities. Both lack what the management cluster lacks.
	keys        Keys
	authorities authorities
	// keyless is about a Secret that exists, but has no private key.
	keyless error
}

// Open reads the policy, its Secrets, and the cluster's keys and identity. It asks the store only while no identity is pinned.
func Open(ctx context.Context, live client.Reader, cluster *clusterv1.Cluster) (*Catalogue, error) {
	wanted, err := fleet.EtcdPolicyOf(ctx, live, cluster)
	switch {
	case err != nil:
		return nil, err
	case wanted.Snapshots == nil:
		return nil, fmt.Errorf("no EtcdPolicy with spec.snapshots selects Cluster %s: create one, or label the Cluster for one", cluster.Name)
	case wanted.Problem != "":
		return nil, errors.New(wanted.Problem)
	}
	c := &Catalogue{Policy: wanted, cluster: cluster}
	if err := c.readPolicySecrets(ctx, live); err != nil {
		return nil, err
	}
	if err := c.readAuthorities(ctx, live); err != nil {
		return nil, err
	}
	return c.identify(ctx, live)
}

// Probe says why no snapshot could be listed or stored under a policy, or is nil. It leaves one small object in the bucket.
func Probe(ctx context.Context, live client.Reader, wanted policy.Etcd) error {
	c := &Catalogue{Policy: wanted}
	if err := c.readPolicySecrets(ctx, live); err != nil {
		return err
	}
	if _, err := c.recipient(); err != nil {
		return err
	}
	// No namespace has a dot in its name.
	c.dir = strings.TrimPrefix(path.Join(wanted.Snapshots.Store.Prefix, ".keelson"), "/") + "/"
	if _, err := c.List(ctx); err != nil {
		return err
	}
	return c.tryWriting(ctx, c.dir+"probe")
}

func (c *Catalogue) readPolicySecrets(ctx context.Context, live client.Reader) error {
	key, err := readSecret(ctx, live, c.Policy.Snapshots.EncryptionKey, "identity")
	if err != nil {
		return fmt.Errorf("the encryptionKey of EtcdPolicy %s: %w", c.Policy.SnapshotsBy, err)
	}
	// The parser's errors can quote a key.
	if c.identities, err = age.ParseIdentities(bytes.NewReader(bytes.TrimPrefix(key[0], []byte("\ufeff")))); err != nil {
		return fmt.Errorf("the encryptionKey of EtcdPolicy %s is not what age-keygen writes: "+
			"put that program's output under the key identity", c.Policy.SnapshotsBy)
	}
	if c.client, err = connect(ctx, live, c.Policy.Snapshots.Store); err != nil {
		return fmt.Errorf("the store of EtcdPolicy %s: %w", c.Policy.SnapshotsBy, err)
	}
	return nil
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
	options.Transport = endWhenIdle(transport)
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
