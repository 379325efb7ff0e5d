package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/revision"
)

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List revisions, what each one changed and how it fared",
		Args:  oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			if err := m.requireKeelson("history"); err != nil {
				return err
			}
			state, err := m.observeNamed(ctx, name)
			if err != nil {
				return err
			}
			history := historyOf(state)
			if !m.rights.readsSecrets(ctx, state.KCP.Namespace) {
				history.Notes = append(history.Notes, "Cannot tell the outcomes, or any revision that no Machine has: you may not read Secrets. The changes are worked out from the Machines.")
			}
			return a.print(history)
		}),
	}
	a.addOutputFlag(cmd)
	return cmd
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

func historyOf(state *observe.State) report.History {
	history := report.History{Namespace: state.KCP.Namespace, Name: state.KCP.Name}
	revisions := revisionsOf(state)
	for i, r := range revisions {
		entry := report.Revision{Name: r.Name, Version: r.Version, Admitted: r.Name == state.Admitted.Name}
		entry.Pending = i == 0 && !entry.Admitted
		if r.Secret != nil {
			entry.Started = r.Secret.CreationTimestamp.Time
		}
		for _, machine := range state.Machines {
			if machine.Revision() != r.Name {
				continue
			}
			// A move gives the Secret a later time than the Machine's own.
			if entry.Machines++; entry.Started.IsZero() || observe.Created(machine.Machine).Before(entry.Started) {
				entry.Started = observe.Created(machine.Machine)
			}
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
		history.Notes = []string{fmt.Sprintf("A ClusterClass writes this spec. To take a setting back, edit the variables of Cluster %s, or the class.", state.Cluster.Name)}
	}
	return history
}
