package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/plan"
)

// The kinds of Workers.
const (
	MachineDeployment = "MachineDeployment"
	MachinePool       = "MachinePool"
)

// Workers is what would happen to one MachineDeployment or MachinePool.
type Workers struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// InTopology is its name in the Cluster's topology, which the Clusters of a class tend to share.
	InTopology string `json:"inTopology,omitempty"`
	// Deletes and Creates count Machines. Both are zero for a MachinePool, whose provider alone knows.
	Deletes int      `json:"deletes"`
	Creates int      `json:"creates"`
	Causes  []string `json:"causes,omitempty"`
	// When and Gates are about the replacement of Machines. A change of size waits for nothing.
	When  string `json:"when,omitempty"`
	Gates []Gate `json:"gates,omitempty"`
}

// workerTally counts what happens to workers.
type workerTally struct{ deletes, creates, pools int }

func (t workerTally) plus(more workerTally) workerTally {
	return workerTally{t.deletes + more.deletes, t.creates + more.creates, t.pools + more.pools}
}

func (w Workers) tally() workerTally {
	if w.Kind == MachinePool {
		return workerTally{pools: 1}
	}
	return workerTally{deletes: w.Deletes, creates: w.Creates}
}

func (t workerTally) String() string {
	var parts []string
	if change := describeChange(t.deletes, t.creates, "worker"); change != "" {
		parts = append(parts, change)
	}
	if t.pools > 0 {
		parts = append(parts, "the workers of "+plan.Count(t.pools, MachinePool)+" may be replaced")
	}
	return strings.Join(parts, ", and ")
}

// lines says what would change, when, and at which further gates.
func (w Workers) lines() []string {
	what := "its provider may replace its workers"
	if w.Kind != MachinePool {
		what = w.tally().String() + clause(" (%s)", strings.Join(w.Causes, ", "))
	}
	name := w.Kind + " " + w.Name + ": "
	lines := []string{name + what}
	if w.When != "" {
		lines = append(lines, name+w.When)
	}
	for _, gate := range w.Gates {
		if !strings.Contains(w.When, gate.Message) {
			lines = append(lines, fmt.Sprintf("%salso held (%s): %s", name, gate.Reason, gate.Message))
		}
	}
	return lines
}

func (o Outcome) workerLines() []string { return slices.Concat(mapped(o.Workers, Workers.lines)...) }

// UnnameWorkers takes the name of the workers' change out of every message, so that nobody approves a name that turns out to be another.
func (o *Outcome) UnnameWorkers() {
	o.Workers, o.WorkerChange = hideInWorkers(o.Workers, o.WorkerChange), ""
}

func hideInWorkers(workers []Workers, name string) []Workers {
	if name == "" {
		return workers
	}
	hide := strings.NewReplacer(name, anyRevision).Replace
	return mapped(workers, func(w Workers) Workers {
		w.When = hide(w.When)
		w.Gates = mapped(w.Gates, func(gate Gate) Gate { return Gate{gate.Reason, hide(gate.Message), gate.Command} })
		return w
	})
}

func (w Workers) generalized() Workers {
	w.Name = cmp.Or(w.InTopology, w.Name)
	return w
}

// WorkerGroup is where one MachineDeployment stands.
type WorkerGroup struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
	Outdated int    `json:"outdated"`
	// State is current, rolling, held, paused by its owner, or replaced by hand.
	State string `json:"state"`
}

func (g WorkerGroup) String() string {
	return fmt.Sprintf("%s %s: %d wanted, %d outdated, %s", MachineDeployment, g.Name, g.Replicas, g.Outdated, g.State)
}
