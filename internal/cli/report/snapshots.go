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
		size := fmt.Sprintf("%.1f MiB", float64(snapshot.Size)/(1<<20))
		t := map[v1alpha1.SnapshotPhase]tone{
			v1alpha1.SnapshotReady: green, v1alpha1.SnapshotFailed: red, v1alpha1.SnapshotSetAside: yellow,
		}[snapshot.Phase]
		rows = append(rows, row{[]string{snapshot.Name, utc(snapshot.Taken), cmp.Or(snapshot.Version, "-"), size, string(snapshot.Phase)}, t})
	}
	if len(rows) == 0 {
		p.hang("", plain, "Cluster "+s.Namespace+"/"+s.Cluster+" has no snapshot.")
	}
	p.table([]string{"NAME", "TAKEN", "VERSION", "SIZE", "PHASE"}, rows)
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
	Snapshot     *v1alpha1.EtcdSnapshot
	SpecRevision string
	Machines     []string
	Force        bool
}

func (l Loss) write(p *page) {
	status := l.Snapshot.Status
	age := duration.HumanDuration(time.Since(status.TakenAt.Time))
	p.field("Cluster", bold, l.Snapshot.Namespace+"/"+l.Snapshot.Spec.ClusterName)
	p.field("Snapshot", plain, fmt.Sprintf("%s, of %s at revision %s", l.Snapshot.Name, status.KubernetesVersion, status.Revision))
	p.field("Loses", red, fmt.Sprintf("every write since %s, which is %s ago", utc(status.TakenAt.Time), age))
	if len(l.Machines) > 0 {
		p.field("Destroys", red, "Machine "+strings.Join(l.Machines, ", ")+", with the newest data that etcd has")
	}
	if l.SpecRevision != status.Revision {
		p.field("Holds", yellow, "the spec's revision "+l.SpecRevision+", until kubectl keelson resume")
	}
	if l.Force {
		p.field("Note", plain, "If the cluster still has a quorum, it is saved in a snapshot first.")
	}
}
