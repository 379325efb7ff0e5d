package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/store/archive"
)

const (
	// format is what is written. The first had no authorities in its details, and is otherwise the same.
	firstFormat, format = 1, 2
	// A snapshot is three objects. The manifest is written last and deleted first, so one that is listed is whole.
	databaseSuffix, detailsSuffix, manifestSuffix = ".db.zst.age", ".details.zst.age", ".json"
	// maxDetailsSize is above the size of any revision, which fits in a Secret.
	maxManifestSize, maxDetailsSize = 64 << 10, 8 << 20
)

// ErrNoSnapshot is the answer for a name that the catalogue does not have.
var ErrNoSnapshot = errors.New("the bucket has no snapshot of that name that was taken of this cluster")

// ErrWrongKey is the answer for a snapshot that was encrypted to none of the policy's identities.
var ErrWrongKey = errors.New("it cannot be decrypted with the policy's encryptionKey: add the identity that it was stored with")

// Manifest describes a snapshot. It is stored in the clear, and holds nothing secret.
type Manifest struct {
	Format   int       `json:"format"`
	Name     string    `json:"name"`
	TakenAt  time.Time `json:"takenAt"`
	TakenFor string    `json:"takenFor,omitempty"`

	KubernetesVersion string `json:"kubernetesVersion"`
	EtcdVersion       string `json:"etcdVersion"`
	EtcdRevision      int64  `json:"etcdRevision"`
	// Revision is Keelson's. ClusterID is the UID of the kube-system namespace.
	Revision  string `json:"revision"`
	ClusterID string `json:"clusterID"`
	Keys      Keys   `json:"keys"`
	// Origin is unset for a cluster that began with kubeadm init.
	Origin plan.LifeOrigin `json:"origin,omitzero"`

	// Size and SHA256 are those of the database as it is stored.
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Details is what a restore goes by. It is encrypted, since a revision holds files, and since anyone who may write to
// the bucket could change a manifest.
type Details struct {
	Manifest Manifest          `json:"manifest"`
	Revision revision.Revision `json:"revision"`
}

// sealedDetails is the stored form of Details. The private keys in it do not leave this package.
type sealedDetails struct {
	Details
	// Cluster is NAMESPACE/NAME, so that a snapshot which is copied to another's directory gives that one no keys.
	Cluster     string      `json:"cluster"`
	Authorities authorities `json:"authorities"`
}

// DatabaseObject returns the name in the bucket of a snapshot's database.
func (c *Catalogue) DatabaseObject(name string) string { return c.dir + name + databaseSuffix }

// measuringWriter keeps the size and the hash of what it is given.
type measuringWriter struct {
	hash.Hash
	size int64
}

func (w *measuringWriter) Write(data []byte) (int, error) {
	w.size += int64(len(data))
	return w.Hash.Write(data)
}

// Put stores a snapshot from etcd's stream, and completes its manifest. It must not be given the name of one that exists.
func (c *Catalogue) Put(ctx context.Context, details *Details, stream io.Reader) error {
	recipient, err := c.recipient()
	if err := cmp.Or(err, c.missingSecrets()); err != nil {
		return err
	}
	manifest, stored := &details.Manifest, &measuringWriter{Hash: sha256.New()}
	reader, writer := io.Pipe()
	var both errgroup.Group
	both.Go(func() error {
		err := archive.Seal(io.MultiWriter(writer, stored), recipient, func(w io.Writer) error { return archive.CopyDatabase(w, stream) })
		writer.CloseWithError(err)
		return err
	})
	both.Go(func() error {
		err := c.upload(ctx, c.DatabaseObject(manifest.Name), reader, -1)
		reader.CloseWithError(err)
		return err
	})
	if err := both.Wait(); err != nil {
		return err
	}
	manifest.Size, manifest.SHA256 = stored.size, fmt.Sprintf("%x", stored.Sum(nil))
	return c.Describe(ctx, details)
}

// Describe writes the details and the manifest of a database that is stored already, which makes that a snapshot.
func (c *Catalogue) Describe(ctx context.Context, details *Details) error {
	recipient, err := c.recipient()
	if err := cmp.Or(err, c.missingSecrets()); err != nil {
		return err
	}
	manifest := &details.Manifest
	manifest.Format, manifest.Keys, manifest.Origin = format, c.keys, c.origin

	content := sealedDetails{*details, client.ObjectKeyFromObject(c.cluster).String(), c.authorities}
	var sealed bytes.Buffer
	if err := archive.Seal(&sealed, recipient, func(w io.Writer) error { return json.NewEncoder(w).Encode(content) }); err != nil {
		return err
	}
	if err := c.upload(ctx, c.dir+manifest.Name+detailsSuffix, &sealed, int64(sealed.Len())); err != nil {
		return err
	}
	text, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	return c.upload(ctx, c.dir+manifest.Name+manifestSuffix, bytes.NewReader(text), int64(len(text)))
}

func (m Manifest) check(name string) error {
	switch {
	case m.Format < firstFormat || m.Format > format:
		return fmt.Errorf("it is in format %d, which this release of Keelson does not know", m.Format)
	case m.Name != name:
		return errors.New("it was stored under another name")
	}
	return nil
}

// Manifest returns what the bucket says of one snapshot.
func (c *Catalogue) Manifest(ctx context.Context, name string) (manifest Manifest, err error) {
	err = c.read(ctx, c.dir+name+manifestSuffix, func(r io.Reader) error {
		if json.NewDecoder(io.LimitReader(r, maxManifestSize)).Decode(&manifest) != nil {
			return errors.New("its manifest cannot be read")
		}
		return manifest.check(name)
	})
	return manifest, err
}

// Details returns what a restore of one snapshot needs, if the snapshot is this cluster's and fits the Secrets that exist.
func (c *Catalogue) Details(ctx context.Context, name string) (Details, error) {
	holder, err := c.Holding(ctx, name)
	if err != nil {
		return Details{}, err
	}
	stored, err := holder.unseal(ctx, name)
	return stored.Details, err
}

func (c *Catalogue) unseal(ctx context.Context, name string) (details sealedDetails, err error) {
	err = c.read(ctx, c.dir+name+detailsSuffix, func(stored io.Reader) error {
		return archive.Open(stored, c.identities, func(r io.Reader) error {
			// The decoder's errors can quote a file.
			if json.NewDecoder(io.LimitReader(r, maxDetailsSize)).Decode(&details) != nil {
				return errors.New("its details are cut short or altered")
			}
			return details.Manifest.check(name)
		})
	})
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return details, damage{ErrWrongKey}
	} else if err != nil {
		return details, err
	}
	if err := c.fits(details); err != nil {
		return details, damage{err}
	}
	return details, nil
}

// IsLasting reports whether an error lies in a snapshot, rather than in the way to the store.
func IsLasting(err error) bool {
	_, damaged := errors.AsType[damage](err)
	return damaged || errors.Is(err, ErrNoSnapshot)
}

// Unopened names a snapshot that the policy's key does not open, or is empty. It tries the last that was written and the
// first, since a key that was replaced rather than added to opens only the one.
func (c *Catalogue) Unopened(ctx context.Context) (string, error) {
	entries, err := c.List(ctx)
	if err != nil || len(entries) == 0 {
		return "", err
	}
	for _, entry := range []Entry{entries[0], entries[len(entries)-1]} {
		if _, err := c.unseal(ctx, entry.Name); errors.Is(err, ErrWrongKey) {
			return entry.Name, nil
		}
	}
	return "", nil
}

// Verify downloads a whole snapshot, and checks it against both its manifest and etcd's own hash.
func (c *Catalogue) Verify(ctx context.Context, manifest Manifest) error {
	holder, err := c.Holding(ctx, manifest.Name)
	if err != nil {
		return err
	}
	return c.read(ctx, holder.DatabaseObject(manifest.Name), func(object io.Reader) error {
		stored := &measuringWriter{Hash: sha256.New()}
		checkHash := func(r io.Reader) error { return archive.CopyDatabase(io.Discard, r) }
		if err := archive.Open(io.TeeReader(object, stored), c.identities, checkHash); err != nil {
			return fmt.Errorf("its database is cut short or altered: %w", err)
		}
		if fmt.Sprintf("%x", stored.Sum(nil)) != manifest.SHA256 {
			return errors.New("its database is not the one that was stored with it")
		}
		return nil
	})
}
