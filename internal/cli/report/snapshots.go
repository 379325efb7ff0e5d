package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Snapshots is a cluster's snapshots, the newest first.
type Snapshots struct {
	Namespace string     `json:"namespace"`
	Cluster   string     `json:"cluster"`
	Snapshots []Snapshot `json:"snapshots"`
	// Problem says why the cluster is not covered as it should be.
	Problem string `json:"problem,omitempty"`
}

// Snapshot is one entry of Snapshots.
type Snapshot struct {
	Name     string                 `json:"name"`
	Phase    v1alpha1.SnapshotPhase `json:"phase"`
	Message  string                 `json:"message,omitempty"`
	Taken    time.Time              `json:"taken"`
	TakenFor string                 `json:"takenFor,omitempty"`
	Version  string                 `json:"version,omitempty"`
	Revision string                 `json:"revision,omitempty"`
	// Size is in bytes, as stored.
	Size int64 `json:"size,omitempty"`
}

func (s Snapshots) write(p *page) {
	var rows []row
	for _, snapshot := range s.Snapshots {
		rows = append(rows, row{[]string{
			snapshot.Name, snapshot.Taken.UTC().Format(time.RFC3339), cmp.Or(snapshot.Version, "-"), fmt.Sprintf("%.1f MiB", float64(snapshot.Size)/(1<<20)), string(snapshot.Phase),
		}, map[v1alpha1.SnapshotPhase]tone{v1alpha1.SnapshotReady: green, v1alpha1.SnapshotFailed: red}[snapshot.Phase]})
	}
	if len(rows) == 0 {
		p.hang("", plain, "Cluster "+s.Namespace+"/"+s.Cluster+" has no snapshot.")
	} else {
		p.table([]string{"NAME", "TAKEN", "VERSION", "SIZE", "PHASE"}, rows)
	}
	for _, snapshot := range s.Snapshots {
		if snapshot.Message != "" {
			p.gap()
			p.field(string(snapshot.Phase), plain, snapshot.Name+": "+snapshot.Message)
		}
	}
	if s.Problem != "" {
		p.gap()
		p.field("Problem", red, s.Problem)
	}
}

// Loss is what a restore would cost.
type Loss struct {
	Cluster, Snapshot      string
	Taken                  time.Time
	Age                    time.Duration
	Version                string
	Revision, SpecRevision string
	Machines               []string
	Force                  bool
}

func (l Loss) write(p *page) {
	p.field("Cluster", bold, l.Cluster)
	p.field("Snapshot", plain, fmt.Sprintf("%s, of %s at revision %s", l.Snapshot, l.Version, l.Revision))
	p.field("Loses", red, fmt.Sprintf("every write since %s, which is %s ago", l.Taken.UTC().Format(time.RFC3339), duration.HumanDuration(l.Age)))
	if len(l.Machines) > 0 {
		p.field("Destroys", red, "Machine "+strings.Join(l.Machines, ", ")+", with the newest data that etcd has")
	}
	if l.SpecRevision != l.Revision {
		p.field("Holds", yellow, "the spec's revision "+l.SpecRevision+", until kubectl keelson resume")
	}
	if l.Force {
		p.field("Note", plain, "If the cluster still has a quorum, it is saved in a snapshot first.")
	}
}
