package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// purposes are those of the Secrets that a snapshot is of no use without.
var purposes = []secret.Purpose{secret.ClusterCA, secret.EtcdCA, secret.FrontProxyCA, secret.ServiceAccount}

// Keys has the SHA-256 of each public key that a snapshot is of no use without. A renewed certificate keeps its key.
type Keys struct {
	ClusterCA      string `json:"clusterCA"`
	EtcdCA         string `json:"etcdCA"`
	FrontProxyCA   string `json:"frontProxyCA"`
	ServiceAccount string `json:"serviceAccount"`
}

func (k *Keys) of(purpose secret.Purpose) *string {
	return map[secret.Purpose]*string{
		secret.ClusterCA: &k.ClusterCA, secret.EtcdCA: &k.EtcdCA, secret.FrontProxyCA: &k.FrontProxyCA, secret.ServiceAccount: &k.ServiceAccount,
	}[purpose]
}

// digest is the only identity that format 1 knew.
func (k Keys) digest() string {
	return shortHash(k.ClusterCA + k.EtcdCA + k.FrontProxyCA + k.ServiceAccount)
}

func shortHash(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// keyPair is the content of one Secret, in PEM.
type keyPair struct {
	Certificate string `json:"tls.crt"`
	Key         string `json:"tls.key"`
}

// authorities has a cluster's certificate authorities and its service-account key.
type authorities map[secret.Purpose]keyPair

// readAuthorities leaves out the Secrets that do not exist. It goes by the private keys, since a restore needs those.
func (c *Catalogue) readAuthorities(ctx context.Context, live client.Reader) error {
	c.authorities = authorities{}
	for _, purpose := range purposes {
		stored, name := &corev1.Secret{}, secret.Name(c.cluster.Name, purpose)
		if err := live.Get(ctx, client.ObjectKey{Namespace: c.cluster.Namespace, Name: name}, stored); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("reading Secret %s: %w", name, err)
		}
		private, err := certs.DecodePrivateKeyPEM(stored.Data[secret.TLSKeyDataName])
		if err != nil || private == nil {
			// An owner may keep an authority's key elsewhere. Such a cluster has no snapshots, but it may start.
			c.keyless = fmt.Errorf("the Secret %s has no private key under %s: restore it from a backup", name, secret.TLSKeyDataName)
			continue
		}
		public, err := x509.MarshalPKIXPublicKey(private.Public())
		if err != nil {
			return fmt.Errorf("the key in Secret %s: %w", name, err)
		}
		*c.keys.of(purpose) = fmt.Sprintf("%x", sha256.Sum256(public))
		c.authorities[purpose] = keyPair{string(stored.Data[secret.TLSCrtDataName]), string(stored.Data[secret.TLSKeyDataName])}
	}
	return nil
}

// HasAuthorities reports whether all the cluster's authorities exist as Secrets.
func (c *Catalogue) HasAuthorities() bool { return c.missingSecrets() == nil }

// missingSecrets is nil if the cluster has all its authorities.
func (c *Catalogue) missingSecrets() error {
	for _, purpose := range purposes {
		if _, exists := c.authorities[purpose]; !exists {
			return cmp.Or(c.keyless, fmt.Errorf("the Secret %s does not exist: restore it from a backup", secret.Name(c.cluster.Name, purpose)))
		}
	}
	return nil
}

// otherSecrets names the Secrets that exist, and hold another key than a snapshot was taken with.
func (c *Catalogue) otherSecrets(taken Keys) (names []string) {
	for _, purpose := range purposes {
		if now := *c.keys.of(purpose); now != "" && now != *taken.of(purpose) {
			names = append(names, secret.Name(c.cluster.Name, purpose))
		}
	}
	return names
}

// fits says why a snapshot cannot be restored beside the Secrets that exist, or is nil.
func (c *Catalogue) fits(stored sealedDetails) error {
	others := strings.Join(c.otherSecrets(stored.Manifest.Keys), ", ")
	switch {
	case c.keyless != nil:
		return c.keyless
	case stored.Manifest.Format == firstFormat && others != "":
		return fmt.Errorf("it was taken with other certificate authorities or another service-account key, and is in format 1, "+
			"which holds none: restore a later snapshot, or put Secret %s back as it was then", others)
	case stored.Manifest.Format == firstFormat && !c.HasAuthorities():
		return fmt.Errorf("it is in format 1, which holds no certificate authority, and %w", c.missingSecrets())
	case stored.Manifest.Format == firstFormat:
		return nil
	case stored.Cluster != client.ObjectKeyFromObject(c.cluster).String():
		return errors.New("it was taken of a Cluster with another name or namespace")
	case others != "":
		return fmt.Errorf("it was taken with other certificate authorities or another service-account key, and no Secret is overwritten: "+
			"restore a later snapshot, or go back to this one's keys by saving and deleting Secret %s and Secret %s, and restoring again",
			others, secret.Name(c.cluster.Name, secret.Kubeconfig))
	}
	return nil
}

// BringBack gives a Cluster the identity and the missing Secrets of a snapshot, or of the newest if none is named.
// It changes no authority that exists, and writes nothing unless all of those fit the snapshot.
func BringBack(ctx context.Context, live client.Client, cluster *clusterv1.Cluster, name string) error {
	c, err := Open(ctx, live, cluster)
	if err != nil || (c.pinned && c.hasRun() && c.HasAuthorities()) {
		return err
	}
	if name != "" {
		return c.bringBack(ctx, live, name)
	}
	if err := c.checkLatestIsClear(ctx); err != nil {
		return err
	}
	// With nothing stored, or nothing that opens, a member that has survived may still be the source.
	if name, err = c.Newest(ctx); errors.Is(err, ErrNoSnapshot) {
		return c.missingSecrets()
	} else if err != nil {
		return err
	}
	if err = c.bringBack(ctx, live, name); IsLasting(err) && c.HasAuthorities() {
		return nil
	}
	return err
}

func (c *Catalogue) bringBack(ctx context.Context, live client.Client, name string) error {
	if err := c.adopt(ctx, live, name); err != nil {
		return fmt.Errorf("snapshot %s: %w", name, err)
	}
	return nil
}

// adopt ties the Cluster to the catalogue that has a snapshot, and gives it the keys in that snapshot.
func (c *Catalogue) adopt(ctx context.Context, writer client.Client, name string) error {
	holder, err := c.Holding(ctx, name)
	if err != nil {
		return err
	}
	stored, err := holder.unseal(ctx, name)
	// The identity comes first, so that the Secrets never exist without the sign that they are an earlier cluster's.
	switch {
	case err != nil:
	case c.isGivenUp(holder.id):
		err = fmt.Errorf("the Cluster's annotation %s gives up the cluster that it was taken of: remove that annotation", startEmpty)
	case !c.pinned || !c.hasRun():
		err = c.beginLife(ctx, writer, holder.id)
	}
	if err != nil {
		return err
	}
	for _, purpose := range purposes {
		if _, exists := c.authorities[purpose]; exists {
			continue
		}
		pair := stored.Authorities[purpose]
		data := map[string][]byte{secret.TLSCrtDataName: []byte(pair.Certificate), secret.TLSKeyDataName: []byte(pair.Key)}
		// The control plane's upkeep becomes its owner.
		if err := writer.Create(ctx, c.newSecret(purpose, data)); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating Secret %s: %w", secret.Name(c.cluster.Name, purpose), err)
		}
	}
	return nil
}

func (c *Catalogue) newSecret(purpose secret.Purpose, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{Type: clusterv1.ClusterSecretType, Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: c.cluster.Namespace, Name: secret.Name(c.cluster.Name, purpose),
		Labels: map[string]string{clusterv1.ClusterNameLabel: c.cluster.Name},
	}}
}
