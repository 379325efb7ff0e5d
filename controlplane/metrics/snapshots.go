package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lastGood has, for each cluster with a schedule, the time of its last good snapshot.
var lastGood = struct {
	sync.Mutex
	times map[client.ObjectKey]time.Time
}{times: map[client.ObjectKey]time.Time{}}

var snapshotAge = register.NewGaugeFunc(prometheus.GaugeOpts{
	Name: "keelson_etcd_snapshot_age_seconds", Help: "The age of the last good snapshot, for the cluster with a schedule whose last is oldest.",
}, func() float64 {
	lastGood.Lock()
	defer lastGood.Unlock()
	var oldest time.Duration
	for _, taken := range lastGood.times {
		oldest = max(oldest, time.Since(taken))
	}
	return oldest.Seconds()
})

// NoteSnapshots records when a cluster's last good snapshot was taken, or when the cluster was created if it has none.
func NoteSnapshots(cluster client.ObjectKey, taken time.Time) {
	lastGood.Lock()
	defer lastGood.Unlock()
	lastGood.times[cluster] = taken
}

// ForgetSnapshots is for a cluster that has no schedule, or is gone.
func ForgetSnapshots(cluster client.ObjectKey) {
	lastGood.Lock()
	defer lastGood.Unlock()
	delete(lastGood.times, cluster)
}
