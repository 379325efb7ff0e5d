package snapshot

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/store"
)

const stories = 30

// namesakes are the clusters that have had one namespace and name, each on its own management cluster, and all with one bucket.
type namesakes struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	// first serves the bucket, even once its cluster has ended.
	first   *watched
	running []*namesake
	// snapshots is the truth about every snapshot that the bucket should have.
	snapshots map[string]takenSnapshot
	events    []string
}

type namesake struct {
	*watched
	name    string
	deleted bool
}

type takenSnapshot struct {
	store.Manifest
	by *namesake
}

func TestNamesakesKeepOutOfEachOthersSnapshotsInRandomStories(t *testing.T) {
	for seed := range uint64(stories) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n := &namesakes{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: ago(30 * day), snapshots: map[string]takenSnapshot{}}
			n.first = newWatched(t)
			n.first.Policy.Spec.Snapshots.Keep.Last = 1
			n.first.must(n.first.Update(t.Context(), n.first.Policy))
			n.takeSnapshot(n.run(n.first, "begins"))
			for range 14 {
				n.now = n.now.Add(time.Hour)
				n.nextEvent()
			}
		})
	}
}

func (n *namesakes) nextEvent() {
	if len(n.running) == 0 || n.random.IntN(4) == 0 {
		pick(n.random, []func(){n.restoreElsewhere, n.restoreElsewhere, n.startEmpty})()
		return
	}
	cluster := pick(n.random, n.running)
	cluster.EtcdRevision += n.random.Int64N(100_000)
	events := []func(*namesake){n.takeSnapshot, n.takeSnapshot, n.takeSnapshot, n.losePin, n.restore, n.losePinAndRestore, n.deleteCluster, n.loseCluster}
	pick(n.random, events)(cluster)
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (n *namesakes) tell(cluster *namesake, what string) {
	n.events = append(n.events, cluster.name+" "+what)
}

func (n *namesakes) forbid(broken bool, what string) {
	if broken {
		n.t.Fatalf("%s, after\n  %s", what, strings.Join(n.events, "\n  "))
	}
}

func (n *namesakes) run(w *watched, how string) *namesake {
	cluster := &namesake{watched: w, name: fmt.Sprint("cluster ", len(n.events))}
	n.tell(cluster, how)
	n.running = append(n.running, cluster)
	cluster.initialize()
	cluster.survey()
	return cluster
}

func (n *namesakes) startEmpty() {
	w := n.first.elsewhere()
	predecessor := w.survey().Predecessor.ID
	for _, snapshot := range n.snapshots {
		n.forbid(predecessor == "" && !snapshot.by.deleted, "a Cluster would take the place of "+snapshot.by.name+" unasked")
	}
	w.startEmpty(predecessor)
	for _, purpose := range []string{"ca", "etcd", "proxy", "sa"} {
		w.NewKey(purpose)
	}
	w.ClusterID = types.UID(fmt.Sprint("empty ", len(n.events)))
	n.run(w, "starts empty")
}

func (n *namesakes) restoreElsewhere() {
	w, name := n.first.elsewhere(), pick(n.random, slices.Sorted(maps.Keys(n.snapshots)))
	n.bringBack(w, name)
	n.run(w, "begins from "+name)
}

func (n *namesakes) bringBack(w *watched, name string) {
	w.must(store.BringBack(n.t.Context(), w, w.Cluster, name))
	snapshot := n.snapshots[name]
	w.ClusterID, w.EtcdRevision = types.UID(snapshot.ClusterID), plan.RestoredEtcdRevision(snapshot.EtcdRevision, snapshot.TakenAt, n.now)
}

func (n *namesakes) restore(cluster *namesake) {
	if name := cluster.survey().Newest; name != "" {
		n.tell(cluster, "is restored from "+name)
		n.bringBack(cluster.watched, name)
		cluster.survey()
	}
}

func (n *namesakes) losePin(cluster *namesake) {
	n.tell(cluster, "loses its pin")
	cluster.deleteSecrets(pinSecret)
	cluster.survey()
}

func (n *namesakes) losePinAndRestore(cluster *namesake) {
	id := cluster.ClusterID
	n.tell(cluster, "falls silent")
	cluster.ClusterID = ""
	n.losePin(cluster)
	n.restore(cluster)
	cluster.ClusterID = id
}

func (n *namesakes) deleteCluster(cluster *namesake) {
	cluster.beginDeletion()
	cluster.survey()
	cluster.deleted = true
	n.end(cluster, "is deleted")
}

func (n *namesakes) loseCluster(cluster *namesake) { n.end(cluster, "is lost") }

func (n *namesakes) end(cluster *namesake, how string) {
	n.tell(cluster, how)
	n.running = slices.DeleteFunc(n.running, func(other *namesake) bool { return other == cluster })
}

// takeSnapshot also applies the retention, which keeps one.
func (n *namesakes) takeSnapshot(cluster *namesake) {
	name := fmt.Sprint("snapshot-", len(n.events))
	n.tell(cluster, "takes "+name)
	cluster.survey()
	n.snapshots[name] = takenSnapshot{cluster.Store(name, n.now), cluster}
	keepHouse(n.t, cluster.world)
	stored := strings.Join(slices.Collect(maps.Keys(n.first.Objects)), " ")
	for other, snapshot := range n.snapshots {
		if !strings.Contains(stored, "/"+other+".json") {
			n.forbid(snapshot.by != cluster || other == name, other+" has been deleted")
			delete(n.snapshots, other)
		}
	}
}
