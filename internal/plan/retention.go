package plan

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// clockSkew is how far two sound clocks may differ. S3 refuses a request whose time is further off than this.
const clockSkew = 15 * time.Minute

// DatedAhead reports whether a snapshot claims a time that had not come when the store received it, or that has still not come.
// Such a snapshot is set aside, and since the store's time does not change, it stays so when its date arrives.
func DatedAhead(taken, written, now time.Time) bool {
	return taken.After(now.Add(clockSkew)) || !written.IsZero() && taken.After(written.Add(clockSkew))
}

// IsForRestore reports whether a TakenFor is that of the snapshot from before a restore.
func IsForRestore(takenFor string) bool { return strings.HasPrefix(takenFor, "restore ") }

// ExpiredSnapshots returns the names of the good snapshots that retention deletes. It never returns the newest, the
// newest from before an upgrade, or one that is in use.
func ExpiredSnapshots(good []Snapshot, keep v1alpha1.Keep, inUse []string) (expired []string) {
	if keep == (v1alpha1.Keep{}) {
		return nil
	}
	// Each rule keeps the newest snapshot of so many groups.
	rules := []struct {
		groups  int32
		groupOf func(Snapshot) string
		seen    []string
	}{
		{groups: max(1, keep.Last), groupOf: func(s Snapshot) string { return s.Name }},
		{groups: keep.Daily, groupOf: func(s Snapshot) string { return s.Taken.UTC().Format(time.DateOnly) }},
		{groups: keep.Weekly, groupOf: func(s Snapshot) string { return fmt.Sprint(s.Taken.UTC().ISOWeek()) }},
		{groups: 2, groupOf: func(s Snapshot) string { return fmt.Sprint(strings.HasPrefix(s.TakenFor, UpgradeSnapshotPrefix)) }},
	}
	for _, s := range slices.SortedFunc(slices.Values(good), func(a, b Snapshot) int { return b.Taken.Compare(a.Taken) }) {
		kept := slices.Contains(inUse, s.Name)
		for i := range rules {
			if rule, group := &rules[i], rules[i].groupOf(s); len(rule.seen) < int(rule.groups) && !slices.Contains(rule.seen, group) {
				rule.seen, kept = append(rule.seen, group), true
			}
		}
		if !kept {
			expired = append(expired, s.Name)
		}
	}
	return expired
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

// CompareWithBucket returns the names of the Ready objects whose snapshot is gone, and of the stored snapshots that have no
// object or only a failed one. The objects must have been read before the bucket, or a new snapshot would seem to be gone.
func CompareWithBucket(objects []Snapshot, stored []string) (gone, unlisted []string) {
	unlisted = slices.Clone(stored)
	for _, s := range objects {
		switch i := slices.Index(unlisted, s.Name); {
		case i < 0 && s.Phase == v1alpha1.SnapshotReady:
			gone = append(gone, s.Name)
		case i >= 0 && s.Phase != v1alpha1.SnapshotFailed:
			unlisted = slices.Delete(unlisted, i, i+1)
		}
	}
	return gone, unlisted
}
