package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/pkg/v3/traceutil"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson/keelson/internal/store/mailbox"
)

// localMember is what kubeadm tells this node's etcd.
type localMember struct {
	// name is also the Node's. A wrong peer URL would work for one member, and break the first join.
	name     string
	peerURLs []string
	image    string
	owner    user
}

func readLocalMember(manifest string) (localMember, error) {
	pod, err := readStaticPod(manifest)
	name, peers := pod.flag("name"), pod.flag("initial-advertise-peer-urls")
	if err != nil || name == "" || peers == "" {
		return localMember{}, errors.New("etcd.yaml is no Pod that gives etcd --name and --initial-advertise-peer-urls")
	}
	isDataDir := func(mount corev1.VolumeMount) bool {
		return mount.Name == "etcd-data" && filepath.Clean(mount.MountPath) == filepath.Clean(pod.flag("data-dir"))
	}
	if !slices.ContainsFunc(pod.first().VolumeMounts, isDataDir) || pod.flag("wal-dir") != "" {
		return localMember{}, errors.New("etcd's --data-dir or --wal-dir is not its etcd-data volume, so it would start empty")
	}
	return localMember{name: name, peerURLs: strings.Split(peers, ","), image: pod.first().Image, owner: pod.user()}, nil
}

// canOpen fails if this node's etcd is older than a database's storage version. What cannot be told is allowed.
func (m localMember) canOpen(storageVersion string) error {
	image, _, _ := strings.Cut(m.image, "@")
	own, ownErr := semver.ParseTolerant(image[strings.LastIndex(image, ":")+1:])
	needed, neededErr := semver.ParseTolerant(storageVersion)
	if ownErr == nil && neededErr == nil && own.Major == needed.Major && own.Minor < needed.Minor {
		return hopeless{fmt.Errorf("etcd %s cannot open the surviving member's data, which is of %s: restore a snapshot", own, needed)}
	}
	return nil
}

// makeDataDir turns a snapshot into a data directory, and checks every page of that. It returns the URLs of the snapshot's members.
func (m localMember) makeDataDir(database, dataDir string, ticket mailbox.Ticket, data *mailbox.Data) (urls []string, _ error) {
	// The closing hash has been checked, and is no part of the database.
	file, err := os.Stat(database)
	if err == nil {
		err = os.Truncate(database, file.Size()-sha256.Size)
	}
	tool := snapshot.NewV3(zap.NewNop())
	if err == nil {
		_, err = tool.Status(database)
	}
	var members []oldMember
	if err == nil {
		members, err = dropOldMembersAlarms(database)
	}
	if err == nil {
		data.EtcdRevision, err = shrink(database, append(members, oldMember{Name: m.name}))
	}
	if err != nil {
		return nil, err
	}
	var cluster []string
	for _, peer := range m.peerURLs {
		cluster = append(cluster, m.name+"="+peer)
	}
	// With a revision beyond any that a client has seen, and no history, every watcher has to list again.
	shrunk, err := tool.Status(database)
	err = cmp.Or(err, tool.Restore(snapshot.RestoreConfig{
		SnapshotPath: database, SkipHashCheck: true, OutputDataDir: dataDir, Name: m.name, PeerURLs: m.peerURLs,
		InitialCluster: strings.Join(cluster, ","), InitialClusterToken: ticket.Restore,
		RevisionBump: uint64(max(1, ticket.EtcdRevision-shrunk.Revision)), MarkCompacted: true,
	}))
	if err != nil {
		return nil, err
	}
	built, err := tool.Status(filepath.Join(dataDir, "member", "snap", "db"))
	if err != nil || shrunk.TotalKey == 0 || built.Revision < ticket.EtcdRevision {
		return nil, cmp.Or(err, fmt.Errorf("it has %d keys at revision %d", shrunk.TotalKey, built.Revision))
	}
	data.Keys = shrunk.TotalKey
	if err := writeFile(filepath.Join(dataDir, "member", witness), strings.NewReader(ticket.Restore)); err != nil {
		return nil, err
	}
	for _, member := range members {
		urls = append(urls, member.ClientURLs...)
	}
	return urls, m.giveToOwner(dataDir)
}

// oldMember is a member of the etcd that a snapshot was taken of. Its name is also its Node's.
type oldMember struct {
	Name       string
	ClientURLs []string
}

// dropOldMembersAlarms returns the members. Their alarms would keep the new etcd from taking any write.
func dropOldMembersAlarms(database string) (old []oldMember, _ error) {
	db, err := bolt.Open(database, 0o600, nil)
	if err != nil {
		return nil, err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if members := tx.Bucket(schema.Members.Name()); members != nil {
			// A member that cannot be read only goes unasked.
			_ = members.ForEach(func(_, value []byte) error {
				var member oldMember
				err := json.Unmarshal(value, &member)
				old = append(old, member)
				return err
			})
		}
		if tx.Bucket(schema.Alarm.Name()) == nil {
			return nil
		}
		return tx.DeleteBucket(schema.Alarm.Name())
	})
	return old, errors.Join(err, db.Close())
}

// shrink compacts and defragments a database, and returns the revision that it had. etcd's quota goes by the size of the file,
// so one that was saved under NOSPACE would otherwise raise that alarm again with its first write.
func shrink(database string, gone []oldMember) (revision int64, err error) {
	file := backend.NewDefaultBackend(zap.NewNop(), database)
	defer func() { err = errors.Join(err, file.Close()) }()
	keys := mvcc.NewStore(zap.NewNop(), file, &lease.FakeLessor{}, mvcc.StoreConfig{CompactionSleepInterval: time.Microsecond})
	revision = keys.Rev()
	// On a host that is used again, an old Node has the new one's name or its provider ID, and the Machine would be tied to it
	// for good. kubeadm join finds etcd's members by their Pods, so those go with their Nodes.
	for _, member := range gone {
		keys.DeleteRange([]byte("/registry/minions/"+member.Name), nil)
		keys.DeleteRange([]byte("/registry/pods/kube-system/etcd-"+member.Name), nil)
	}
	compacted, err := keys.Compact(traceutil.TODO(), keys.Rev())
	if err == nil {
		<-compacted
	} else if !errors.Is(err, mvcc.ErrCompacted) {
		return 0, errors.Join(err, keys.Close())
	}
	keys.Commit()
	return revision, errors.Join(keys.Close(), file.Defrag())
}

// giveToOwner lets an etcd that does not run as root open its data.
func (m localMember) giveToOwner(dataDir string) error {
	if m.owner == (user{}) {
		return nil
	}
	return filepath.WalkDir(dataDir, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Lchown(path, m.owner.id, m.owner.group))
	})
}
