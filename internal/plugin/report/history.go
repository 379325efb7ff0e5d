package report

import (
	"fmt"
	"strings"

	"github.com/keelson/keelson/internal/plan"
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
		for _, change := range r.Changes {
			p.hang("  - ", plain, change)
		}
		if r.Damage != "" {
			p.hang("  ! ", red, r.Damage)
		}
	}
	p.notes(Keelson, h.Notes)
}
