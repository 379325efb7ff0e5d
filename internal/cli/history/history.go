// Package history is kubectl keelson history and undo.
package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/revision"
)

// Command returns kubectl keelson history.
func Command(a *plugin.App) *cobra.Command {
	var selection plugin.Selection
	var since time.Duration
	cmd := &cobra.Command{
		Use:     "history [NAME]",
		Short:   "List revisions, what each one changed and how it fared",
		Example: "  kubectl keelson history prod\n  kubectl keelson history -A --since=12h",
		Args:    plugin.OptionalName,
	}
	selection.AddFlags(cmd)
	cmd.Flags().DurationVar(&since, "since", 0, "Leave out the rollouts that ended longer ago.")
	a.AddOutputFlag(cmd)
	return a.Connected(cmd, func(ctx context.Context, m *plugin.Management, name string) error {
		if err := m.RequireKeelson("history"); err != nil {
			return err
		}
		selected, err := m.Select(ctx, name, selection)
		if err != nil {
			return err
		}
		m.LookOnce()
		histories := make([]report.History, len(selected))
		err = plugin.InParallel(selected, func(i int, kcp *plugin.ControlPlane) (err error) {
			// One that cannot be read must not hide the others.
			if histories[i], err = read(ctx, m, kcp, since); err != nil && name == "" {
				histories[i].Notes, err = []string{err.Error() + "."}, nil
			}
			return err
		})
		switch {
		case err != nil:
			return err
		case name != "":
			return a.Print(histories[0])
		}
		return a.Print(report.FleetHistory{ControlPlanes: histories})
	})
}

func read(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane, since time.Duration) (report.History, error) {
	state, err := m.Observe(ctx, plugin.Edit{After: kcp})
	if err != nil {
		return report.History{Namespace: kcp.Namespace, Name: kcp.Name}, err
	}
	history := historyOf(state)
	if !m.Rights.ReadsSecrets(ctx, kcp.Namespace) {
		history.Notes = append(history.Notes, "Cannot tell the outcomes, or any revision that no Machine has: "+
			"you may not read Secrets. The changes are worked out from the Machines.")
	}
	history.Revisions = slices.DeleteFunc(history.Revisions, func(r report.Revision) bool {
		goesOn := r.Pending || (r.Admitted && r.Outcome == plan.Stalled)
		return since > 0 && !goesOn && min(time.Since(r.Started), time.Since(r.OutcomeAt)) > since
	})
	return history, nil
}

// revisionsOf returns the spec's revision, and then the other stored ones, the most recently admitted first.
func revisionsOf(state *observe.State) revision.History {
	spec, _ := state.History.Find(state.Spec.Name)
	if spec.Damage == nil {
		spec.Revision = state.Spec
	}
	others := slices.DeleteFunc(slices.Clone(state.History), func(s revision.Stored) bool { return s.Name == spec.Name })
	return append(revision.History{spec}, others...)
}

func observeNamed(ctx context.Context, m *plugin.Management, command, name string) (*observe.State, error) {
	kcp, cluster, err := m.FindOwned(ctx, command, name)
	if err != nil {
		return nil, err
	}
	return m.Observe(ctx, plugin.Edit{After: kcp, Cluster: cluster})
}

func historyOf(state *observe.State) report.History {
	history := report.History{Namespace: state.KCP.Namespace, Name: state.KCP.Name}
	revisions := revisionsOf(state)
	for i, r := range revisions {
		entry := report.Revision{Name: r.Name, Version: r.Version, Admitted: r.Name == state.Admitted.Name}
		entry.Pending = i == 0 && !entry.Admitted
		entry.Machines, entry.Started = machinesAndStart(state, r)
		if started := r.Started(); !started.IsZero() {
			entry.Started = started
		}
		entry.Outcome, entry.OutcomeAt = r.Outcome()
		entry.Approvals = slices.DeleteFunc(approval.Read(state.KCP.Annotations), func(a approval.Approval) bool { return a.Revision != r.Name })
		older := revisions[i+1:]
		if r.Damage != nil {
			entry.Damage = fmt.Sprintf("Secret %s %v", r.Secret.Name, r.Damage)
		} else if j := slices.IndexFunc(older, func(s revision.Stored) bool { return s.Damage == nil }); j >= 0 {
			entry.Changes = revision.Changes(older[j].Revision, r.Revision)
		}
		history.Revisions = append(history.Revisions, entry)
	}
	if state.Observation.FromClusterClass {
		history.Notes = []string{fmt.Sprintf(report.ClassWritesSpec+
			" To take a setting back, edit the variables of Cluster %s, or the class.", state.Cluster.Name)}
	}
	return history
}

// machinesAndStart counts the Machines that record a revision, and guesses when it was admitted, for a Secret that does not say.
func machinesAndStart(state *observe.State, r revision.Stored) (machines int, started time.Time) {
	if r.Secret != nil {
		started = r.Secret.CreationTimestamp.Time
	}
	for _, machine := range state.Machines {
		if machine.Revision() != r.Name {
			continue
		}
		machines++
		// A move gives the Secret a later time than the Machine's own.
		if created := observe.Created(machine.Machine); started.IsZero() || created.Before(started) {
			started = created
		}
	}
	return machines, started
}
