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
	Stages []Stage `json:"stages"`
}

// Stage is the control planes of one policy. One that has several policies counts in each.
type Stage struct {
	// Policy is empty for the control planes that no policy selects.
	Policy string `json:"policy"`
	After  string `json:"after,omitempty"`
	Bake   string `json:"bake,omitempty"`
	// States counts the control planes.
	States map[record.State]int `json:"states"`
	// Conditions are those of the policy that are true, each with its type as the reason.
	Conditions []Hold `json:"conditions,omitempty"`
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
	if len(w.Stages) == 0 {
		p.hang("", plain, "There is no RolloutPolicy, and no control plane was found: try -n or -A.")
	}
	for _, stage := range w.Stages {
		title := cmp.Or(stage.Policy, "(no policy)")
		if stage.After != "" {
			title += fmt.Sprintf(", %s after %s", cmp.Or(stage.Bake, "right"), stage.After)
		}
		counts := mapped(slices.Sorted(maps.Keys(stage.States)), func(state record.State) string { return fmt.Sprintf("%d %s", stage.States[state], state) })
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
