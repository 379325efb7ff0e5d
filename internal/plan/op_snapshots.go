package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// snapshots asks for the snapshot that an upgrade waits for. It has no step, since a controller of its own takes the snapshot.
type snapshots struct{ base }

const (
	// snapshotFresh is how long a snapshot counts as taken just before what it was taken for.
	snapshotFresh = 10 * time.Minute
	// snapshotRetry is the pause after one that failed.
	snapshotRetry = time.Minute
)

// Snapshot is one of the cluster's EtcdSnapshots.
type Snapshot struct {
	Name string
	// TakenFor is empty unless Keelson asked for it.
	TakenFor        string
	Phase           v1alpha1.SnapshotPhase
	Taken, Finished time.Time
	Message         string
}

// UpgradeSnapshotPrefix begins the TakenFor of a snapshot from before an upgrade.
const UpgradeSnapshotPrefix = "upgrade to revision "

// SnapshotSource picks the member to take a snapshot from: a follower, so that no write waits for the stream.
func (o *Observation) SnapshotSource() (Member, bool) {
	sound := filter(o.Etcd.Members, func(member Member) bool {
		m, owned := o.machineOf(member)
		corrupt := slices.Contains(o.Etcd.Alarms, Alarm{Member: member.ID, Kind: corruptAlarm})
		return member.Alive && !member.Learner && !corrupt && owned && !m.Deleting
	})
	if !o.Etcd.Known || len(sound) == 0 {
		return Member{}, false
	}
	return slices.MinFunc(sound, o.Etcd.leaderLast), true
}

// SnapshotRevision returns the revision that a snapshot taken now is to be restored at. That is one that is known to
// come up, and of those the newest version, since an older API server may not read what a newer one has written.
func (o *Observation) SnapshotRevision() string {
	joined := filter(o.Machines, func(m Machine) bool {
		// In an outage, the date of its certificates is the sign that a Machine's API server has served.
		cameUp := !o.joining(m) || (!o.Etcd.Known && !m.CertificatesExpire.IsZero())
		return cameUp && m.Node != "" && slices.Contains(o.History, m.Revision)
	})
	if len(joined) == 0 {
		return o.Admitted.Name
	}
	return slices.MinFunc(joined, func(a, b Machine) int {
		return cmp.Or(b.Version.Compare(a.Version), first(!o.faulty(a), !o.faulty(b)), olderFirst(b, a))
	}).Revision
}

// awaitSnapshot says what is missing of a fresh snapshot for a purpose, and whether to ask for another. It is empty if there is one.
func (o *Observation) awaitSnapshot(purpose string) (missing string, ask bool) {
	own := filter(o.Snapshots, func(s Snapshot) bool { return s.TakenFor == purpose })
	if slices.ContainsFunc(own, func(s Snapshot) bool {
		return s.Phase == v1alpha1.SnapshotReady && o.Now.Sub(s.Finished) < snapshotFresh
	}) {
		return "", false
	}
	justAsked := func(s Snapshot) bool { return s.Finished.IsZero() || o.Now.Sub(s.Finished) < snapshotRetry }
	return "a snapshot of etcd" + lastFailure(own), !slices.ContainsFunc(own, justAsked)
}

// lastFailure words the newest finished snapshot, if that one failed.
func lastFailure(snapshots []Snapshot) string {
	if len(snapshots) == 0 {
		return ""
	}
	last := slices.MaxFunc(snapshots, func(a, b Snapshot) int { return a.Finished.Compare(b.Finished) })
	if last.Phase != v1alpha1.SnapshotFailed {
		return ""
	}
	return fmt.Sprintf("; the last try failed: %s", last.Message)
}

// snapshotGate is open while the budget is not, since a snapshot would only go stale in the queue.
func (o *Observation) snapshotGate() *ShutGate {
	upgrades := !o.Spec.Version.Equals(o.Admitted.Version) || o.Spec.EtcdTag != o.Admitted.EtcdTag
	if !upgrades || o.ExternalEtcd || !o.Initialized() || len(o.Machines) == 0 {
		return nil
	}
	shut := &ShutGate{Reason: v1alpha1.AwaitingSnapshotReason, Message: o.EtcdPolicyUnreadable, Until: o.Now.Add(snapshotRetry)}
	if shut.Message != "" {
		return shut
	}
	if wanted := o.EtcdPolicy.Snapshots; wanted == nil || !wanted.BeforeUpgrade || o.budgetGate() != nil {
		return nil
	}
	missing, _ := o.awaitSnapshot(UpgradeSnapshotPrefix + o.Spec.Name)
	if missing == "" {
		return nil
	}
	shut.Message = "EtcdPolicy " + o.EtcdPolicy.SnapshotsBy + " waits for " + missing
	return shut
}

// keep asks only once nothing else is in the upgrade's way.
func (o snapshots) keep(p *pass) {
	if len(p.admissionGates) != 1 || p.admissionGates[0].Reason != v1alpha1.AwaitingSnapshotReason || o.EtcdPolicyUnreadable != "" {
		return
	}
	if _, ask := o.awaitSnapshot(UpgradeSnapshotPrefix + o.Spec.Name); ask && o.Etcd.Known {
		p.SnapshotFor = UpgradeSnapshotPrefix + o.Spec.Name
	}
}

func (o snapshots) nextTime(*pass) time.Time { return o.SnapshotHealth().Until }

// SnapshotHealth is how well a cluster is covered by snapshots. The zero value is a cluster that wants none.
type SnapshotHealth struct {
	// Reason is a reason of the EtcdSnapshotCurrent condition.
	Reason, Message string
	// Until is when the last good one becomes too old.
	Until time.Time
}

// SnapshotHealth allows a schedule one miss.
func (o *Observation) SnapshotHealth() SnapshotHealth {
	last, notes := LastGood(o.Snapshots), lastFailure(o.Snapshots)+setAsideNote(o.Snapshots)
	switch p := o.EtcdPolicy; {
	case p.Snapshots == nil:
		return SnapshotHealth{}
	case o.ExternalEtcd:
		return SnapshotHealth{Reason: v1alpha1.SnapshotExternalEtcdReason, Message: "etcd is external, so its snapshots are left to its owner"}
	case p.Problem != "":
		return SnapshotHealth{Reason: v1alpha1.SnapshotPolicyInvalidReason, Message: p.Problem}
	case last.IsZero():
		return SnapshotHealth{Reason: v1alpha1.NoSnapshotReason, Message: "There is no good snapshot" + notes}
	}
	health := SnapshotHealth{Reason: v1alpha1.SnapshotTakenReason, Message: "The last good snapshot is from " + utc(last) + notes}
	if every := o.EtcdPolicy.Every; every > 0 {
		if health.Until = last.Add(2 * every); !o.Now.Before(health.Until) {
			health.Reason = v1alpha1.SnapshotOverdueReason
		}
	}
	return health
}
