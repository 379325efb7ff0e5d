package plan

import (
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// A worker that is newer than the restored data has no Node, and a MachineHealthCheck would destroy it at once, with its local
// disks. An older one may be in that data as not Ready. So no worker is remediated until the restore is over and its Node is there.

// sparePoll is the time between two looks for the Nodes of spared workers, which are not watched.
const sparePoll = 15 * time.Second

// RestoredWorker is a worker's Machine that has had a Node.
type RestoredWorker struct {
	Name string
	// Spared is true if MachineHealthChecks skip it, and ByKeelson if that is not its owner's doing.
	Spared, ByKeelson bool
	// HasNode is true if the cluster has answered, and has its Node.
	HasNode bool
}

// SpareWork names the workers to keep from remediation, and those to give back to it.
type SpareWork struct{ Keep, GiveBack []string }

func (o restore) unspared() (names []string) {
	for _, worker := range o.Recovery.Workers {
		if !worker.Spared {
			names = append(names, worker.Name)
		}
	}
	return names
}

func (o restore) spareWorkers() {
	p := o.pass
	if request, _ := o.CurrentRestore(); o.Restoring() {
		if request.Phase == v1alpha1.RestoreFencing || request.Phase == v1alpha1.RestoreRestoring {
			p.Record.SparesWorkers, p.Spare.Keep = true, o.unspared()
		}
		return
	}
	if !o.Record.SparesWorkers || p.Record.Restore.UID != "" || o.Deleting {
		return
	}
	spared := filter(o.Recovery.Workers, func(worker RestoredWorker) bool { return worker.ByKeelson })
	for _, worker := range spared {
		if worker.HasNode {
			p.Spare.GiveBack = append(p.Spare.GiveBack, worker.Name)
		}
	}
	p.Record.SparesWorkers = len(spared) > 0 || o.Recovery.WorkersUnread != ""
	p.Until = o.earliest(p.Until, o.Now.Add(sparePoll))
}
