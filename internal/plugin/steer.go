package plugin

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

func annotate(key, value string) func(*controlplanev1.KubeadmControlPlane) {
	return func(kcp *controlplanev1.KubeadmControlPlane) {
		metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
	}
}

func (a *app) approveCommand() *cobra.Command {
	var c consent
	var expected string
	cmd := &cobra.Command{
		Use:   "approve NAME",
		Short: "Show the pending revision, and let it roll out",
		Long: `Show the pending revision, and satisfy the start rule of its RolloutPolicies
for exactly that one. A later edit needs an approval of its own.`,
		Example: "  kubectl keelson approve prod\n  kubectl keelson approve prod --revision=3f9c2a71be",
		Args:    oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			// Naming the revision is consent to it.
			c.yes = c.yes || expected != ""
			return a.approve(ctx, m, name, expected, c)
		}),
	}
	cmd.Flags().StringVar(&expected, "revision", "", "Approve without asking, if this is the pending one.")
	c.addFlags(cmd)
	return cmd
}

func (a *app) approve(ctx context.Context, m *management, name, expected string, c consent) error {
	if err := m.requireKeelson("approve"); err != nil {
		return err
	}
	state, err := m.observeNamed(ctx, name)
	if err != nil {
		return err
	}
	kcp, pending := state.KCP, state.Spec.Name
	switch {
	case expected != "" && expected != pending:
		return fmt.Errorf("--revision is %s, but the spec of %s is revision %s: review that one with kubectl keelson plan %[2]s", expected, kcp.Name, pending)
	case pending == state.Admitted.Name:
		return a.say("%s has nothing to approve: revision %s is already admitted.", client.ObjectKeyFromObject(kcp), pending)
	}
	state.Observation.Approved = pending
	outcome, err := m.forecast(ctx, state, kcp)
	if err != nil {
		return err
	}
	if goAhead, err := a.confirm(c, m.controller(), outcome, "Approve revision "+pending+"?"); !goAhead {
		return err
	}
	if err := m.patchAsShown(ctx, kcp, annotate(v1alpha1.ApprovedRevisionAnnotation, pending)); err != nil {
		return err
	}
	// A patch that changes nothing leaves an earlier approval to its owner, which may be one that Flux strips.
	if kcp.Annotations[v1alpha1.ApprovedRevisionAnnotation] == pending {
		if err := m.ownAnnotation(ctx, kcp, v1alpha1.ApprovedRevisionAnnotation, pending); err != nil {
			return err
		}
	}
	return a.say("Approved revision %s of %s.", pending, client.ObjectKeyFromObject(kcp))
}

func (a *app) restartCommand() *cobra.Command {
	var c consent
	cmd := &cobra.Command{
		Use:   "restart NAME",
		Short: "Replace every Machine, with no change to the spec",
		Long: `Replace every Machine that exists now, by setting spec.rollout.after. Holds,
windows and budgets apply.`,
		Args: oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			return a.restart(ctx, m, name, c)
		}),
	}
	c.addFlags(cmd)
	return cmd
}

func (a *app) restart(ctx context.Context, m *management, name string, c consent) error {
	state, err := m.observeNamed(ctx, name)
	if err != nil {
		return err
	}
	if !state.Cluster.Spec.Topology.ControlPlane.Rollout.After.IsZero() {
		return fmt.Errorf("the topology controller would take this edit back: set spec.topology.controlPlane.rollout.after in Cluster %s instead", state.Cluster.Name)
	}
	// Times are stored in whole seconds, and this machine's clock may be behind the API server's.
	after := time.Now().Truncate(time.Second)
	for _, machine := range state.Observation.Machines {
		if !machine.Created.Before(after) {
			after = machine.Created.Add(time.Second)
		}
	}
	restart := func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec.Rollout.After = metav1.NewTime(after) }
	e, err := m.tryEdit(ctx, state.KCP, restart)
	if err != nil {
		return err
	}
	if made, err := a.makeEdit(ctx, m, e, c, "Restart "+state.KCP.Name+"?", restart); !made {
		return err
	}
	return a.say("Set spec.rollout.after of %s to %s.", client.ObjectKeyFromObject(state.KCP), after.UTC().Format(time.RFC3339))
}

// makeEdit shows what an edit would do and, with consent, makes it and creates its templates.
func (a *app) makeEdit(ctx context.Context, m *management, e edit, c consent, question string, mutate func(*controlplanev1.KubeadmControlPlane)) (made bool, err error) {
	outcome, err := m.planEdit(ctx, e)
	if err != nil {
		return false, err
	}
	if goAhead, err := a.confirm(c, m.controller(), outcome, question); !goAhead {
		return false, err
	}
	for _, template := range e.templates {
		if err := m.client.Create(ctx, template.DeepCopy(), fieldOwner); client.IgnoreAlreadyExists(err) != nil {
			return false, fmt.Errorf("%s %s could not be created again, so nothing was changed: %s", template.GetKind(), template.GetName(), refusal(err, template.Object))
		}
	}
	err = m.patchAsShown(ctx, e.before, mutate)
	return err == nil, err
}
