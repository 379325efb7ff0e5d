package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

func ready(name string, taken time.Time) plan.Snapshot {
	return plan.Snapshot{Name: name, Phase: v1alpha1.SnapshotReady, Taken: taken, Finished: taken}
}

func TestRetention(t *testing.T) {
	// Two a day for three weeks, each named by its age in hours. Noon is on a Wednesday.
	var good []plan.Snapshot
	for hours := 21 * 24; hours >= 0; hours -= 12 {
		good = append(good, ready(fmt.Sprint(hours), noon.Add(-time.Duration(hours)*time.Hour)))
	}
	good[0].TakenFor, good[1].TakenFor = plan.UpgradeSnapshotPrefix+"A", plan.UpgradeSnapshotPrefix+"B"
	kept := func(keep v1alpha1.Keep, inUse ...string) (names []string) {
		expired := plan.Retention{Good: good, Keep: keep, InUse: inUse, Now: noon}.Expired()
		for _, s := range good {
			if !slices.Contains(expired, s.Name) {
				names = append(names, s.Name)
			}
		}
		return names
	}
	g := NewWithT(t)
	g.Expect(kept(v1alpha1.Keep{})).To(HaveLen(len(good)))
	g.Expect(kept(v1alpha1.Keep{Last: 2}, "240")).To(ConsistOf("0", "12", "240", "492"))
	g.Expect(kept(v1alpha1.Keep{Daily: 3})).To(ConsistOf("0", "24", "48", "492"))
	g.Expect(kept(v1alpha1.Keep{Weekly: 2})).To(ConsistOf("0", "72", "492"))
}

func TestAScheduleIsSpreadOverTheFleet(t *testing.T) {
	g, perQuarter := NewWithT(t), map[int]int{}
	for i := range 400 {
		cluster := fmt.Sprint("ns/prod-", i)
		g.Expect(plan.NextSnapshot(cluster, time.Hour, nil, noon)).To(Equal(noon))
		taken := []plan.Snapshot{ready("first", noon)}
		due := plan.NextSnapshot(cluster, time.Hour, taken, noon)
		g.Expect(due).To(And(BeTemporally(">", noon), BeTemporally("<=", noon.Add(time.Hour))))
		g.Expect(plan.NextSnapshot(cluster, time.Hour, taken, due)).To(Equal(due))
		g.Expect(plan.NextSnapshot(cluster, time.Hour, append(taken, ready("second", due)), due)).To(Equal(due.Add(time.Hour)))
		g.Expect(plan.NextSnapshot(cluster, time.Hour, append(taken, plan.Snapshot{Phase: v1alpha1.SnapshotFailed, Finished: due}), due)).To(Equal(due.Add(5 * time.Minute)))
		perQuarter[due.Minute()/15]++
	}
	g.Expect(perQuarter).To(And(HaveLen(4), HaveEach(BeNumerically("~", 100, 30))))
}

func TestAScheduleMayMissOneSnapshot(t *testing.T) {
	reason := func(externalEtcd bool, snapshots ...plan.Snapshot) string {
		o := plan.Observation{Now: noon, ExternalEtcd: externalEtcd, Snapshots: snapshots, EtcdPolicy: policy.Etcd{Snapshots: &v1alpha1.Snapshots{}, Every: time.Hour}}
		return o.SnapshotHealth().Reason
	}
	g := NewWithT(t)
	g.Expect(reason(false)).To(Equal(v1alpha1.NoSnapshotReason))
	g.Expect(reason(false, ready("s", noon.Add(-119*time.Minute)))).To(Equal(v1alpha1.SnapshotTakenReason))
	g.Expect(reason(false, ready("s", noon.Add(-2*time.Hour)))).To(Equal(v1alpha1.SnapshotOverdueReason))
	g.Expect(reason(true)).To(Equal(v1alpha1.SnapshotExternalEtcdReason))
}

func TestTheLastThreeFailuresStay(t *testing.T) {
	snapshots := []plan.Snapshot{ready("good", noon.Add(-time.Hour))}
	for _, age := range []time.Duration{2, 5, 1, 4, 3} {
		snapshots = append(snapshots, plan.Snapshot{Name: age.String(), Phase: v1alpha1.SnapshotFailed, Finished: noon.Add(-age)})
	}
	NewWithT(t).Expect(plan.OldFailures(snapshots)).To(ConsistOf(HaveField("Name", "4ns"), HaveField("Name", "5ns")))
}

func TestASnapshotWaitsAMinuteForItsCluster(t *testing.T) {
	g := NewWithT(t)
	g.Expect(plan.SnapshotMayWait(noon, noon.Add(59*time.Second))).To(BeTrue())
	g.Expect(plan.SnapshotMayWait(noon, noon.Add(time.Minute))).To(BeFalse())
}

func TestAFailedRestoreStillNeedsItsSnapshot(t *testing.T) {
	g := NewWithT(t)
	g.Expect(plan.NeedsSnapshot(v1alpha1.RestoreChecking)).To(BeTrue())
	g.Expect(plan.NeedsSnapshot(v1alpha1.RestoreFailed)).To(BeTrue())
	g.Expect(plan.NeedsSnapshot(v1alpha1.RestoreRefused)).To(BeFalse())
}

func TestATimeThatHasNotComeStopsNoScheduleAndMakesNothingCurrent(t *testing.T) {
	g, nextYear := NewWithT(t), noon.AddDate(1, 0, 0)
	snapshots := []plan.Snapshot{
		ready("real", noon.Add(-3*time.Hour)), ready("ahead", nextYear).AsOf(noon),
		plan.Snapshot{Phase: v1alpha1.SnapshotFailed, Finished: nextYear}.AsOf(noon),
	}
	g.Expect(plan.NextSnapshot("ns/prod", time.Hour, snapshots, noon)).To(Equal(noon))
	g.Expect(plan.LastGood(snapshots)).To(Equal(noon.Add(-3 * time.Hour)))
	o := plan.Observation{Now: noon, Snapshots: snapshots, EtcdPolicy: policy.Etcd{Snapshots: &v1alpha1.Snapshots{}, Every: time.Hour}}
	g.Expect(o.SnapshotHealth().Reason).To(Equal(v1alpha1.SnapshotOverdueReason))
	g.Expect(o.SnapshotHealth().Message).To(HaveSuffix("1 set aside for being dated ahead, such as ahead"))
}

func TestAClockThatIsStillAheadTakesOneSnapshotAPeriod(t *testing.T) {
	justTaken := []plan.Snapshot{{Phase: v1alpha1.SnapshotSetAside, Taken: noon, Finished: noon}}
	NewWithT(t).Expect(plan.NextSnapshot("ns/prod", time.Hour, justTaken, noon)).To(BeTemporally(">", noon))
}
