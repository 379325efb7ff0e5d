package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

type approveOptions struct {
	// revision is the one that the user has reviewed, if they named one.
	revision string
	reason   string
	now      bool
}

func (a *app) approveCommand() *cobra.Command {
	var o approveOptions
	s := &steering{verb: "Approve", propose: o.propose}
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
			case o.revision != "" && s.many():
				return errors.New("--revision is for one control plane, since each has names of its own: drop it, or drop -l and -A")
			case o.now:
				s.verb = "Expedite"
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&o.revision, "revision", "", "Approve without asking, if this is the pending one's name or digest.")
	cmd.Flags().StringVar(&o.reason, "reason", "", "Why, for the event and for history.")
	cmd.Flags().BoolVar(&o.now, "now", false, "Go past freezes, windows and promotion too.")
	return a.steer(cmd, s)
}

func (o *approveOptions) propose(ctx context.Context, m *management, kcp *controlplanev1.KubeadmControlPlane) (proposal, error) {
	if err := m.requireKeelson("approve"); err != nil {
		return proposal{}, err
	}
	state, err := m.observeStored(ctx, kcp)
	if err != nil {
		return proposal{}, err
	}
	name, revision := client.ObjectKeyFromObject(kcp), state.Spec.Name
	digest := state.Observation.Spec.Digest
	if o.revision != "" && o.revision != revision && o.revision != digest {
		return proposal{}, fmt.Errorf("--revision is %s, but the spec of %s is revision %s: review that one with kubectl keelson plan %[2]s", o.revision, kcp.Name, revision)
	}
	// A freeze or a window also stops a rollout that has begun, so an emergency can be about the admitted revision.
	underWay := state.Observation.RollsOutAdmitted() || len(state.Observation.AwaitedPolicies()) > 0
	if revision == state.Admitted.Name && (!o.now || !underWay) {
		return nothingToDo("%s has nothing to approve: revision %s is already admitted.", name, revision), nil
	}
	key, verb, done := v1alpha1.ApprovedRevisionAnnotation, "Approve", "Approved"
	given := plan.Approval{Revision: revision, Digest: digest, Given: state.Observation.Now}
	stands := state.Observation.Stands(o.now)
	if state.Observation.Approved = given; o.now {
		key, verb, done = v1alpha1.ExpeditedRevisionAnnotation, "Expedite", "Expedited"
		state.Observation.Expedited = given
	}
	outcome, err := m.forecast(ctx, state, kcp)
	if err != nil {
		return proposal{}, err
	}
	done = fmt.Sprintf("%s revision %s of %s.", done, revision, name)
	if len(outcome.Gates) > 0 {
		var shut []string
		for _, gate := range outcome.Gates {
			shut = append(shut, gate.Reason)
		}
		done += " It still waits at: " + strings.Join(shut, ", ") + "."
	}
	p := proposal{outcome: &outcome, carryOut: func(ctx context.Context) (string, error) {
		// An approval is new only if its edit sets the annotation, so one that is spent or was for other content goes first.
		if kcp.Annotations[key] == revision && !stands {
			if err := m.patchAsShown(ctx, kcp, func(kcp *controlplanev1.KubeadmControlPlane) { delete(kcp.Annotations, key) }); err != nil {
				return done, err
			}
		}
		return done, o.write(ctx, m, kcp, key, revision)
	}}
	if o.revision == "" {
		p.question = verb + " revision " + revision + "?"
	}
	return p, nil
}

func (o *approveOptions) write(ctx context.Context, m *management, kcp *controlplanev1.KubeadmControlPlane, key, revision string) error {
	dropReason := func(kcp *controlplanev1.KubeadmControlPlane) {
		delete(kcp.Annotations, v1alpha1.ApprovalReasonAnnotation)
	}
	// A reason goes on record only if the approving edit sets it, so the same words from last time must go first.
	if o.reason != "" && kcp.Annotations[v1alpha1.ApprovalReasonAnnotation] == o.reason {
		if err := m.patchAsShown(ctx, kcp, dropReason); err != nil {
			return err
		}
	}
	err := m.patchAsShown(ctx, kcp, func(kcp *controlplanev1.KubeadmControlPlane) {
		metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, revision)
		if dropReason(kcp); o.reason != "" {
			kcp.Annotations[v1alpha1.ApprovalReasonAnnotation] = o.reason
		}
	})
	// A patch that changes nothing leaves an earlier approval to its owner, which may be one that Flux strips.
	if err == nil && kcp.Annotations[key] == revision {
		return m.ownAnnotation(ctx, kcp, key, revision)
	}
	return err
}
