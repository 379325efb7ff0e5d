package observe

import (
	"cmp"
	"context"
	"slices"

	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// stages reads the earlier stages that a pending revision must have gone through. The reading that may admit the
// revision goes past the cache, so that a stall which has just begun there is seen.
func (o *Observer) stages(ctx context.Context, reader client.Reader, state *State, all []policy.Policy) {
	s, labels := &state.Observation, state.Cluster.Labels
	selects := func(p policy.Policy) bool { return p.Selects(labels) }
	for _, own := range s.Fleet.Policies {
		s.Fleet.IsStage = s.Fleet.IsStage || slices.ContainsFunc(all, func(p policy.Policy) bool { return p.After == own.Name })
		if own.After == "" || s.Spec.Name == s.Admitted.Name {
			continue
		}
		stage := plan.Stage{Later: own}
		switch earlier, cyclic := own.Earlier(all); {
		case cyclic:
			stage.Problem = "is part of a cycle: remove one spec.after"
		case len(earlier) == 0:
			stage.Problem = "is missing or invalid, and so promotes nothing: create or correct it, or change spec.after"
		default:
			stage.Within, stage.WithinEarlier = selects(earlier[0]), slices.ContainsFunc(earlier[1:], selects)
			var err error
			if stage.Members, err = o.membersOf(ctx, reader, earlier[0], own, state.Cluster); err != nil {
				fleetUnreadable(ctx, state, "The control planes of RolloutPolicy "+own.After, err)
			}
		}
		s.Fleet.Stages = append(s.Fleet.Stages, stage)
	}
}

func (o *Observer) membersOf(ctx context.Context, reader client.Reader, earlier, later policy.Policy, own *clusterv1.Cluster) (members []plan.StageMember, _ error) {
	var clusters clusterv1.ClusterList
	if err := reader.List(ctx, &clusters, client.InNamespace(o.Namespace), client.MatchingLabelsSelector{Selector: earlier.Selector}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var list controlplanev1.KubeadmControlPlaneList
	if err := reader.List(ctx, &list, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	controlPlanes := map[client.ObjectKey]*controlplanev1.KubeadmControlPlane{}
	for i := range list.Items {
		controlPlanes[client.ObjectKeyFromObject(&list.Items[i])] = &list.Items[i]
	}
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		kcp := controlPlanes[client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}]
		if kcp == nil || cluster.Spec.ControlPlaneRef.Kind != "KubeadmControlPlane" || !cluster.DeletionTimestamp.IsZero() || client.ObjectKeyFromObject(cluster) == client.ObjectKeyFromObject(own) {
			continue
		}
		member := StageMember(kcp, cluster)
		member.AlsoLater = later.Selects(cluster.Labels)
		members = append(members, member)
	}
	// The first in trouble is the one that a wait names, and a stall is what its reader most needs to hear of.
	slices.SortFunc(members, func(a, b plan.StageMember) int {
		return cmp.Or(cmp.Compare(urgency(b.Trouble), urgency(a.Trouble)), cmp.Compare(a.Name, b.Name))
	})
	return members, nil
}

// What keeps a member of a stage from promoting, the least urgent first.
const (
	isUnseen      = "has a change that its controller has yet to see"
	isPending     = "has a change that waits"
	isRolling     = "is rolling out"
	isRefused     = "has a topology that Cluster API fails to apply"
	isPaused      = "is paused"
	isUnavailable = "is not available"
	isStalled     = "has a stalled rollout"
)

func urgency(trouble string) int {
	return slices.Index([]string{isUnseen, isPending, isRolling, isRefused, isPaused, isUnavailable, isStalled}, trouble)
}

// StageMember reads back from a control plane's status and record what its own Decision was.
func StageMember(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) plan.StageMember {
	record, member := ReadRecord(kcp), plan.StageMember{Name: client.ObjectKeyFromObject(kcp).String()}
	if len(kcp.Status.Versions) > 0 {
		member.Version, _ = semver.ParseTolerant(kcp.Status.Versions[0].Version) // One that does not parse is older than any.
	}
	if record.Settled.Revision == record.Admitted {
		member.SettledSince = record.Settled.Time
	}
	switch {
	case conditions.IsTrue(kcp, v1alpha1.RolloutStalledCondition):
		member.Trouble = isStalled
	case annotations.IsPaused(cluster, kcp):
		member.Trouble = isPaused
	case !conditions.IsTrue(kcp, controlplanev1.KubeadmControlPlaneAvailableCondition), conditions.IsTrue(kcp, v1alpha1.OutageCondition):
		// Available stays as last known for a while, which is no ground for a promotion.
		member.Trouble = isUnavailable
	case conditions.IsTrue(kcp, clusterv1.RollingOutCondition), record.Replacement != plan.Replacement{}:
		member.Trouble = isRolling
	case record.Pending != "":
		member.Trouble = isPending
	case kcp.Status.ObservedGeneration != kcp.Generation:
		member.Trouble = isUnseen
	case conditions.GetReason(cluster, clusterv1.ClusterTopologyReconciledCondition) == clusterv1.ClusterTopologyReconciledFailedReason:
		// The change that failed to reach this control plane may be the very one that is to be promoted.
		member.Trouble = isRefused
	}
	return member
}
