package snapshot

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/store"
)

const day, year = 24 * time.Hour, 365 * 24 * time.Hour

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

// shelf writes straight into the Cluster's directory in the bucket.
type shelf struct {
	*world
	dir string
}

func newShelf(t *testing.T, every v1alpha1.Duration, keepLast int32) shelf {
	w := newWorld(t)
	w.Policy.Spec.Snapshots.Every, w.Policy.Spec.Snapshots.Keep.Last = every, keepLast
	w.must(w.Update(t.Context(), w.Policy))
	w.must(w.Catalogue().Pin(t.Context(), w))
	return shelf{w, path.Dir(w.Catalogue().DatabaseObject("any")) + "/"}
}

func (s shelf) put(object string, written time.Time, content []byte) {
	s.Objects[s.dir+object], s.Written[s.dir+object] = content, written
}

// add stores a manifest and a database. It leaves out the details, as a lifecycle rule might.
func (s shelf) add(name, takenFor string, taken, written time.Time) {
	manifest, err := json.Marshal(store.Manifest{Format: 1, Name: name, TakenAt: taken, TakenFor: takenFor})
	s.must(err)
	s.put(name+".json", written, manifest)
	s.put(name+".db.zst.age", written, []byte("data"))
}

func (s shelf) addAged(name string, age time.Duration) { s.add(name, "", ago(age), ago(age)) }

func (s shelf) has(object string) bool { return s.Objects[s.dir+object] != nil }

func (s shelf) status(name string) v1alpha1.EtcdSnapshotStatus {
	object := &v1alpha1.EtcdSnapshot{}
	s.must(s.Get(s.t.Context(), client.ObjectKey{Namespace: "ns", Name: name}, object))
	return object.Status
}

func TestASnapshotThatIsDatedAheadIsSetAside(t *testing.T) {
	for name, c := range map[string]struct{ taken, written time.Time }{
		"by the manager's clock": {ago(-year), ago(0)},
		"by both clocks":         {ago(-year), ago(-year)},
		"and its date has come":  {ago(0), ago(year)},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), newShelf(t, "1h", 1)
			s.addAged("real", 3*time.Hour)
			s.add("ahead", "", c.taken, c.written)
			object := newSnapshot(s.Cluster, "ahead")
			object.UID = "a copy"
			g.Expect(s.Create(t.Context(), object)).To(Succeed())
			taken := metav1.NewTime(c.taken)
			object.Status = v1alpha1.EtcdSnapshotStatus{Phase: v1alpha1.SnapshotReady, TakenAt: taken, FinishedAt: taken}
			g.Expect(s.Status().Update(t.Context(), object)).To(Succeed())

			keepHouse(t, s.world)
			g.Expect(keepHouse(t, s.world)).To(ContainElements("real", "ahead", HavePrefix("prod-")))
			g.Expect(s.status("ahead")).To(And(HaveField("Phase", BeEquivalentTo("SetAside")), HaveField("Message", ContainSubstring("clock"))))
			g.Expect(s.has("ahead.db.zst.age")).To(BeTrue())
			g.Expect(s.Catalogue().Newest(t.Context())).To(Equal("real"))
		})
	}
}

func TestABucketThatRefusesToDeleteIsStillListed(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "", 1)
	s.addAged("new", time.Hour)
	s.addAged("locked", 2*time.Hour)
	s.addAged("old", 3*time.Hour)
	s.Refuses = func(r *http.Request) bool { return r.Method == http.MethodDelete }
	g.Expect(keepHouse(t, s.world)).To(ConsistOf("new", "locked", "old"))
	g.Expect(s.status("old").Phase).To(Equal(v1alpha1.SnapshotReady))

	s.Refuses = func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "locked")
	}
	g.Expect(keepHouse(t, s.world)).To(ConsistOf("new", "locked"))
	g.Expect(s.has("locked.db.zst.age")).To(BeTrue())
}

func TestOnlyOldOrphansGo(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "", 1)
	staying := []string{"restores/a.db.zst.age", "restores/a.json", "notes.txt", "damaged.json", "damaged.db.zst.age"}
	for _, object := range append(staying, "orphan.db.zst.age", "orphan.details.zst.age", "retried.details.zst.age") {
		s.put(object, ago(9*day), []byte("data"))
	}
	s.put("retried.db.zst.age", ago(time.Hour), []byte("data"))
	keepHouse(t, s.world)
	g.Expect(s.has("orphan.db.zst.age")).To(BeTrue(), "with no snapshot, it may be all that there is")

	s.addAged("expired", 3*day)
	s.addAged("new", 0)
	s.Refuses = func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, ".age")
	}
	keepHouse(t, s.world)
	g.Expect(s.has("expired.json")).To(BeFalse())

	s.Refuses = nil
	restore := &v1alpha1.EtcdRestore{ObjectMeta: named("restore"), Spec: v1alpha1.EtcdRestoreSpec{ClusterName: "prod"}}
	g.Expect(s.Create(t.Context(), restore)).To(Succeed())
	keepHouse(t, s.world)
	g.Expect(s.has("orphan.db.zst.age")).To(BeTrue(), "a restore's node may have uploaded it")

	g.Expect(s.Delete(t.Context(), restore)).To(Succeed())
	g.Expect(keepHouse(t, s.world)).To(ConsistOf("new"))
	staying = append(staying, "retried.db.zst.age", "retried.details.zst.age", "new.json", "new.db.zst.age")
	g.Expect(staying).To(HaveEach(Satisfy(s.has)))
	g.Expect(s.Objects).To(HaveLen(len(staying)))
}

func TestRetentionSparesForATimeWhatWasAskedFor(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "", 1)
	s.addAged("new", 0)
	for _, takenFor := range []string{"schedule", "request", "restore outage"} {
		for _, days := range []time.Duration{13, 15} {
			s.add(fmt.Sprintf("%.7s-%d", takenFor, days), takenFor, ago(days*day), ago(days*day))
		}
	}
	g.Expect(keepHouse(t, s.world)).To(ConsistOf("new", "request-13", "restore-13"))
}

func TestALargeCatalogueIsReadOnceAndNewestFirst(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "", 1000)
	const count, early = 300, 100
	for i := range count {
		// The names sort the other way.
		s.addAged(fmt.Sprintf("s%03d", count-i), time.Duration(i)*time.Hour)
	}
	served := map[string]int{}
	s.Refuses = func(r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, ".json") {
			return false
		}
		if len(served) == early {
			return true
		}
		served[path.Base(r.URL.Path)]++
		return false
	}
	h := newHousekeeper(runnerOf(s.world))
	g.Expect(passOf(t, s.world, h)).To(And(HaveLen(early), ContainElement("s300"), Not(ContainElement("s100"))))

	served["the store has recovered"] = 1
	g.Expect(passOf(t, s.world, h)).To(HaveLen(count))
	g.Expect(passOf(t, s.world, h)).To(HaveLen(count))
	g.Expect(served).To(And(HaveLen(count+1), HaveEach(1)))
	g.Expect(s.status("s001").Phase).To(Equal(v1alpha1.SnapshotReady), "an import needs no job to read its manifest again")

	s.add("s300", "", ago(-year), ago(0))
	passOf(t, s.world, h)
	g.Expect(s.status("s300").Phase).To(BeEquivalentTo("SetAside"), "a manifest that was replaced is read anew")
}

func TestTheNewestSnapshotIsFoundAmongTheLastWritten(t *testing.T) {
	g, s := NewWithT(t), newShelf(t, "", 0)
	catalogue := s.Catalogue()
	g.Expect(catalogue.Newest(t.Context())).Error().To(MatchError(store.ErrNoSnapshot))
	for i := range 200 {
		s.addAged(fmt.Sprint("s", i), time.Duration(i+1)*time.Hour)
	}
	for i := range 10 {
		s.add(fmt.Sprint("copied-", i), "", ago(year), ago(0))
	}
	s.put("damaged.json", ago(0), []byte("{"))
	requests := 0
	s.Refuses = func(*http.Request) bool {
		requests++
		return false
	}
	g.Expect(catalogue.Newest(t.Context())).To(Equal("s0"))
	g.Expect(requests).To(BeNumerically("<", 30))

	s.Refuses = func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/s0.json") }
	g.Expect(catalogue.Newest(t.Context())).Error().To(MatchError(ContainSubstring("snapshot s0")))
}
