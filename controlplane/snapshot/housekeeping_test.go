package snapshot

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/observe"
)

func runnerOf(w *world) etcdjob.Runner {
	return etcdjob.Runner{Observer: &observe.Observer{Cached: w, Live: w, Clusters: workloadOf{world: w}}}
}

// keepHouse runs the first pass of a manager, and returns the names of the EtcdSnapshots after it.
func keepHouse(t *testing.T, w *world) []string { return passOf(t, w, newHousekeeper(runnerOf(w))) }

func passOf(t *testing.T, w *world, h *housekeeper) (names []string) {
	g, request := NewWithT(t), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(w.Cluster)}
	g.Expect(h.Reconcile(t.Context(), request)).Error().NotTo(HaveOccurred())
	g.Expect(scheduler{h.Runner}.Reconcile(t.Context(), request)).Error().NotTo(HaveOccurred())
	var list v1alpha1.EtcdSnapshotList
	g.Expect(w.List(t.Context(), &list)).To(Succeed())
	for _, object := range list.Items {
		names = append(names, object.Name)
	}
	return names
}

func TestRetentionSparesWhatARestoreNeedsAndWhatItCannotRead(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	for age, name := range []string{"newest", "expired", "needed", "later-format"} {
		w.Store(name, time.Now().Add(-time.Duration(age)*time.Hour))
	}
	w.Objects[strings.TrimSuffix(w.Catalogue().DatabaseObject("later-format"), ".db.zst.age")+".json"] = []byte(`{"format": 2}`)
	restore := &v1alpha1.EtcdRestore{ObjectMeta: named("restore")}
	restore.Spec.ClusterName, restore.Spec.Snapshot = "prod", "needed"
	g.Expect(w.Create(t.Context(), restore)).To(Succeed())
	w.Policy.Spec.Snapshots.Keep.Last = 1
	g.Expect(w.Update(t.Context(), w.Policy)).To(Succeed())

	g.Expect(keepHouse(t, w)).To(ConsistOf("newest", "needed"))
	g.Expect(w.Catalogue().Names(t.Context())).To(ConsistOf("newest", "needed", "later-format"))
}

func TestTheObjectsFollowTheBucket(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.Store("only-stored", time.Now())
	w.Store("failed-but-stored", time.Now())
	for name, phase := range map[string]v1alpha1.SnapshotPhase{
		"gone": v1alpha1.SnapshotReady, "running": v1alpha1.SnapshotRunning, "failed-but-stored": v1alpha1.SnapshotFailed,
	} {
		object := newSnapshot(w.Cluster, name)
		g.Expect(w.Create(t.Context(), object)).To(Succeed())
		object.Status.Phase = phase
		if phase != v1alpha1.SnapshotRunning {
			object.Status.FinishedAt.Time = time.Now()
		}
		g.Expect(w.Status().Update(t.Context(), object)).To(Succeed())
	}
	g.Expect(keepHouse(t, w)).To(ConsistOf("only-stored", "running", "failed-but-stored"))
	g.Expect(shelf{world: w}.status("failed-but-stored").Phase).To(Equal(v1alpha1.SnapshotReady))
}

func TestAScheduleAsksForNoSnapshotOfAPausedCluster(t *testing.T) {
	g, w := NewWithT(t), newWorld(t)
	w.Policy.Spec.Snapshots.Every = "1h"
	g.Expect(w.Update(t.Context(), w.Policy)).To(Succeed())
	w.Cluster.Spec.Paused = new(true)
	g.Expect(w.Update(t.Context(), w.Cluster)).To(Succeed())
	g.Expect(keepHouse(t, w)).To(BeEmpty())

	w.Cluster.Spec.Paused = nil
	g.Expect(w.Update(t.Context(), w.Cluster)).To(Succeed())
	g.Expect(keepHouse(t, w)).To(ConsistOf(HavePrefix("prod-")))
}
