package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// fleet reads the policies and the peers. A failure is a fact for the planner, since it must not stop repair.
func (o *Observer) fleet(ctx context.Context, reader client.Reader, state *State) {
	all := o.policies(ctx, reader, state)
	s := &state.Observation
	mayRoll := slices.ContainsFunc(s.Machines, func(m plan.Machine) bool {
		return !m.MatchesSpec || s.RestartDue(m) || s.CertificatesExpiring(m)
	})
	if len(s.Fleet.Policies) == 0 || !mayRoll {
		return
	}
	var list controlplanev1.KubeadmControlPlaneList
	if err := o.Cached.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		unreadable(ctx, state, "The other control planes", err)
		return
	}
	for i := range list.Items {
		kcp := &list.Items[i]
		o.addPeer(ctx, state, all, kcp.ObjectMeta, plan.Queues(conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition)))
	}
	slices.SortFunc(s.Fleet.Peers, func(a, b plan.Peer) int { return cmp.Compare(a.Name, b.Name) })
}

// ConfirmSlots adds the slots that the cache has yet to show. Claimed are control planes whose attempt to take one
// went unanswered: they count as holding it.
func (o *Observer) ConfirmSlots(ctx context.Context, state *State, claimed []client.ObjectKey) {
	all := o.policies(ctx, o.Live, state)
	list := metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlaneList"))
	if err := o.Live.List(ctx, &list, client.InNamespace(o.Namespace)); err != nil {
		unreadable(ctx, state, "The other control planes", err)
		return
	}
	for i := range list.Items {
		kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: list.Items[i].ObjectMeta}
		record := ReadRecord(kcp)
		if record.Replacement.Started.IsZero() && slices.Contains(claimed, client.ObjectKeyFromObject(kcp)) {
			record.Replacement.Started = state.Observation.Now
			WriteRecord(kcp, record)
		}
		o.addPeer(ctx, state, all, kcp.ObjectMeta, false)
	}
}

// policies sets the policies that select the Cluster, and returns every policy that can be read.
func (o *Observer) policies(ctx context.Context, reader client.Reader, state *State) []policy.Policy {
	if o.PoliciesCached == nil || !o.PoliciesCached.Load() {
		reader = o.Live
	}
	var list v1alpha1.RolloutPolicyList
	err := reader.List(ctx, &list)
	if err != nil && (!o.WithoutPolicies || !meta.IsNoMatchError(err)) {
		unreadable(ctx, state, "RolloutPolicies", err)
		return nil
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.RolloutPolicy) int { return cmp.Compare(a.Name, b.Name) })
	fleet := &state.Observation.Fleet
	fleet.Policies = nil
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

func unreadable(ctx context.Context, state *State, what string, err error) {
	log.FromContext(ctx).Error(err, "Cannot read what RolloutPolicy needs")
	state.Observation.Fleet.Unreadable = what + " cannot be read, and no rollout starts until they can: check that Keelson's CRDs and ClusterRole are installed, and see its log"
}

// addPeer adds a control plane that holds a slot or queues for one, in place of what was known of it.
func (o *Observer) addPeer(ctx context.Context, state *State, all []policy.Policy, kcp metav1.ObjectMeta, queues bool) {
	record := ReadRecord(&kcp)
	peer := plan.Peer{Name: kcp.Namespace + "/" + kcp.Name, Started: record.Replacement.Started}
	if peer.Name == state.Observation.Name || !kcp.DeletionTimestamp.IsZero() || (peer.Started.IsZero() && !queues) {
		return
	}
	cluster, err := util.GetOwnerCluster(ctx, o.Cached, kcp)
	if client.IgnoreNotFound(err) != nil {
		unreadable(ctx, state, "The other Clusters", err)
	}
	if cluster == nil {
		return
	}
	if queues && !annotations.IsPaused(cluster, &kcp) {
		peer.WaitingSince = record.WaitingSince
	}
	peer.Policies = slices.DeleteFunc(slices.Clone(all), func(p policy.Policy) bool { return !p.Selects(cluster.Labels) })
	fleet := &state.Observation.Fleet
	fleet.Peers = append(slices.DeleteFunc(fleet.Peers, func(known plan.Peer) bool { return known.Name == peer.Name }), peer)
}
