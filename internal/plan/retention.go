package plan

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson/keelson/api/v1alpha1"
)

// clockSkew is how far two sound clocks may differ. S3 refuses a request whose time is further off than this.
const clockSkew = 15 * time.Minute

// DatedAhead reports whether a snapshot claims a time that had not come when the store received it, or that has still not come.
// Such a snapshot is set aside, and since the store's time does not change, it stays so when its date arrives.
func DatedAhead(taken, written, now time.Time) bool {
	return taken.After(now.Add(clockSkew)) || !written.IsZero() && taken.After(written.Add(clockSkew))
}

// AsOf disbelieves the times in an object's status that have not come. This needs no answer from the store.
func (s Snapshot) AsOf(now time.Time) Snapshot {
	if s.Phase == v1alpha1.SnapshotReady && s.Taken.After(now.Add(clockSkew)) {
		s.Phase = v1alpha1.SnapshotSetAside
	}
	if s.Finished.After(now.Add(clockSkew)) {
		s.Finished = time.Unix(0, 0)
	}
	return s
}

// LastGood returns when the newest Ready snapshot was taken, or zero.
func LastGood(snapshots []Snapshot) (last time.Time) {
	for _, s := range snapshots {
		if s.Phase == v1alpha1.SnapshotReady {
			last = latest(last, s.Taken)
		}
	}
	return last
}

// setAsideNote words the snapshots that are set aside, if there are any.
func setAsideNote(snapshots []Snapshot) string {
	aside := filter(snapshots, func(s Snapshot) bool { return s.Phase == v1alpha1.SnapshotSetAside })
	if len(aside) == 0 {
		return ""
	}
	return fmt.Sprintf("; %d set aside for being dated ahead, such as %s", len(aside), aside[0].Name)
}

// The TakenFor of a scheduled snapshot, and the one in the manifest of a snapshot that a person asked for.
const (
	ForSchedule = "schedule"
	ForRequest  = "request"
)

// IsForRestore reports whether a TakenFor is that of the snapshot from before a restore.
func IsForRestore(takenFor string) bool { return strings.HasPrefix(takenFor, restoreSnapshotPrefix) }

const (
	// spareFor is how long retention spares a snapshot that is no matter of routine.
	spareFor = 14 * 24 * time.Hour
	// orphanAge is well above the time that an upload may take, and the day for which a node's URL is signed.
	orphanAge = 48 * time.Hour
)

// Retention is what decides which of a cluster's stored snapshots are deleted.
type Retention struct {
	Keep v1alpha1.Keep
	Now  time.Time
	// Good leaves out the snapshots that are set aside, which neither expire nor take the place of another.
	Good []Snapshot
	// ClusterOf has, by name, the cluster that a snapshot was taken of. An empty cluster's must never displace its predecessor's.
	ClusterOf map[string]string
	// Orphans has, for each name that has data but no manifest, when that data was last written.
	Orphans map[string]time.Time
	// InUse has the snapshot that each unfinished or failed restore names, which may be none.
	InUse []string
}

// Expired returns the names to delete, the oldest first, since a lock on those ends first. It never returns the newest
// snapshot, the newest from before an upgrade, or one that is in use or spared.
func (r Retention) Expired() (expired []string) {
	if r.Keep == (v1alpha1.Keep{}) || len(r.Good) == 0 {
		return nil
	}
	// Each rule keeps the newest snapshot of so many groups.
	rules := []keepRule{
		{groups: max(1, r.Keep.Last), groupOf: func(s Snapshot) string { return s.Name }},
		{groups: r.Keep.Daily, groupOf: func(s Snapshot) string { return s.Taken.UTC().Format(time.DateOnly) }},
		{groups: r.Keep.Weekly, groupOf: func(s Snapshot) string { return fmt.Sprint(s.Taken.UTC().ISOWeek()) }},
		{groups: 2, groupOf: func(s Snapshot) string { return fmt.Sprint(strings.HasPrefix(s.TakenFor, UpgradeSnapshotPrefix)) }},
	}
	good := slices.SortedFunc(slices.Values(r.Good), func(a, b Snapshot) int { return b.Taken.Compare(a.Taken) })
	kept := sets.New(r.InUse...)
	byCluster := map[string][]Snapshot{}
	for _, s := range good {
		byCluster[r.ClusterOf[s.Name]] = append(byCluster[r.ClusterOf[s.Name]], s)
	}
	for _, snapshots := range byCluster {
		for _, rule := range rules {
			kept.Insert(rule.keeps(snapshots)...)
		}
	}
	for _, s := range slices.Backward(good) {
		if !kept.Has(s.Name) && !r.spares(s) {
			expired = append(expired, s.Name)
		}
	}
	return append(r.oldOrphans(good[0]), expired...)
}

type keepRule struct {
	groups  int32
	groupOf func(Snapshot) string
}

func (r keepRule) keeps(newestFirst []Snapshot) (names []string) {
	seen := sets.New[string]()
	for _, s := range newestFirst {
		if seen.Len() < int(r.groups) && !seen.Has(r.groupOf(s)) {
			seen.Insert(r.groupOf(s))
			names = append(names, s.Name)
		}
	}
	return names
}

// spares takes a manifest that gives no purpose for a scheduled snapshot's, since the first release gave none for either kind.
func (r Retention) spares(s Snapshot) bool {
	routine := s.TakenFor == "" || s.TakenFor == ForSchedule || strings.HasPrefix(s.TakenFor, UpgradeSnapshotPrefix)
	return !routine && r.Now.Sub(s.Taken) < spareFor
}

// oldOrphans leaves whatever may yet get its manifest, as a restore's upload may, and whatever is newer than every snapshot.
func (r Retention) oldOrphans(newest Snapshot) (names []string) {
	for name, written := range r.Orphans {
		if len(r.InUse) == 0 && r.Now.Sub(written) > orphanAge && written.Before(newest.Taken) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// scheduleRetry is the pause after a scheduled snapshot has failed.
const scheduleRetry = 5 * time.Minute

// NextSnapshot returns when a cluster's next scheduled snapshot is due, which may be now. Each cluster has its own place
// in the period, so that a fleet's snapshots are spread over it.
func NextSnapshot(cluster string, every time.Duration, snapshots []Snapshot, now time.Time) time.Time {
	hash := fnv.New64a()
	hash.Write([]byte(cluster))
	offset := time.Duration(hash.Sum64()%uint64(every/time.Second)) * time.Second
	began := now.Add(-offset).Truncate(every).Add(offset)
	due := now
	for _, s := range snapshots {
		switch {
		case s.Phase == v1alpha1.SnapshotReady && !s.Taken.Before(began), s.Finished.IsZero():
			return began.Add(every)
		// While the manager's clock is ahead of the store's, each snapshot is set aside, and another at once would be too.
		case s.Phase == v1alpha1.SnapshotSetAside && !s.Finished.Before(began) && !s.Taken.After(now):
			return began.Add(every)
		case s.Phase == v1alpha1.SnapshotFailed:
			due = latest(due, s.Finished.Add(min(every, scheduleRetry)))
		}
	}
	return due
}

// SnapshotMayWait reports whether a snapshot still waits for a cluster that does not answer, as after a start of the manager.
// After that it fails.
func SnapshotMayWait(asked, now time.Time) bool { return now.Sub(asked) < time.Minute }

// NeedsSnapshot reports whether a restore in some phase keeps its snapshot from retention. One that has failed will be tried again.
func NeedsSnapshot(restore v1alpha1.RestorePhase) bool {
	return !restore.Final() || restore == v1alpha1.RestoreFailed
}

// OldFailures returns the failed snapshots to delete. The last three stay, for their messages.
func OldFailures(snapshots []Snapshot) []Snapshot {
	failed := slices.DeleteFunc(slices.Clone(snapshots), func(s Snapshot) bool { return s.Phase != v1alpha1.SnapshotFailed })
	slices.SortFunc(failed, func(a, b Snapshot) int { return b.Finished.Compare(a.Finished) })
	return failed[min(3, len(failed)):]
}

// GoneFromBucket returns the names of the objects that stand for a snapshot which is stored no more.
func GoneFromBucket(objects []Snapshot, stored []string) (gone []string) {
	names := sets.New(stored...)
	for _, s := range objects {
		if (s.Phase == v1alpha1.SnapshotReady || s.Phase == v1alpha1.SnapshotSetAside) && !names.Has(s.Name) {
			gone = append(gone, s.Name)
		}
	}
	return gone
}
