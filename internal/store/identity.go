package store

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/api/v1alpha1"
)

// A cluster's identity names its directory in the bucket. It is pinned in a Secret that the Cluster owns, which moves with
// the Cluster and goes with it. An annotation would also be copied to the next cluster, along with the manifest.
const (
	pinPurpose secret.Purpose = "snapshot-identity"
	pinKey                    = "id"
	startEmpty                = v1alpha1.StartEmptyAnnotation
)

// isIdentity keeps a value that a tenant has written from naming any directory outside the Cluster's own.
var isIdentity = regexp.MustCompile(`^[0-9a-f]{16}$`).MatchString

// ID is the identity of the cluster whose snapshots the catalogue has.
func (c *Catalogue) ID() string { return c.id }

// Pinned reports whether the Cluster has that identity on record.
func (c *Catalogue) Pinned() bool { return c.pinned }

// parent has a directory for each cluster that has had this namespace and name. The namespace keeps tenants apart.
func (c *Catalogue) parent() string {
	return strings.TrimPrefix(path.Join(c.Policy.Snapshots.Store.Prefix, c.cluster.Namespace, c.cluster.Name), "/") + "/"
}

// Of returns the catalogue of one of the clusters that have had this namespace and name.
func (c *Catalogue) Of(id string) *Catalogue {
	other := *c
	other.id, other.dir, other.pinned = id, c.parent()+id+"/", c.pinned && id == c.id
	return &other
}

func (c *Catalogue) isGivenUp(id string) bool {
	return id != "" && strings.TrimSpace(c.cluster.Annotations[startEmpty]) == id
}

func (c *Catalogue) hasRun() bool {
	return ptr.Deref(c.cluster.Status.Initialization.ControlPlaneInitialized, false)
}

// identify returns the cluster's own catalogue. It asks the store only if no identity is pinned.
func (c *Catalogue) identify(ctx context.Context, live client.Reader) (*Catalogue, error) {
	id, err := c.readPin(ctx, live)
	if err != nil {
		return nil, err
	}
	if id != "" {
		c.id, c.pinned = id, true
		return c.Of(id), nil
	}
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	return c.Of(c.guess(lives)), nil
}

// AwaitsClaim reports whether the catalogue was only guessed from the keys, which an earlier cluster may have had too.
func (c *Catalogue) AwaitsClaim() bool { return !c.pinned && c.HasAuthorities() }

// guess takes the newest life that the cluster's keys fit, unless the cluster has been made anew after that life's end.
// A cluster that has yet to run falls back on a life that was deleted, so that one can be restored.
func (c *Catalogue) guess(lives []Life) string {
	fits := func(life Life) bool {
		hasKeys := life.ID == c.keys.digest() || len(c.otherSecrets(life.Newest.Keys)) == 0
		return hasKeys && !c.isGivenUp(life.ID)
	}
	if i := slices.IndexFunc(lives, func(life Life) bool { return fits(life) && !life.Deleted }); i >= 0 {
		return lives[i].ID
	}
	if i := slices.IndexFunc(lives, fits); i >= 0 && !c.hasRun() {
		return lives[i].ID
	}
	return c.newID(lives)
}

// newID is the digest where that is free. A manager that is rolled back to format 1 writes there, whatever is pinned.
func (c *Catalogue) newID(lives []Life) string {
	digest := c.keys.digest()
	// An owner may give a new cluster the authorities of an earlier one.
	if c.isGivenUp(digest) || slices.ContainsFunc(lives, func(life Life) bool { return life.ID == digest }) {
		return shortHash(digest + string(c.cluster.UID))
	}
	return digest
}

// Claim pins and returns the catalogue of the cluster whose kube-system namespace has this UID. A restore keeps that UID,
// and kubeadm init makes a new one.
func (c *Catalogue) Claim(ctx context.Context, live client.Client, clusterID string) (*Catalogue, error) {
	lives, err := c.Lives(ctx)
	if err != nil {
		return nil, err
	}
	own := c.Of(c.newID(lives))
	for _, life := range slices.DeleteFunc(lives, func(life Life) bool { return c.isGivenUp(life.ID) }) {
		found, err := c.Of(life.ID).hasSnapshotOf(ctx, clusterID)
		if err != nil {
			return nil, err
		}
		if found {
			own = c.Of(life.ID)
			break
		}
	}
	if err := own.Pin(ctx, live); err != nil {
		return nil, err
	}
	return own, nil
}

// hasSnapshotOf looks beyond the newest, which may be of an empty cluster that a restore has since replaced.
func (c *Catalogue) hasSnapshotOf(ctx context.Context, clusterID string) (bool, error) {
	entries, err := c.List(ctx)
	if err != nil {
		return false, err
	}
	for next := range slices.Chunk(entries, readsAtOnce) {
		if err := c.ReadManifests(ctx, next); err != nil {
			return false, err
		}
		if slices.ContainsFunc(next, func(entry Entry) bool { return entry.Manifest != nil && entry.Manifest.ClusterID == clusterID }) {
			return true, nil
		}
	}
	return false, nil
}

func (c *Catalogue) readPin(ctx context.Context, live client.Reader) (string, error) {
	pin := c.newSecret(pinPurpose, nil)
	if err := live.Get(ctx, client.ObjectKeyFromObject(pin), pin); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	return c.idIn(pin)
}

// idIn is empty for a pin that an earlier Cluster has left to the garbage collector, or whose identity is given up.
func (c *Catalogue) idIn(pin *corev1.Secret) (string, error) {
	id := strings.TrimSpace(string(pin.Data[pinKey]))
	switch {
	case slices.ContainsFunc(pin.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Cluster" && owner.UID != c.cluster.UID
	}), c.isGivenUp(id):
		return "", nil
	case !isIdentity(id):
		return "", fmt.Errorf("the key %s of Secret %s must be 16 lower-case hexadecimal digits: "+
			"delete that Secret, and Keelson finds the cluster's snapshots again", pinKey, pin.Name)
	}
	return id, nil
}

// Pin makes the catalogue's identity the Cluster's from now on. It writes nothing if that is on record already.
func (c *Catalogue) Pin(ctx context.Context, live client.Client) error {
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: c.cluster.Name, UID: c.cluster.UID}
	// Several controllers may claim one cluster's identity at once.
	lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	if err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		pin := c.newSecret(pinPurpose, nil)
		_, err := controllerutil.CreateOrUpdate(ctx, live, pin, func() error {
			// What is no identity, as in a Secret that has yet to be created, comes out empty and is replaced.
			if first, _ := c.idIn(pin); first != "" && first != c.id {
				return errors.New("the cluster has just been given another identity: try again")
			}
			pin.OwnerReferences, pin.Data = []metav1.OwnerReference{owner}, map[string][]byte{pinKey: []byte(c.id)}
			return nil
		})
		return err
	}); err != nil {
		return fmt.Errorf("writing Secret %s: %w", secret.Name(c.cluster.Name, pinPurpose), err)
	}
	c.pinned = true
	return nil
}
