// Package approve is kubectl keelson approve.
package approve

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/plan"
)

type options struct {
	// revision is the one that the user has reviewed, if they named one.
	revision string
	reason   string
	now      bool
}

// Command returns kubectl keelson approve.
func Command(a *plugin.App) *cobra.Command {
	var o options
	s := &plugin.Steering{Verb: "Approve", Propose: o.propose}
	cmd := &cobra.Command{
		Use:   "approve",
		Short: "Show the pending revision, and let it roll out",
		Long: `Show the pending revision, and satisfy the start rule of its RolloutPolicies
for one rollout of exactly that content. A later edit needs an approval of its
own.

--now also lets it past freezes, windows and promotion. The version rules, a
hold, the soak, the budget and a halt still apply.`,
		Example: `  kubectl keelson approve prod
  kubectl keelson approve prod --revision=3f9c2a71be
  kubectl keelson approve -A -l env=production --now --reason="a CVE"`,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case o.now && strings.TrimSpace(o.reason) == "":
				return errors.New("--now goes past freezes and promotion, so it must be on record why: add --reason")
			case o.revision != "" && s.Many():
				return errors.New("--revision is for one control plane, since each has names of its own: drop it, or drop -l and -A")
			case o.now:
				s.Verb = "Expedite"
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&o.revision, "revision", "", "Approve without asking, if this is the pending one's name or digest.")
	cmd.Flags().StringVar(&o.reason, "reason", "", "Why, for the event and for history.")
	cmd.Flags().BoolVar(&o.now, "now", false, "Go past freezes, windows and promotion too.")
	return a.Steer(cmd, s)
}

func (o *options) propose(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane) (plugin.Proposal, error) {
	if err := m.RequireKeelson("approve"); err != nil {
		return plugin.Proposal{}, err
	}
	state, err := m.Observe(ctx, plugin.Edit{After: kcp})
	if err != nil {
		return plugin.Proposal{}, err
	}
	name, revision := client.ObjectKeyFromObject(kcp), state.Spec.Name
	if o.revision != "" && o.revision != revision && o.revision != state.Observation.Spec.Digest {
		return plugin.Proposal{}, fmt.Errorf("--revision is %s, but the spec of %s is revision %s: "+
			"review that one with kubectl keelson plan %[2]s",
			o.revision, kcp.Name, revision)
	}
	// A freeze or a window also stops a rollout that has begun, so an emergency can be about the admitted revision.
	underWay := state.Observation.RollsOutAdmitted() || len(state.Observation.AwaitedPolicies()) > 0
	if revision == state.Admitted.Name && (!o.now || !underWay) {
		return plugin.Proposal{Done: fmt.Sprintf("%s has nothing to approve: revision %s is already admitted.", name, revision)}, nil
	}
	key, verb, done := v1alpha1.ApprovedRevisionAnnotation, "Approve", "Approved"
	if o.now {
		key, verb, done = v1alpha1.ExpeditedRevisionAnnotation, "Expedite", "Expedited"
	}
	stands := state.Observation.Stands(o.now)
	outcome, err := m.Forecast(ctx, state, kcp, plan.Assumptions{Approved: true, Expedited: o.now})
	p := plugin.Proposal{Outcome: &outcome, Done: fmt.Sprintf("%s revision %s of %s.", done, revision, name)}
	if len(outcome.Gates) > 0 {
		p.Done += " It still waits at: " + strings.Join(outcome.GateReasons(), ", ") + "."
	}
	if o.revision == "" {
		p.Question = verb + " revision " + revision + "?"
	}
	p.CarryOut = func(ctx context.Context) error { return o.write(ctx, m, kcp, key, revision, stands) }
	return p, err
}

// write sets the annotation with this key. Stands is true if an approval that is there already is still good.
func (o *options) write(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane, key, revision string, stands bool) error {
	var stale []string
	// An approval is new only if its edit sets the annotation, so one that is spent or was for other content goes first.
	if kcp.Annotations[key] == revision && !stands {
		stale = append(stale, key)
	}
	// A reason goes on record only if the approving edit sets it, so the same words from last time must go first.
	if o.reason != "" && kcp.Annotations[v1alpha1.ApprovalReasonAnnotation] == o.reason {
		stale = append(stale, v1alpha1.ApprovalReasonAnnotation)
	}
	for _, key := range stale {
		if err := m.PatchAsShown(ctx, kcp, func(kcp *plugin.ControlPlane) { delete(kcp.Annotations, key) }); err != nil {
			return err
		}
	}
	err := m.PatchAsShown(ctx, kcp, func(kcp *plugin.ControlPlane) {
		metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, revision)
		delete(kcp.Annotations, v1alpha1.ApprovalReasonAnnotation)
		if o.reason != "" {
			kcp.Annotations[v1alpha1.ApprovalReasonAnnotation] = o.reason
		}
	})
	// A patch that changes nothing leaves an earlier approval to its owner, which may be one that Flux strips.
	if err == nil && kcp.Annotations[key] == revision {
		return m.ApplyAnnotation(ctx, kcp, key, &revision)
	}
	return err
}
