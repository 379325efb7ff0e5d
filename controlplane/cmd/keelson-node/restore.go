package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no files but the programs.
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/store/archive"
)

const (
	// witness is a file in etcd's member directory that says which restore made that directory.
	witness = "keelson-restore"
	// downloadTimeout ends a download that hangs, so that the kubelet starts another.
	downloadTimeout = 15 * time.Minute
)

// restore is the init container of a restored Machine's etcd. If it fails etcd does not start, and that is its point:
// an empty cluster with the old certificates would tell every worker that it has no Pods.
func restore(args []string) error {
	flags := flag.NewFlagSet("restore", flag.ContinueOnError)
	ticketFile := flags.String("ticket", "", "The file that says which snapshot to fetch.")
	manifest := flags.String("manifest", "", "etcd's static Pod.")
	dataDir := flags.String("data-dir", "", "etcd's data directory.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *ticketFile == "" || *manifest == "" || *dataDir == "" {
		return errors.New("--ticket, --manifest and --data-dir are all required")
	}
	text, err := os.ReadFile(*ticketFile)
	if err != nil {
		return err
	}
	var ticket archive.Ticket
	if json.Unmarshal(text, &ticket) != nil || ticket.Restore == "" {
		return errors.New("--ticket names a file that is no ticket")
	}

	member := filepath.Join(*dataDir, "member")
	if made, _ := os.ReadFile(filepath.Join(member, witness)); string(made) == ticket.Restore {
		fmt.Println("The snapshot was restored before this boot.")
		return nil
	}
	if _, err := os.Stat(member); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, errors.New("the data directory has an earlier etcd's data, which is left as it is: use a host with an empty disk"))
	}
	name, peerURLs, err := readMember(*manifest)
	if err != nil {
		return err
	}

	// The work is done beside its final place, and becomes the member directory in one rename.
	work := filepath.Join(*dataDir, ".keelson")
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	database, restored := filepath.Join(work, "snapshot.db"), filepath.Join(work, "data")
	if err := download(ticket, database); err != nil {
		return fmt.Errorf("fetching the snapshot: %w", err)
	}
	if err := makeDataDir(database, restored, name, peerURLs, ticket); err != nil {
		return fmt.Errorf("restoring the snapshot: %w", err)
	}
	if err := os.Rename(filepath.Join(restored, "member"), member); err != nil {
		return err
	}
	fmt.Printf("Restored the snapshot as member %s.\n", name)
	return os.RemoveAll(work)
}

// readMember takes the name and the peer URLs from what kubeadm tells etcd. They go into the membership, where a wrong
// URL works for one member and breaks the first join.
func readMember(manifest string) (name string, peerURLs []string, _ error) {
	text, err := os.ReadFile(manifest)
	if err != nil {
		return "", nil, err
	}
	var pod staticPod
	var etcd container
	if yaml.Unmarshal(text, &pod) == nil && len(pod.Spec.Containers) > 0 {
		etcd = pod.Spec.Containers[0]
	}
	flags, mounts := map[string]string{}, map[string]string{}
	for _, arg := range append(etcd.Command, etcd.Args...) {
		flag, value, _ := strings.Cut(arg, "=")
		flags[flag] = value
	}
	for _, mount := range etcd.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
	}
	peers, hasPeers := flags["--initial-advertise-peer-urls"]
	if flags["--name"] == "" || !hasPeers {
		return "", nil, errors.New("--manifest names no Pod that gives etcd --name and --initial-advertise-peer-urls")
	}
	if filepath.Clean(flags["--data-dir"]) != filepath.Clean(mounts["etcd-data"]) || flags["--wal-dir"] != "" {
		return "", nil, errors.New("etcd's --data-dir or --wal-dir is not its etcd-data volume, so it would start empty")
	}
	return flags["--name"], strings.Split(peers, ","), nil
}

func download(ticket archive.Ticket, path string) (err error) {
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if ticket.CABundle != "" {
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM([]byte(ticket.CABundle))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: time.Minute, TLSClientConfig: trust}
	ctx, cancel := context.WithTimeout(context.Background(), downloadTimeout)
	defer cancel()
	var response *http.Response
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, ticket.URL, nil)
	if err == nil {
		response, err = (&http.Client{Transport: transport}).Do(request)
	}
	// That error's own text has the signed URL in it.
	if failure, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the store answers %d: if its URL has expired, create another restore", response.StatusCode)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	identities := []age.Identity{age.NewInjectedFileKeyIdentity(ticket.FileKey)}
	err = archive.Open(response.Body, identities, func(stream io.Reader) error { return archive.CopyDatabase(file, stream) })
	return errors.Join(err, file.Close())
}

func makeDataDir(database, dataDir, name string, peerURLs []string, ticket archive.Ticket) error {
	tool := snapshot.NewV3(zap.NewNop())
	status, err := tool.Status(database)
	if err != nil {
		return err
	}
	var cluster []string
	for _, peer := range peerURLs {
		cluster = append(cluster, name+"="+peer)
	}
	// With a revision beyond any that a client has seen, and no history, every watcher has to list again.
	if err := tool.Restore(snapshot.RestoreConfig{
		SnapshotPath: database, OutputDataDir: dataDir, Name: name, PeerURLs: peerURLs, InitialCluster: strings.Join(cluster, ","),
		InitialClusterToken: ticket.Restore, RevisionBump: uint64(max(1, ticket.EtcdRevision-status.Revision)), MarkCompacted: true,
	}); err != nil {
		return err
	}

	// The alarms are those of members that no longer exist, and would keep kubeadm from writing anything.
	db, err := bolt.Open(filepath.Join(dataDir, "member", "snap", "db"), 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if tx.Bucket(schema.Alarm.Name()) == nil {
			return nil
		}
		return tx.DeleteBucket(schema.Alarm.Name())
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dataDir, "member", witness), []byte(ticket.Restore), 0o600)
}
