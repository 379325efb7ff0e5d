package history

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// UndoCommand returns kubectl keelson undo.
func UndoCommand(a *plugin.App) *cobra.Command {
	var c plugin.Consent
	var target string
	cmd := &cobra.Command{
		Use:   "undo NAME",
		Short: "Put an earlier revision back into the spec",
		Long: `Put an earlier revision back into the spec: the admitted one if a change is
pending, and otherwise the one before. Admission and policies judge it like
any other edit.`,
		Example: "  kubectl keelson undo prod\n  kubectl keelson undo prod --to-revision=3f9c2a71be --dry-run",
		Args:    plugin.OneName,
	}
	cmd.Flags().StringVar(&target, "to-revision", "", "A revision that history lists.")
	c.AddFlags(cmd)
	return a.Connected(cmd, func(ctx context.Context, m *plugin.Management, name string) error {
		state, err := observeNamed(ctx, m, "undo", name)
		if err != nil {
			return err
		}
		p, err := proposeUndo(ctx, m, state, target)
		if err != nil {
			return err
		}
		return m.Offer(ctx, c, p)
	})
}

func proposeUndo(ctx context.Context, m *plugin.Management, state *observe.State, wanted string) (p plugin.Proposal, err error) {
	kcp, name := state.KCP, client.ObjectKeyFromObject(state.KCP)
	if wanted == state.Spec.Name {
		return plugin.Proposal{Done: fmt.Sprintf("The spec of %s is already revision %s.", name, wanted)}, nil
	}
	stored, err := undoTarget(state, wanted)
	target, fromClass := stored.Revision, state.Observation.FromClusterClass
	// A revision that was worked out from a Machine is the real one only if it comes to the same name.
	isReal := func() bool { return fromClass || revision.Of(target.Into(kcp)).Name == revision.ShortName(target.Name) }
	switch {
	case !m.Rights.ReadsSecrets(ctx, kcp.Namespace) && (err != nil || !isReal()):
		return p, fmt.Errorf("cannot tell what the earlier revision of %s held, as you may not read Secrets and no Machine shows all of it: "+
			"edit the spec instead", kcp.Name)
	case err != nil:
		return p, err
	case fromClass:
		return p, fmt.Errorf("a ClusterClass writes the spec of %s and would take an undo back. %s", kcp.Name, whereToEdit(state, target))
	}

	e, err := m.TryEdit(ctx, kcp, func(kcp *plugin.ControlPlane) { kcp.Spec = target.Into(kcp).Spec })
	if err != nil {
		return p, err
	}
	after, err := m.Observe(ctx, plugin.Edit{After: e.After, Cluster: state.Cluster})
	if err != nil {
		return p, err
	}
	if after.Template == nil && target.Template != nil {
		t := target.Template.DeepCopy()
		t.SetNamespace(state.Cluster.Namespace)
		e.Templates = append(e.Templates, t)
		e.Notes = append(e.Notes, fmt.Sprintf("%s %s is gone, and would be created again from the revision's copy.", t.GetKind(), t.GetName()))
	}
	if outcome, at := stored.Outcome(); outcome == plan.Stalled {
		e.Warnings = append(e.Warnings, fmt.Sprintf("revision %s stalled when it was last rolled out, in a replacement that began at %s: "+
			"kubectl keelson history %s lists the others", target.Name, at.Format(time.RFC3339), kcp.Name))
	}
	e.Notes = append(e.Notes, "The spec changes in: "+strings.Join(revision.Changes(state.Spec, target), ", ")+".")
	done := fmt.Sprintf("The spec of %s is back at revision %s. If it is applied from a repository, revert it there too.", name, target.Name)
	return m.ProposeEdit(ctx, e, "Go back to revision "+target.Name+"?", done)
}

func undoTarget(state *observe.State, wanted string) (none revision.Stored, _ error) {
	name, earlier := state.KCP.Name, revisionsOf(state)[1:]
	switch {
	case wanted != "":
	case len(earlier) == 0:
		return none, fmt.Errorf("%s has no revision before %s, so there is nothing to undo: edit its spec instead", name, state.Spec.Name)
	case state.Admitted.Name != state.Spec.Name:
		wanted = state.Admitted.Name
	default:
		wanted = earlier[0].Name
	}
	stored, found := earlier.Find(wanted)
	switch {
	case !found:
		return none, fmt.Errorf("%s has no stored revision %q: give --to-revision one that kubectl keelson history %[1]s lists", name, wanted)
	case stored.Damage != nil:
		return none, fmt.Errorf("the Secret %s %w: restore it, or choose another with --to-revision", stored.Secret.Name, stored.Damage)
	}
	return stored, nil
}

func whereToEdit(state *observe.State, to revision.Revision) string {
	cluster, from := state.Cluster, state.Spec
	var advice []string
	if from.Version != to.Version {
		advice = append(advice, fmt.Sprintf("Revision %s is at %s, and a Cluster's topology has no way back to an earlier version: "+
			"fix the cause at %s, or go on to a newer one",
			to.Name, to.Version, from.Version))
	}
	from.Version = to.Version
	if rest := revision.Changes(from, to); len(rest) > 0 {
		advice = append(advice, fmt.Sprintf("To get the settings of revision %s, revert what sets %s: "+
			"spec.topology.variables of Cluster %s, or ClusterClass %s and its templates",
			to.Name, strings.Join(rest, ", "), cluster.Name, cluster.GetClassKey()))
	}
	return strings.Join(advice, ". ")
}
