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
	Namespace string
	Request   v1alpha1.EtcdRestoreSpec
	// Snapshot is nil if the one that is asked for is not listed.
	Snapshot     *v1alpha1.EtcdSnapshot
	SpecRevision string
	Machines     []string
}

func (l Loss) write(p *page) {
	p.field("Cluster", bold, l.Namespace+"/"+l.Request.ClusterName)
	loses := "nothing is restored"
	if l.Snapshot != nil {
		status := l.Snapshot.Status
		p.field("Snapshot", plain, fmt.Sprintf("%s, of %s at revision %s", l.Snapshot.Name, status.KubernetesVersion, status.Revision))
		age := duration.HumanDuration(time.Since(status.TakenAt.Time))
		loses = fmt.Sprintf("every write since %s, which is %s ago", utc(status.TakenAt.Time), age)
	} else if !l.Request.Latest {
		p.field("Snapshot", plain, l.Request.Snapshot+", which is not listed: Keelson will look among the earlier clusters of this name")
		loses = "every write since that snapshot"
	}
	if l.Request.Rehearse {
		p.field("Rehearses", plain, "on one more Machine, which is then deleted. The cluster is left as it is.")
		return
	}
	if l.Request.Latest {
		loses = "only what a surviving member of etcd lacks. If none answers: " + loses
	}
	p.field("Loses", red, loses)
	if len(l.Request.GiveUp) > 0 {
		p.field("Gives up", red, "Machine "+strings.Join(l.Request.GiveUp, ", ")+" first, with whatever data it has. "+
			"If the new Machine then fails, or etcd turns out to be alive, that cannot be undone.")
	}
	if len(l.Machines) > 0 {
		p.field("Destroys", red, "Machine "+strings.Join(l.Machines, ", ")+", once a new one has the data")
	}
	if l.Request.MachineTemplate != "" || (!l.Request.Latest && l.Snapshot != nil && l.SpecRevision != l.Snapshot.Status.Revision) {
		p.field("Holds", yellow, "the spec's revision "+l.SpecRevision+", until kubectl keelson resume")
	}
	if l.Request.Force {
		p.field("Note", plain, "If the cluster still has a quorum, it is saved in a snapshot first.")
	}
}
