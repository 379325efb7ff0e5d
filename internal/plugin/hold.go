package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/gitops"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

var holdField = gitops.Annotation(v1alpha1.HoldAnnotation)

func (a *app) holdCommand() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "hold NAME",
		Short: "Start no replacement until resume",
		Long: `Start no replacement until resume. One that has begun is finished, and repair
and scaling go on.`,
		Example: `  kubectl keelson hold prod --reason="year-end freeze"`,
		Args:    oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			return a.hold(ctx, m, name, reason)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "set by kubectl keelson hold", "Why, for status.")
	return cmd
}

func (a *app) hold(ctx context.Context, m *management, name, reason string) error {
	if err := m.requireKeelson("hold"); err != nil {
		return err
	}
	kcp, err := m.controlPlane(ctx, name)
	if err != nil {
		return err
	}
	// Git or the topology would write its own reason back, become the only owner, and take this hold away with its own.
	byTopology, _ := gitops.HandedDown(kcp, holdField)
	shared := byTopology || gitops.Applier(kcp, holdField) != ""
	if shared {
		reason = kcp.Annotations[v1alpha1.HoldAnnotation]
	}
	if err := m.ownAnnotation(ctx, kcp, v1alpha1.HoldAnnotation, reason); err != nil {
		return err
	}
	if shared {
		return a.say("%s is on hold already, and keeps its reason (%q). It now stays so until resume, even if that hold is lifted.", client.ObjectKeyFromObject(kcp), reason)
	}
	return a.say("%s is on hold. A replacement that has begun is finished, and repair and scaling go on.", client.ObjectKeyFromObject(kcp))
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume NAME",
		Short: "Lift a hold",
		Long: `Lift the hold on a control plane and on its Cluster, and show what happens next.
RolloutPolicies still apply. If Git, a topology or a ClusterClass would put a
hold back, it lifts none and says where to lift that one.`,
		Args: oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(a.resume),
	}
}

func (a *app) resume(ctx context.Context, m *management, name string) error {
	kcp, err := m.controlPlane(ctx, name)
	if err != nil {
		return err
	}
	cluster, err := m.owner(ctx, kcp)
	if err != nil {
		return err
	}
	owned := cluster != nil
	if !owned {
		cluster = &clusterv1.Cluster{}
	}
	holds := observe.ManualHolds(kcp, cluster)
	if len(holds) == 0 {
		return a.say("%s is not on hold: kubectl keelson status %s shows what it waits for.", client.ObjectKeyFromObject(kcp), kcp.Name)
	}
	if places := holdsThatReturn(holds, kcp, cluster); len(places) > 0 {
		outcome := "nothing was changed"
		// Flux stays an owner of a shared hold that has left Git, because it sees no difference to apply. As the only owner it does.
		if gitops.Applier(kcp, holdField) != "" && slices.Contains(gitops.Managers(kcp, holdField), annotationManager(v1alpha1.HoldAnnotation)) {
			if err := m.disownAnnotation(ctx, kcp, v1alpha1.HoldAnnotation); err != nil {
				return err
			}
			outcome = "the control plane's hold is now left to Git, whose next sync lifts it if the source no longer has it"
		}
		return fmt.Errorf("%s is still on hold, and %s: remove the annotation %s from %s. Then run resume again, for any hold that is left",
			client.ObjectKeyFromObject(kcp), outcome, v1alpha1.HoldAnnotation, strings.Join(places, ", and from "))
	}

	lift := func(kcp *controlplanev1.KubeadmControlPlane) { delete(kcp.Annotations, v1alpha1.HoldAnnotation) }
	e, err := m.tryEdit(ctx, kcp, lift)
	if err != nil {
		return err
	}
	if owned {
		e.cluster = cluster.DeepCopy()
		delete(e.cluster.Annotations, v1alpha1.HoldAnnotation)
	}
	if made, err := a.makeEdit(ctx, m, e, consent{yes: true}, "", lift); !made {
		return err
	}
	if _, held := cluster.Annotations[v1alpha1.HoldAnnotation]; held {
		if err := m.client.Patch(ctx, e.cluster, client.MergeFrom(cluster), fieldOwner); err != nil {
			return fmt.Errorf("%s is still on hold, because Cluster %s was not changed: %s", client.ObjectKeyFromObject(kcp), cluster.Name, refusal(err))
		}
	}
	return a.say("%s is no longer on hold.", client.ObjectKeyFromObject(kcp))
}

// holdsThatReturn names the place of each hold that would be put back, by which time a rollout would have begun.
func holdsThatReturn(holds []plan.ManualHold, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (places []string) {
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
