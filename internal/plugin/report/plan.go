package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/keelson/keelson/internal/plan"
)

// Plan is what would happen to the Machines of some control planes.
type Plan struct {
	Controller    Controller `json:"controller"`
	ControlPlanes []Outcome  `json:"controlPlanes"`
	// Unpredictable describes changes in the input that may replace Machines and that only their controller can work out.
	Unpredictable []string `json:"unpredictable,omitempty"`
	Notes         []string `json:"notes,omitempty"`
}

// Outcome is what would happen to one control plane.
type Outcome struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// New is true for a control plane that does not exist yet.
	New      bool   `json:"new,omitempty"`
	Revision string `json:"revision,omitempty"`
	// Deletes lists the Machines that would go, in order. Creates counts those that would come.
	Deletes []Departure `json:"deletes,omitempty"`
	Creates int         `json:"creates"`
	// Causes names fields, never their values.
	Causes []string `json:"causes,omitempty"`
	When   string   `json:"when,omitempty"`
	Held   *Hold    `json:"held,omitempty"`
	// Unpredictable names changed fields of the Cluster whose effect only its ClusterClass can work out.
	Unpredictable []string `json:"unpredictable,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
	Notes         []string `json:"notes,omitempty"`
}

// Departure is a Machine that would go.
type Departure struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Why     string `json:"why"`
}

// Changes reports whether any Machine would or might be created or deleted.
func (p Plan) Changes() bool {
	return len(p.Unpredictable) > 0 || slices.ContainsFunc(p.ControlPlanes, func(o Outcome) bool {
		return o.New || o.Creates > 0 || len(o.Deletes) > 0 || len(o.Unpredictable) > 0
	})
}

func (p Plan) write(text *page) {
	for _, outcome := range p.ControlPlanes {
		text.gap()
		outcome.write(text)
	}
	for _, change := range p.Unpredictable {
		text.gap()
		text.hang("", yellow, change)
	}
	text.notes(p.Controller, p.Notes)
}

func (o Outcome) headline() string {
	machines := func(n int) string { return plan.Count(n, "Machine") }
	deletes := len(o.Deletes)
	switch {
	case o.New && o.Creates == 0:
		return "would be created"
	case o.New:
		return "would be created, with " + machines(o.Creates)
	case deletes > 0 && deletes == o.Creates:
		return machines(deletes) + " would be replaced"
	case deletes > 0 && o.Creates > 0:
		return fmt.Sprintf("%s would be replaced by %d", machines(deletes), o.Creates)
	case deletes > 0:
		return machines(deletes) + " would be removed"
	case o.Creates > 0:
		return machines(o.Creates) + " would be added"
	case len(o.Unpredictable) > 0:
		return "every Machine may be replaced"
	}
	return "no Machine would change"
}

func (o Outcome) write(p *page) {
	p.hang("", bold, fmt.Sprintf("%s/%s: %s", o.Namespace, o.Name, o.headline()))
	if o.Creates > 0 {
		p.field("Revision", plain, o.Revision)
	}
	p.field("Because", plain, o.Causes...)
	p.field("Unknown", yellow, o.Unpredictable...)
	if o.Held != nil {
		p.field("When", yellow, o.When)
	} else {
		p.field("When", plain, o.When)
	}
	for _, warning := range o.Warnings {
		p.field("Warning", yellow, warning)
	}
	for _, note := range o.Notes {
		p.field("Note", plain, note)
	}
	if len(o.Deletes) == 0 {
		return
	}
	var rows []row
	for i, m := range o.Deletes {
		rows = append(rows, row{cells: []string{strconv.Itoa(i + 1), m.Name, m.Version, m.Why}})
	}
	p.gap()
	p.table([]string{"ORDER", "MACHINE", "VERSION", "WHY"}, rows)
}
