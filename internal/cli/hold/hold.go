// Package hold is kubectl keelson hold and resume.
package hold

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

var holdField = gitops.Annotation(v1alpha1.HoldAnnotation)

// Command returns kubectl keelson hold.
func Command(a *plugin.App) *cobra.Command {
	var reason string
	s := &plugin.Steering{Verb: "Hold"}
	s.Propose = func(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane) (plugin.Proposal, error) {
		p := proposeHold(m, kcp, reason)
		if s.Many() {
			p.Outcome = forecastHeld(ctx, m, kcp, reason)
		}
		return p, m.RequireKeelson("hold")
	}
	cmd := &cobra.Command{
		Use:   "hold",
		Short: "Start no replacement until resume",
		Long: `Start no replacement until resume. One that has begun is finished, and repair
and scaling go on.`,
		Example: `  kubectl keelson hold prod --reason="year-end freeze"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "set by kubectl keelson hold", "Why, for status.")
	return a.Steer(cmd, s)
}

// forecastHeld says what a hold would keep waiting. A hold is always safe, so a forecast that fails does not prevent one.
func forecastHeld(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane, reason string) *report.Outcome {
	held := kcp.DeepCopy()
	metav1.SetMetaDataAnnotation(&held.ObjectMeta, v1alpha1.HoldAnnotation, reason)
	outcome, _, err := m.ForecastEdit(ctx, plugin.Edit{Before: kcp, After: held})
	if err != nil {
		return &report.Outcome{Namespace: kcp.Namespace, Name: kcp.Name, Notes: []string{fmt.Sprintf("Cannot tell what waits: %v.", err)}}
	}
	return &outcome
}

func proposeHold(m *plugin.Management, kcp *plugin.ControlPlane, reason string) plugin.Proposal {
	name := client.ObjectKeyFromObject(kcp)
	done := fmt.Sprintf("%s is on hold. A replacement that has begun is finished, and repair and scaling go on.", name)
	// Git or the topology would write its own reason back, become the only owner, and take this hold away with its own.
	if byTopology, _ := gitops.HandedDown(kcp, holdField); byTopology || gitops.Applier(kcp, holdField) != "" {
		reason = kcp.Annotations[v1alpha1.HoldAnnotation]
		done = fmt.Sprintf("%s is on hold already, and keeps its reason (%q). It now stays so until resume, even if that hold is lifted.",
			name, reason)
	}
	set := func(ctx context.Context) error { return m.ApplyAnnotation(ctx, kcp, v1alpha1.HoldAnnotation, &reason) }
	return plugin.Proposal{CarryOut: set, Done: done}
}

// ResumeCommand returns kubectl keelson resume.
func ResumeCommand(a *plugin.App) *cobra.Command {
	return a.Steer(&cobra.Command{
		Use:   "resume",
		Short: "Lift a hold",
		Long: `Lift the hold on a control plane and on its Cluster, and show what happens next.
RolloutPolicies still apply. If Git, a topology or a ClusterClass would put a
hold back, it lifts none and says where to lift that one.`,
	}, &plugin.Steering{Verb: "Resume", Propose: proposeResume})
}

func proposeResume(ctx context.Context, m *plugin.Management, kcp *plugin.ControlPlane) (plugin.Proposal, error) {
	owner, err := m.Owner(ctx, kcp)
	if err != nil {
		return plugin.Proposal{}, err
	}
	cluster := cmp.Or(owner, &clusterv1.Cluster{})
	name, holds := client.ObjectKeyFromObject(kcp), observe.Holds(kcp, cluster)
	if len(holds) == 0 {
		return plugin.Proposal{Done: fmt.Sprintf("%s is not on hold: kubectl keelson status %s shows what it waits for.", name, kcp.Name)}, nil
	}
	if places := holdsThatReturn(holds, kcp, cluster); len(places) > 0 {
		return leaveToGit(m, kcp, places)
	}

	e, err := m.TryEdit(ctx, kcp, func(kcp *plugin.ControlPlane) { delete(kcp.Annotations, v1alpha1.HoldAnnotation) })
	if err != nil {
		return plugin.Proposal{}, err
	}
	if owner != nil {
		e.Cluster = owner.DeepCopy()
		delete(e.Cluster.Annotations, v1alpha1.HoldAnnotation)
	}
	p, err := m.ProposeEdit(ctx, e, "", name.String()+" is no longer on hold.")
	liftOwn := p.CarryOut
	p.CarryOut = func(ctx context.Context) error {
		_, clusterHeld := cluster.Annotations[v1alpha1.HoldAnnotation]
		if err := liftOwn(ctx); err != nil || !clusterHeld {
			return err
		}
		if err := apply.RemoveAnnotation(ctx, m.Client, e.Cluster, v1alpha1.HoldAnnotation, plugin.FieldOwner); err != nil {
			return fmt.Errorf("%s is still on hold, because Cluster %s was not changed: %s", name, cluster.Name, plugin.Refusal(err))
		}
		return nil
	}
	return p, err
}

// leaveToGit ends in an error that says where to lift the holds that would be put back.
func leaveToGit(m *plugin.Management, kcp *plugin.ControlPlane, places []string) (plugin.Proposal, error) {
	stillHeld := func(outcome string) error {
		return fmt.Errorf("%s is still on hold, and %s: remove the annotation %s from %s. Then run resume again, for any hold that is left",
			client.ObjectKeyFromObject(kcp), outcome, v1alpha1.HoldAnnotation, strings.Join(places, ", and from "))
	}
	// Flux stays an owner of a shared hold that has left Git, because it sees no difference to apply. As the only owner it does.
	ownedByPlugin := slices.Contains(gitops.Managers(kcp, holdField), plugin.AnnotationManager(v1alpha1.HoldAnnotation))
	if gitops.Applier(kcp, holdField) == "" || !ownedByPlugin {
		return plugin.Proposal{}, stillHeld("nothing was changed")
	}
	return plugin.Proposal{CarryOut: func(ctx context.Context) error {
		return cmp.Or(m.ApplyAnnotation(ctx, kcp, v1alpha1.HoldAnnotation, nil),
			stillHeld("the control plane's hold is now left to Git, whose next sync lifts it if the source no longer has it"))
	}}, nil
}

// holdsThatReturn names the place of each hold that would be put back, by which time a rollout would have begun.
func holdsThatReturn(holds []plan.Hold, kcp *plugin.ControlPlane, cluster *clusterv1.Cluster) (places []string) {
	for _, hold := range holds {
		var applier string
		switch hold.Source {
		case plan.OnControlPlane:
			applier = gitops.Applier(kcp, holdField)
		case plan.OnCluster:
			applier = gitops.Applier(cluster, holdField)
		case plan.InTopology:
			applier = gitops.Applier(cluster, gitops.Annotation(v1alpha1.HoldAnnotation, "spec", "topology", "controlPlane"))
		case plan.InClass:
		}
		if applier != "" {
			places = append(places, fmt.Sprintf("%s, in the source that %s applies", hold.Place(), applier))
		} else if hold.Source == plan.InTopology || hold.Source == plan.InClass {
			places = append(places, hold.Place())
		}
	}
	return places
}
