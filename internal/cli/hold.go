package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

var holdField = gitops.Annotation(v1alpha1.HoldAnnotation)

func (a *app) holdCommand() *cobra.Command {
	var reason string
	s := &steering{verb: "Hold"}
	s.propose = func(ctx context.Context, m *management, kcp *controlplanev1.KubeadmControlPlane) (proposal, error) {
		p := proposal{carryOut: func(ctx context.Context) (string, error) { return m.hold(ctx, kcp, reason) }}
		if s.many() {
			p.outcome = new(m.forecastHeld(ctx, kcp, reason))
		}
		return p, m.requireKeelson("hold")
	}
	cmd := &cobra.Command{
		Use:   "hold",
		Short: "Start no replacement until resume",
		Long: `Start no replacement until resume. One that has begun is finished, and repair
and scaling go on.`,
		Example: `  kubectl keelson hold prod --reason="year-end freeze"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "set by kubectl keelson hold", "Why, for status.")
	return a.steer(cmd, s)
}

// forecastHeld says what a hold would keep waiting. A hold is always safe, so a forecast that fails does not prevent one.
func (m *management) forecastHeld(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, reason string) report.Outcome {
	held := kcp.DeepCopy()
	metav1.SetMetaDataAnnotation(&held.ObjectMeta, v1alpha1.HoldAnnotation, reason)
	outcome, err := m.planEdit(ctx, edit{before: kcp, after: held})
	if err != nil {
		return report.Outcome{Namespace: kcp.Namespace, Name: kcp.Name, Notes: []string{fmt.Sprintf("Cannot tell what waits: %v.", err)}}
	}
	return outcome
}

func (m *management) hold(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, reason string) (string, error) {
	// Git or the topology would write its own reason back, become the only owner, and take this hold away with its own.
	byTopology, _ := gitops.HandedDown(kcp, holdField)
	done := fmt.Sprintf("%s is on hold. A replacement that has begun is finished, and repair and scaling go on.", client.ObjectKeyFromObject(kcp))
	if byTopology || gitops.Applier(kcp, holdField) != "" {
		reason = kcp.Annotations[v1alpha1.HoldAnnotation]
		done = fmt.Sprintf("%s is on hold already, and keeps its reason (%q). It now stays so until resume, even if that hold is lifted.", client.ObjectKeyFromObject(kcp), reason)
	}
	return done, m.ownAnnotation(ctx, kcp, v1alpha1.HoldAnnotation, reason)
}

func (a *app) resumeCommand() *cobra.Command {
	return a.steer(&cobra.Command{
		Use:   "resume",
		Short: "Lift a hold",
		Long: `Lift the hold on a control plane and on its Cluster, and show what happens next.
RolloutPolicies still apply. If Git, a topology or a ClusterClass would put a
hold back, it lifts none and says where to lift that one.`,
	}, &steering{verb: "Resume", propose: proposeResume})
}

func proposeResume(ctx context.Context, m *management, kcp *controlplanev1.KubeadmControlPlane) (proposal, error) {
	cluster, err := m.owner(ctx, kcp)
	if err != nil {
		return proposal{}, err
	}
	owned := cluster != nil
	if !owned {
		cluster = &clusterv1.Cluster{}
	}
	name, holds := client.ObjectKeyFromObject(kcp), observe.Holds(kcp, cluster)
	if len(holds) == 0 {
		return nothingToDo("%s is not on hold: kubectl keelson status %s shows what it waits for.", name, kcp.Name), nil
	}
	if places := holdsThatReturn(holds, kcp, cluster); len(places) > 0 {
		return m.leaveToGit(kcp, places)
	}

	lift := func(kcp *controlplanev1.KubeadmControlPlane) { delete(kcp.Annotations, v1alpha1.HoldAnnotation) }
	e, err := m.tryEdit(ctx, kcp, lift)
	if err != nil {
		return proposal{}, err
	}
	if owned {
		e.cluster = cluster.DeepCopy()
		delete(e.cluster.Annotations, v1alpha1.HoldAnnotation)
	}
	p, err := m.proposeEdit(ctx, e, lift, "", name.String()+" is no longer on hold.")
	if _, held := cluster.Annotations[v1alpha1.HoldAnnotation]; held {
		liftOwn := p.carryOut
		p.carryOut = func(ctx context.Context) (string, error) {
			done, err := liftOwn(ctx)
			if err != nil {
				return "", err
			}
			if err := apply.RemoveAnnotation(ctx, m.client, e.cluster, v1alpha1.HoldAnnotation, fieldOwner); err != nil {
				return "", fmt.Errorf("%s is still on hold, because Cluster %s was not changed: %s", name, cluster.Name, refusal(err))
			}
			return done, nil
		}
	}
	return p, err
}

// leaveToGit ends in an error that says where to lift the holds that would be put back.
func (m *management) leaveToGit(kcp *controlplanev1.KubeadmControlPlane, places []string) (proposal, error) {
	stillHeld := func(outcome string) error {
		return fmt.Errorf("%s is still on hold, and %s: remove the annotation %s from %s. Then run resume again, for any hold that is left",
			client.ObjectKeyFromObject(kcp), outcome, v1alpha1.HoldAnnotation, strings.Join(places, ", and from "))
	}
	// Flux stays an owner of a shared hold that has left Git, because it sees no difference to apply. As the only owner it does.
	if gitops.Applier(kcp, holdField) == "" || !slices.Contains(gitops.Managers(kcp, holdField), annotationManager(v1alpha1.HoldAnnotation)) {
		return proposal{}, stillHeld("nothing was changed")
	}
	return proposal{carryOut: func(ctx context.Context) (string, error) {
		return "", cmp.Or(m.disownAnnotation(ctx, kcp, v1alpha1.HoldAnnotation),
			stillHeld("the control plane's hold is now left to Git, whose next sync lifts it if the source no longer has it"))
	}}, nil
}

// holdsThatReturn names the place of each hold that would be put back, by which time a rollout would have begun.
func holdsThatReturn(holds []plan.Hold, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (places []string) {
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
