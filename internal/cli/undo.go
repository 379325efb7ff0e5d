package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

func (a *app) undoCommand() *cobra.Command {
	var c consent
	var target string
	cmd := &cobra.Command{
		Use:   "undo NAME",
		Short: "Put an earlier revision back into the spec",
		Long: `Put an earlier revision back into the spec: the admitted one if a change is
pending, and otherwise the one before. Admission and policies judge it like
any other edit.`,
		Example: "  kubectl keelson undo prod\n  kubectl keelson undo prod --to-revision=3f9c2a71be --dry-run",
		Args:    oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			return a.undo(ctx, m, name, target, c)
		}),
	}
	cmd.Flags().StringVar(&target, "to-revision", "", "A revision that history lists.")
	c.addFlags(cmd)
	return cmd
}

func (a *app) undo(ctx context.Context, m *management, name, wanted string, c consent) error {
	if err := m.requireKeelson("undo"); err != nil {
		return err
	}
	state, err := m.observeNamed(ctx, name)
	if err != nil {
		return err
	}
	kcp := state.KCP
	if wanted == state.Spec.Name {
		return a.say("The spec of %s is already revision %s.", client.ObjectKeyFromObject(kcp), wanted)
	}
	stored, err := undoTarget(state, wanted)
	target, readsSecrets := stored.Revision, m.rights.readsSecrets(ctx, kcp.Namespace)
	// A revision that was worked out from a Machine is the real one only if it comes to the same name.
	if !readsSecrets && (err != nil || (!state.Observation.FromClusterClass && revision.Of(target.Into(kcp)).Name != revision.ShortName(target.Name))) {
		return fmt.Errorf("cannot tell what the earlier revision of %s held, as you may not read Secrets and no Machine shows all of it: edit the spec instead", kcp.Name)
	}
	if err != nil {
		return err
	}
	if state.Observation.FromClusterClass {
		return fmt.Errorf("a ClusterClass writes the spec of %s and would take an undo back. %s", kcp.Name, whereTheEditBelongs(state.Cluster, state.Spec, target))
	}

	putBack := func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec = target.Into(kcp).Spec }
	e, err := m.tryEdit(ctx, kcp, putBack)
	if err != nil {
		return err
	}
	if err := m.restoreTemplate(ctx, &e, state.Cluster, target); err != nil {
		return err
	}
	if outcome, at := stored.Outcome(); outcome == plan.Stalled {
		e.warnings = append(e.warnings, fmt.Sprintf("revision %s stalled when it was last rolled out, in a replacement that began at %s: kubectl keelson history %s lists the others",
			target.Name, at.Format(time.RFC3339), kcp.Name))
	}
	e.notes = append(e.notes, "The spec changes in: "+strings.Join(revision.Changes(state.Spec, target), ", ")+".")
	done := fmt.Sprintf("The spec of %s is back at revision %s. If it is applied from a repository, revert it there too.", client.ObjectKeyFromObject(kcp), target.Name)
	p, err := m.proposeEdit(ctx, e, putBack, "Go back to revision "+target.Name+"?", done)
	if err != nil {
		return err
	}
	return a.offer(ctx, m, c, p)
}

func undoTarget(state *observe.State, wanted string) (revision.Stored, error) {
	earlier := revisionsOf(state)[1:]
	if wanted == "" && len(earlier) == 0 {
		return revision.Stored{}, fmt.Errorf("%s has no revision before %s, so there is nothing to undo: edit its spec instead", state.KCP.Name, state.Spec.Name)
	}
	if wanted == "" {
		if wanted = state.Admitted.Name; wanted == state.Spec.Name {
			wanted = earlier[0].Name
		}
	}
	stored, found := earlier.Find(wanted)
	switch {
	case !found:
		return revision.Stored{}, fmt.Errorf("%s has no stored revision %q: give --to-revision one that kubectl keelson history %[1]s lists", state.KCP.Name, wanted)
	case stored.Damage != nil:
		return revision.Stored{}, fmt.Errorf("the Secret %s %w: restore it, or choose another with --to-revision", stored.Secret.Name, stored.Damage)
	}
	return stored, nil
}

func whereTheEditBelongs(cluster *clusterv1.Cluster, from, to revision.Revision) string {
	var advice []string
	if from.Version != to.Version {
		advice = append(advice, fmt.Sprintf("Revision %s is at %s, and a Cluster's topology has no way back to an earlier version: fix the cause at %s, or go on to a newer one",
			to.Name, to.Version, from.Version))
	}
	from.Version = to.Version
	if rest := revision.Changes(from, to); len(rest) > 0 {
		advice = append(advice, fmt.Sprintf("To get the settings of revision %s, revert what sets %s: spec.topology.variables of Cluster %s, or ClusterClass %s and its templates",
			to.Name, strings.Join(rest, ", "), cluster.Name, cluster.GetClassKey()))
	}
	return strings.Join(advice, ". ")
}

// restoreTemplate adds to an edit the revision's copy of its infrastructure template, if the original is gone.
func (m *management) restoreTemplate(ctx context.Context, e *edit, cluster *clusterv1.Cluster, target revision.Revision) error {
	state, err := m.observe(ctx, e.after, cluster)
	if err != nil || state.Template != nil || target.Template == nil {
		return err
	}
	template := target.Template.DeepCopy()
	template.SetNamespace(cluster.Namespace)
	e.templates = []*unstructured.Unstructured{template}
	e.notes = append(e.notes, fmt.Sprintf("%s %s is gone, and would be created again from the revision's copy.", template.GetKind(), template.GetName()))
	return nil
}
