// Package approve is kubectl keelson approve.
package approve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/record/approval"
)

type options struct {
	// revision is the one that the user has reviewed, if they named one.
	revision string
	reason   string
	now      bool
	// versionOnly and withoutSnapshot are the terms of now.
	versionOnly, withoutSnapshot bool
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
own. While only workers wait, their change is the one that is approved.
It also lets through what needs new Machines under inPlace: Require, and has
an update in place that failed tried again.

--now also lets it past freezes, windows and promotion. The version rules, a
hold, the soak, the budget and a halt still apply.

--version-only rolls the running revision to the new version, and leaves the
rest of the change held. --without-snapshot starts an upgrade without the
snapshot that an EtcdPolicy waits for.`,
		Example: `  kubectl keelson approve prod
  kubectl keelson approve prod --revision=3f9c2a71be
  kubectl keelson approve -A -l env=production --now --reason="a CVE"`,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case o.now && strings.TrimSpace(o.reason) == "":
				return errors.New("--now goes past freezes and promotion, so it must be on record why: add --reason")
			case !o.now && (o.versionOnly || o.withoutSnapshot):
				return errors.New("--version-only and --without-snapshot are for an emergency: add --now and --reason")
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
	cmd.Flags().BoolVar(&o.versionOnly, "version-only", false, "With --now, leave all but the version held.")
	cmd.Flags().BoolVar(&o.withoutSnapshot, "without-snapshot", false, "With --now, wait for no snapshot of etcd.")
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
	name, s := client.ObjectKeyFromObject(kcp), &state.Observation
	subject, err := o.subject(s, kcp.Name)
	if err != nil {
		return plugin.Proposal{}, err
	}
	// A tenant may not read the policy that asks for a second approval. The controller has said so, though.
	needsReplacement := func(gate plan.ShutGate) bool { return gate.Reason == v1alpha1.NeedsReplacementReason }
	awaitsAnother := s.AwaitsNewApproval() || slices.ContainsFunc(record.StatusOf(kcp).Gates, needsReplacement)
	if why := o.nothingToDo(s, subject, awaitsAnother); why != "" {
		return plugin.Proposal{Done: fmt.Sprintf("%s has nothing to approve: %s.", name, why)}, nil
	}
	given := approval.Approval{
		Revision: subject.Name, Digest: subject.Digest, At: s.Now,
		Expedited: o.now, VersionOnly: o.versionOnly, WithoutSnapshot: o.withoutSnapshot,
	}
	// Cluster API writes nothing to a control plane that has further steps of an upgrade to come.
	topology := state.Cluster.Spec.Topology
	inTopology := topology.ControlPlane.Metadata.Annotations[given.Key()]
	if inTopology != "" && inTopology != given.Value() && topology.Version == kcp.Spec.Version {
		return plugin.Proposal{}, fmt.Errorf("%s was not changed, since Cluster API would put back the %s of "+
			"spec.topology.controlPlane.metadata in Cluster %s: set that to %s, or remove it and approve again",
			name, given.Key(), state.Cluster.Name, given.Value())
	}
	stands := s.Stands(o.now) && !awaitsAnother
	outcome, err := forecast(ctx, m, state, kcp, given)
	verb, done, what := "Approve", "Approved", describe(given)
	if o.now {
		verb, done = "Expedite", "Expedited"
	}
	p := plugin.Proposal{Outcome: &outcome, Done: fmt.Sprintf("%s %s of %s.", done, what, name)}
	if o.withoutSnapshot {
		what += ", without a snapshot of etcd"
	}
	if len(outcome.Gates) > 0 {
		p.Done += " It still waits at: " + strings.Join(outcome.GateReasons(), ", ") + "."
	}
	if o.revision == "" {
		p.Question = verb + " " + what + "?"
	}
	p.CarryOut = func(ctx context.Context) error { return o.write(ctx, m, kcp, given.Key(), given.Value(), stands) }
	return p, err
}

func isOfWorkers(name string) bool { return strings.HasPrefix(name, plan.WorkerChangePrefix) }

// subject returns what is to be approved: the spec's revision, or the change of the workers.
func (o *options) subject(s *plan.Observation, kcp string) (plan.Revision, error) {
	const review = ": review that one with kubectl keelson plan "
	spec, workers := s.Spec.Whole(), plan.Revision{Name: s.WorkerChange()}
	onlyWorkersWait := spec.Name == s.Admitted.Name && !s.RollsOutAdmitted() && s.WorkersWait() && len(s.AwaitedPolicies()) == 0
	switch {
	case o.revision == workers.Name, o.revision == "" && onlyWorkersWait:
		return workers, nil
	case isOfWorkers(o.revision):
		return spec, fmt.Errorf("--revision is %s, but the workers of %s are at change %s"+review+"%[2]s", o.revision, kcp, workers.Name)
	case o.revision != "" && o.revision != spec.Name && o.revision != spec.Digest:
		return spec, fmt.Errorf("--revision is %s, but the spec of %s is revision %s"+review+"%[2]s", o.revision, kcp, spec.Name)
	}
	return spec, nil
}

// nothingToDo says why an approval would let nothing through. It is empty if it would.
func (o *options) nothingToDo(s *plan.Observation, subject plan.Revision, awaitsAnother bool) string {
	// A freeze or a window also stops a rollout that has begun, so an emergency can be about the admitted revision.
	underWay := s.RollsOutAdmitted() || len(s.AwaitedPolicies()) > 0
	otherVersion := func(m plan.Machine) bool { return !m.Version.Equals(subject.Version) }
	switch {
	case o.versionOnly && (isOfWorkers(subject.Name) || !slices.ContainsFunc(s.Machines, otherVersion)):
		return "no version of its control plane waits, so drop --version-only"
	case isOfWorkers(subject.Name) && !s.WorkersWait():
		return "no change of its workers waits"
	case subject.Name == s.Admitted.Name && (!o.now || !underWay) && !awaitsAnother:
		return "revision " + subject.Name + " is already admitted"
	}
	return ""
}

func describe(given approval.Approval) string {
	switch {
	case isOfWorkers(given.Revision):
		return "change " + given.Revision
	case given.VersionOnly:
		return "only the version of revision " + given.Revision
	}
	return "revision " + given.Revision
}

// forecast says what would follow from an approval.
func forecast(
	ctx context.Context, m *plugin.Management, state *observe.State, kcp *plugin.ControlPlane, given approval.Approval,
) (report.Outcome, error) {
	if given.Value() == state.Spec.Name {
		return m.Forecast(ctx, state, kcp, plan.Assumptions{Approved: true, Expedited: given.Expedited})
	}
	// Any other approval changes what the gates are asked about, so the control plane is read again as it would be stored.
	approved := kcp.DeepCopy()
	metav1.SetMetaDataAnnotation(&approved.ObjectMeta, given.Key(), given.Value())
	approved.Annotations[v1alpha1.ApprovalsAnnotation] = append(approval.Log{given}, approval.Read(kcp.Annotations)...).Encode()
	state, err := m.Observe(ctx, plugin.Edit{After: approved})
	if err != nil {
		return report.Outcome{}, err
	}
	return m.Forecast(ctx, state, kcp, plan.Assumptions{})
}

// write sets the annotation with this key. Stands is true if an approval that is there already is still good.
func (o *options) write(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane, key, value string, stands bool) error {
	var stale []string
	// An approval is new only if its edit sets the annotation, so one that is spent or was for other content goes first.
	if kcp.Annotations[key] == value && !stands {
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
		metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
		delete(kcp.Annotations, v1alpha1.ApprovalReasonAnnotation)
		if o.reason != "" {
			kcp.Annotations[v1alpha1.ApprovalReasonAnnotation] = o.reason
		}
	})
	// A patch that changes nothing leaves an earlier approval to its owner, which may be one that Flux strips.
	if err == nil && kcp.Annotations[key] == value {
		return m.ApplyAnnotation(ctx, kcp, key, &value)
	}
	return err
}
