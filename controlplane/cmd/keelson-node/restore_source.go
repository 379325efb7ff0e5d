package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/keelson/keelson/internal/store/archive"
	"github.com/keelson/keelson/internal/store/mailbox"
)

// The work is done beside its final place, and becomes the member directory in one rename.
func (n *stagedNode) workDir() string  { return filepath.Join(n.dataDir, ".keelson") }
func (n *stagedNode) builtDir() string { return filepath.Join(n.workDir(), "data", "member") }

// finished is what a build leaves for a later boot, by when the survivor or the snapshot may be gone.
type finished struct {
	Restore string
	Data    mailbox.Data
	// Members are the URLs in the data itself. On a new management cluster, nothing else tells where the cluster ran.
	Members []string
}

// build makes etcd's data directory, unless an earlier boot has.
func (n *stagedNode) build(ctx context.Context) (_ *mailbox.Data, err error) {
	if n.etcd, err = readLocalMember(filepath.Join(n.manifests, "etcd.yaml")); err != nil {
		return nil, hopeless{err}
	}
	if _, err := os.Stat(n.memberDir()); !errors.Is(err, fs.ErrNotExist) {
		const occupied = "the data directory has an earlier etcd's data, which is left as it is: use a host with an empty disk"
		return nil, hopeless{cmp.Or(err, errors.New(occupied))}
	}
	var done finished
	note := filepath.Join(n.workDir(), "finished.json")
	if text, _ := os.ReadFile(note); json.Unmarshal(text, &done) == nil && done.Restore == n.ticket.Restore {
		n.old.add(done.Members)
		return &done.Data, nil
	}
	if err := errors.Join(os.RemoveAll(n.workDir()), os.Mkdir(n.workDir(), 0o700)); err != nil {
		return nil, err
	}
	done = finished{Restore: n.ticket.Restore}
	database := filepath.Join(n.workDir(), "snapshot.db")
	if err := n.fetch(ctx, database, &done.Data); err != nil {
		return nil, err
	}
	done.Members, err = n.etcd.makeDataDir(database, filepath.Dir(n.builtDir()), n.ticket, &done.Data)
	if err != nil {
		return nil, hopeless{fmt.Errorf("building the data directory: %w", err)}
	}
	n.old.add(done.Members)
	text, _ := json.Marshal(done) // Strings and numbers always marshal.
	if err := errors.Join(os.Remove(database), writeFile(note, strings.NewReader(string(text)))); err != nil {
		return nil, err
	}
	return &done.Data, nil
}

// fetch puts the database to restore in a file, and saves a survivor's newer data in the store on the way.
func (n *stagedNode) fetch(ctx context.Context, database string, data *mailbox.Data) error {
	stored := n.ticket.Stored
	survivor, alive := n.old.awaitSurvivor(ctx, stored.EtcdRevision)
	// Beside a live cluster, what is worth rehearsing is the snapshot that an outage would leave.
	preferred := n.ticket.Latest && (!n.ticket.Rehearsal || !alive || stored.URL == "")
	if survivor.URL != "" && (preferred || n.ticket.Save.URL != "") {
		copied, err := n.copySurvivor(ctx, &survivor, database)
		if err != nil {
			return err
		}
		data.FromSurvivor = copied && preferred
	}
	data.Survivor = survivor.Survivor
	switch {
	case data.FromSurvivor:
		return n.etcd.canOpen(survivor.storageVersion)
	case stored.URL == "":
		return errors.New("no old member serves its data, and the newest snapshot is missing, damaged or of another version: restore one by name")
	}
	err := n.bucket.get(ctx, stored.URL, func(object io.Reader) error {
		identities := []age.Identity{age.NewInjectedFileKeyIdentity(stored.FileKey)}
		return archive.Open(object, identities, func(stream io.Reader) error { return writeDatabase(database, stream) })
	})
	if err != nil {
		return fmt.Errorf("fetching the snapshot: %w", err)
	}
	return nil
}

// survivorTries bounds how long a member that cannot be read, as with a broken disk, keeps the stored snapshot from being used.
const survivorTries = 3

func (n *stagedNode) copySurvivor(ctx context.Context, from *survivor, database string) (copied bool, _ error) {
	began := time.Now()
	for try := 0; try < survivorTries && !copied; try++ {
		err := n.old.snapshot(ctx, from.URL, func(stream io.Reader) error { return writeDatabase(database, stream) })
		if copied = err == nil; !copied {
			fmt.Printf("The member at %s cannot be copied: %v\n", from.URL, err)
			sleep(ctx, pace)
		}
	}
	if !copied || n.ticket.Save.URL == "" {
		return copied, nil
	}
	if err := n.save(ctx, database, began, &from.Survivor); err != nil {
		return false, fmt.Errorf("saving the data of the member at %s: %w", from.URL, err)
	}
	return true, nil
}

// save puts a database in the store as the manager would. A signed URL takes no upload of unknown length, so it goes through a file.
func (n *stagedNode) save(ctx context.Context, database string, began time.Time, saved *mailbox.Survivor) (err error) {
	recipients, err := age.ParseRecipients(strings.NewReader(n.ticket.Recipient))
	if err != nil {
		return hopeless{err}
	}
	plain, err := os.Open(database)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plain.Close()) }()
	sealed, err := os.CreateTemp(n.workDir(), "sealed")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sealed.Close(), os.Remove(sealed.Name())) }()
	if err := archive.Seal(sealed, recipients[0], func(w io.Writer) error { return archive.CopyDatabase(w, plain) }); err != nil {
		return err
	}
	stored, err := n.bucket.put(ctx, n.ticket.Save, sealed)
	saved.Size, saved.SHA256, saved.CopiedAt = stored.size, stored.sha256, stored.at.Add(-time.Since(began))
	return err
}

// writeDatabase stores etcd's snapshot stream, and checks the hash with which that ends.
func writeDatabase(path string, stream io.Reader) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(archive.CopyDatabase(file, stream), file.Close())
}

// writeFile returns only once the content would outlast a loss of power.
func writeFile(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
