package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/record"
)

// Wave is a fleet by RolloutPolicy, in the order in which a change goes through the stages.
type Wave struct {
	ManagerDown bool    `json:"managerDown,omitempty"`
	Stages      []Stage `json:"stages"`
}

// Stage is the control planes of one policy. One that has several policies counts in each.
type Stage struct {
	// Policy is empty for the control planes that no policy selects.
	Policy string `json:"policy"`
	After  string `json:"after,omitempty"`
	Bake   string `json:"bake,omitempty"`
	// States counts the control planes.
	States map[record.State]int `json:"states"`
	// Stalled also counts the stalled rollouts of those whose state is another, such as paused.
	Stalled int `json:"stalled,omitempty"`
	// Conditions are those of the policy that are true, each with its type as the reason.
	Conditions []Gate `json:"conditions,omitempty"`
	Waits      []Wait `json:"waits,omitempty"`
}

// Wait is one reason for which some control planes of a stage make no progress.
type Wait struct {
	Reason        string   `json:"reason"`
	ControlPlanes []string `json:"controlPlanes"`
	// Message is that of the first control plane. It gives the end of the wait, if time alone ends it.
	Message string `json:"message"`
}

func (w Wave) write(p *page) {
	p.staleness(w.ManagerDown)
	if len(w.Stages) == 0 {
		p.hang("", plain, "There is no RolloutPolicy, and no control plane was found: try -n or -A.")
	}
	for _, stage := range w.Stages {
		title := cmp.Or(stage.Policy, "(no policy)")
		if stage.After != "" {
			title += fmt.Sprintf(", %s after %s", cmp.Or(stage.Bake, "right"), stage.After)
		}
		count := func(state record.State) string { return fmt.Sprintf("%d %s", stage.States[state], state) }
		counts := mapped(slices.Sorted(maps.Keys(stage.States)), count)
		if hidden := stage.Stalled - stage.States[record.Stalled]; hidden > 0 {
			counts = append(counts, fmt.Sprintf("of which %d also stalled", hidden))
		}
		p.gap()
		p.hang("", bold, title+": "+cmp.Or(strings.Join(counts, ", "), "no control plane"))
		for _, condition := range stage.Conditions {
			p.field(condition.Reason, red, condition.Message)
		}
		for _, wait := range stage.Waits {
			p.field("Waiting", yellow, wait.Reason+": "+Abridge(wait.ControlPlanes))
			p.hang(strings.Repeat(" ", labelWidth), plain, plainWords.Replace(wait.Message))
		}
	}
}
