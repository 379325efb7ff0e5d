package status

import (
	"context"

	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

func addWorkers(ctx context.Context, m *plugin.Management, detail *report.Status, state *observe.State) error {
	for _, v := range state.Observation.WorkerVerdicts() {
		detail.Workers = append(detail.Workers, report.WorkerGroup{Name: v.Name, Replicas: v.Replicas, Outdated: v.Outdated, State: stateOf(v)})
	}
	detail.Notes = append(detail.Notes, plugin.WorkersUnseen(state)...)
	note, err := m.PoolsNote(ctx, state)
	if note != "" {
		detail.Notes = append(detail.Notes, note+".")
	}
	return err
}

func stateOf(v plan.WorkerVerdict) string {
	switch {
	case v.Start == plan.StartsWhenUnpaused:
		return "paused by its owner"
	case v.Outdated == 0:
		return string(record.Current)
	case v.Held:
		return string(record.Held)
	case v.Start == plan.StartsByHand:
		return "replaced by hand"
	}
	return string(record.Rolling)
}
