package report

import (
	"fmt"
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
	// Started is when it was first admitted. OutcomeAt is when its last Machine was created, or the replacement that stalled began.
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
		var facts []string
		if r.Version != "" {
			facts = append(facts, r.Version)
		}
		if r.Admitted {
			facts = append(facts, "admitted")
		}
		if r.Pending {
			facts = append(facts, "pending")
		}
		facts = append(facts, plan.Count(r.Machines, "Machine"))
		p.hang("", bold, fmt.Sprintf("%s  %s", r.Name, strings.Join(facts, ", ")))
		var times []string
		if !r.Started.IsZero() {
			times = append(times, "started "+r.Started.UTC().Format(time.RFC3339))
		}
		if r.Outcome != plan.NoOutcome {
			times = append(times, fmt.Sprintf("%s %s", r.Outcome, r.OutcomeAt.UTC().Format(time.RFC3339)))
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
	p.notes(Keelson, h.Notes)
}
