package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/internal/plan"
)

// A cluster's identity names its directory in the bucket. It is pinned in a Secret that the Cluster owns, which moves with
// the Cluster and goes with it. An annotation would also be copied to the next cluster, along with the manifest.
const (
	pinPurpose                 secret.Purpose = "snapshot-identity"
	idKey, originKey, untilKey                = "id", "origin", "originUntil"
)

// isIdentity keeps a value that a tenant has written from naming any directory outside the Cluster's own.
var isIdentity = regexp.MustCompile(`^[0-9a-f]{16}$`).MatchString

// pin is what that Secret says.
type pin struct {
	id     string
	origin plan.LifeOrigin
}

func (p pin) data() map[string][]byte {
	data := map[string][]byte{idKey: []byte(p.id)}
	if p.origin.ID != "" {
		data[originKey] = []byte(p.origin.ID)
	}
	if !p.origin.Until.IsZero() {
		data[untilKey] = []byte(p.origin.Until.UTC().Format(time.RFC3339Nano))
	}
	return data
}

func (c *Catalogue) readPin(ctx context.Context, live client.Reader) (pin, error) {
	stored := c.newSecret(pinPurpose, nil)
	if err := live.Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil {
		return pin{}, client.IgnoreNotFound(err)
	}
	return c.pinIn(stored)
}

// pinIn is empty for a Secret that an earlier Cluster has left to the garbage collector, or whose identity is given up.
func (c *Catalogue) pinIn(stored *corev1.Secret) (pin, error) {
	value := func(key string) string { return strings.TrimSpace(string(stored.Data[key])) }
	// A time that cannot be read is worked out anew.
	until, _ := time.Parse(time.RFC3339Nano, value(untilKey))
	found := pin{value(idKey), plan.LifeOrigin{ID: value(originKey), Until: until}}
	isEarlier := func(owner metav1.OwnerReference) bool { return owner.Kind == "Cluster" && owner.UID != c.cluster.UID }
	switch {
	case slices.ContainsFunc(stored.OwnerReferences, isEarlier), c.isGivenUp(found.id), until.IsZero() && c.isGivenUp(found.origin.ID):
		return pin{}, nil
	case !isIdentity(found.id), found.origin.ID != "" && !isIdentity(found.origin.ID):
		return pin{}, fmt.Errorf("the keys %s and %s of Secret %s must be 16 lower-case hexadecimal digits: "+
			"delete that Secret, and Keelson finds the cluster's snapshots again", idKey, originKey, stored.Name)
	}
	return found, nil
}

// Pin makes the catalogue the Cluster's own from now on. It writes nothing if that is on record already.
func (c *Catalogue) Pin(ctx context.Context, live client.Client) error {
	return c.pinInPlaceOf(ctx, live, c.id)
}

// pinInPlaceOf replaces no identity but the one given.
func (c *Catalogue) pinInPlaceOf(ctx context.Context, live client.Client, earlier string) error {
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: c.cluster.Name, UID: c.cluster.UID}
	// Several controllers may claim one cluster's identity at once.
	lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	if err := retry.OnError(retry.DefaultRetry, lostRace, func() error {
		stored := c.newSecret(pinPurpose, nil)
		_, err := controllerutil.CreateOrUpdate(ctx, live, stored, func() error {
			// What is no identity, as in a Secret that has yet to be created, comes out empty and is replaced.
			if first, _ := c.pinIn(stored); !slices.Contains([]string{"", earlier, c.id}, first.id) {
				return errors.New("the cluster has just been given another identity: try again")
			}
			stored.OwnerReferences, stored.Data = []metav1.OwnerReference{owner}, pin{c.id, c.origin}.data()
			return nil
		})
		return err
	}); err != nil {
		return fmt.Errorf("writing Secret %s: %w", secret.Name(c.cluster.Name, pinPurpose), err)
	}
	c.pinned = true
	return nil
}
