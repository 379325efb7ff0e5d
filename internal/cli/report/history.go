package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record/approval"
)

// History is a control plane's revisions, the newest first.
type History struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Revisions []Revision `json:"revisions"`
	Notes     []string   `json:"notes,omitempty"`
}

// Revision is one entry of a History.
type Revision struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	Admitted bool   `json:"admitted,omitempty"`
	Pending  bool   `json:"pending,omitempty"`
	// Started is when it was last admitted. OutcomeAt is when its rollout ended, or the replacement that stalled began.
	Started   time.Time    `json:"started,omitzero"`
	Outcome   plan.Outcome `json:"outcome,omitempty"`
	OutcomeAt time.Time    `json:"outcomeAt,omitzero"`
	// Approvals has the newest first.
	Approvals approval.Log `json:"approvals,omitempty"`
	// Machines counts those that record it.
	Machines int `json:"machines"`
	// Changes names the fields in which it differs from the next older revision that can be read.
	Changes []string `json:"changes,omitempty"`
	Damage  string   `json:"damage,omitempty"`
}

func (h History) write(p *page) {
	for _, r := range h.Revisions {
		r.write(p)
	}
	p.notes(Keelson, h.Notes)
}

func (r Revision) write(p *page) {
	facts := clause("%s, ", r.Version)
	if r.Admitted {
		facts += "admitted, "
	}
	if r.Pending {
		facts += "pending, "
	}
	p.hang("", bold, r.Name+"  "+facts+plan.Count(r.Machines, "Machine"))
	var times []string
	if !r.Started.IsZero() {
		times = append(times, "started "+utc(r.Started))
	}
	if r.Outcome != plan.NoOutcome {
		times = append(times, fmt.Sprintf("%s %s", r.Outcome, utc(r.OutcomeAt)))
	}
	if len(times) > 0 {
		p.hang("  ", map[plan.Outcome]tone{plan.Stalled: red}[r.Outcome], strings.Join(times, ", "))
	}
	for _, given := range r.Approvals {
		p.hang("  ", plain, given.String())
	}
	for _, change := range r.Changes {
		p.hang("  - ", plain, change)
	}
	if r.Damage != "" {
		p.hang("  ! ", red, r.Damage)
	}
}

// ClassWritesSpec begins a note that helps with an undo, and so is left out of a fleet's table.
const ClassWritesSpec = "A ClusterClass writes this spec."

// FleetHistory is the rollouts of many control planes.
type FleetHistory struct {
	ControlPlanes []History `json:"controlPlanes"`
}

func (f FleetHistory) write(p *page) {
	var rows []row
	var notes []string
	for _, h := range f.ControlPlanes {
		rows = append(rows, h.fleetRows()...)
		for _, note := range h.Notes {
			if !strings.HasPrefix(note, ClassWritesSpec) && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	if len(rows) == 0 {
		p.hang("", plain, "No rollout was found: try -n, -A or a longer --since.")
	}
	// Times in UTC sort as their texts do.
	slices.SortStableFunc(rows, func(a, b row) int { return strings.Compare(b.cells[0], a.cells[0]) })
	p.table([]string{"STARTED", "ENDED", "CONTROL PLANE", "REVISION", "OUTCOME", "CHANGES"}, rows)
	p.notes(Keelson, notes)
}

func (h History) fleetRows() (rows []row) {
	for _, r := range h.Revisions {
		if r.Pending {
			continue
		}
		ended, outcome := "-", cmp.Or(string(r.Outcome), "-")
		if r.Outcome == plan.Completed {
			ended = utc(r.OutcomeAt)
		}
		cells := []string{utc(r.Started), ended, h.Namespace + "/" + h.Name, r.Name, outcome, cmp.Or(Abridge(r.Changes), "-")}
		rows = append(rows, row{cells, map[plan.Outcome]tone{plan.Stalled: red}[r.Outcome]})
	}
	return rows
}
