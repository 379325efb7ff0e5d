package plan

import (
	"errors"
	"fmt"
	"time"

	"github.com/blang/semver/v4"
)

// RestoreTarget is what is known so far of the cluster that an EtcdRestore names.
type RestoreTarget struct {
	// Waited is the age of the request.
	Waited   time.Duration
	Deleting bool
	// KubeconfigRefused says why Keelson will not use the cluster's kubeconfig.
	KubeconfigRefused error
	// SelfHosted is true if Keelson runs on the cluster, and HostingUnknown says why that cannot be told.
	SelfHosted     bool
	HostingUnknown error
}

// Refusal says why no snapshot may be restored to the cluster, or is nil.
func (t RestoreTarget) Refusal() error {
	switch {
	case t.Waited > requestFresh:
		return fmt.Errorf("it was made over %s ago, and has expired: create another if it is still wanted", requestFresh)
	case t.Deleting:
		return errors.New("the cluster is being deleted")
	case t.KubeconfigRefused != nil:
		// A cluster that Keelson will not connect to may be well, and its silence must not pass for the loss of its quorum.
		return fmt.Errorf("the cluster cannot be asked whether it still runs: %w. Correct or delete that Secret first", t.KubeconfigRefused)
	case t.SelfHosted:
		return errors.New("the cluster is self-hosted, so Keelson would be destroyed half way: move it to another management cluster first")
	case t.HostingUnknown != nil:
		return fmt.Errorf("cannot tell whether Keelson itself runs on this cluster: %w", t.HostingUnknown)
	}
	return nil
}

// RestoredEtcdRevision returns the revision at which a restored etcd begins. The clock is ahead of every revision that was
// issued since the snapshot, after an earlier restore too, as long as etcd takes under a million writes a second.
// A snapshot that was ahead of the clock keeps its lead. Any more would put the next restore behind this one, and a watcher
// that is ahead of its etcd is never told to list again.
func RestoredEtcdRevision(ofSnapshot int64, taken, now time.Time) int64 {
	return now.UnixMicro() + max(0, ofSnapshot-taken.UnixMicro())
}

// SnapshotFits reports whether API servers of one version can serve a snapshot of another, as they would after an upgrade.
func SnapshotFits(snapshot, running string) bool {
	was, wasErr := semver.ParseTolerant(snapshot)
	is, isErr := semver.ParseTolerant(running)
	return wasErr == nil && isErr == nil && was.Major == is.Major && (was.Minor == is.Minor || was.Minor+1 == is.Minor)
}
