package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// peers reads the control planes that compete for the same slots. The cache will do until the control plane has stored
// a claim. The reading that may turn a claim into a slot must see every claim and slot stored before it.
func (o *Observer) peers(ctx context.Context, state *State, all []policy.Policy, from freshness) {
	s := &state.Observation
	if len(s.Fleet.Policies) == 0 || !slices.ContainsFunc(s.Verdicts(), plan.Verdict.Outdated) {
		return
	}
	var cached controlplanev1.KubeadmControlPlaneList
	if err := o.Cached.List(ctx, &cached, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		fleetUnreadable(ctx, state, "The other control planes", err)
		return
	}
	var others []*metav1.ObjectMeta
	queued := map[types.UID]bool{}
	for i := range cached.Items {
		kcp := &cached.Items[i]
		if others = append(others, &kcp.ObjectMeta); plan.Queues(conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition)) {
			queued[kcp.UID] = true
		}
	}
	if from == pastCache && s.Record.Claim {
		live := metav1.PartialObjectMetadataList{}
		live.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlaneList"))
		if err := o.Live.List(ctx, &live, client.InNamespace(o.Namespace)); err != nil {
			fleetUnreadable(ctx, state, "The other control planes", err)
			return
		}
		others = nil
		for i := range live.Items {
			others = append(others, &live.Items[i].ObjectMeta)
		}
	}
	for _, kcp := range others {
		o.addPeer(ctx, state, all, kcp, queued[kcp.UID])
	}
	slices.SortFunc(s.Fleet.Peers, func(a, b plan.Peer) int { return cmp.Compare(a.Name, b.Name) })
}

// policies sets the policies that select the Cluster, and returns every policy that can be read.
func (o *Observer) policies(ctx context.Context, reader client.Reader, state *State) []policy.Policy {
	if o.PoliciesCached == nil || !o.PoliciesCached.Load() {
		reader = o.Live
	}
	var list v1alpha1.RolloutPolicyList
	err := reader.List(ctx, &list)
	if err != nil && (!o.WithoutPolicies || !meta.IsNoMatchError(err)) {
		fleetUnreadable(ctx, state, "RolloutPolicies", err)
		return nil
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.RolloutPolicy) int { return cmp.Compare(a.Name, b.Name) })
	fleet := &state.Observation.Fleet
	var all []policy.Policy
	for i := range list.Items {
		p, errs := policy.Parse(&list.Items[i])
		selects := p.Selects(state.Cluster.Labels)
		switch {
		case len(errs) == 0 && selects:
			fleet.Policies = append(fleet.Policies, p)
			fallthrough
		case len(errs) == 0:
			all = append(all, p)
		case selects:
			fleet.Unreadable = fmt.Sprintf("No rollout starts until RolloutPolicy %s is corrected or deleted: %v", p.Name, errs[0])
		}
	}
	return all
}

func fleetUnreadable(ctx context.Context, state *State, what string, err error) {
	log.FromContext(ctx).Error(err, "Cannot read what RolloutPolicy needs")
	state.Observation.Fleet.Unreadable = what + " cannot be read, and no rollout starts until they can: check that Keelson's CRDs and ClusterRole are installed, and see its log"
}

// addPeer adds a control plane that holds a slot, claims one or queues for one.
func (o *Observer) addPeer(ctx context.Context, state *State, all []policy.Policy, kcp *metav1.ObjectMeta, queued bool) {
	record := ReadRecord(kcp)
	peer := plan.Peer{Name: kcp.Namespace + "/" + kcp.Name, Started: record.Replacement.Started, Claims: record.Claim}
	// A claim is stored before the condition that would show its owner in the queue.
	queued = queued || peer.Claims
	if peer.Name == state.Observation.Name || !kcp.DeletionTimestamp.IsZero() || (peer.Started.IsZero() && !queued) {
		return
	}
	cluster, err := util.GetOwnerCluster(ctx, o.Cached, *kcp)
	if client.IgnoreNotFound(err) != nil {
		fleetUnreadable(ctx, state, "The other Clusters", err)
	}
	if cluster == nil {
		return
	}
	if queued && !annotations.IsPaused(cluster, kcp) {
		peer.WaitingSince = record.WaitingSince
	}
	peer.Policies = slices.DeleteFunc(slices.Clone(all), func(p policy.Policy) bool { return !p.Selects(cluster.Labels) })
	state.Observation.Fleet.Peers = append(state.Observation.Fleet.Peers, peer)
}
