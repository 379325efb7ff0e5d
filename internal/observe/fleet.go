package observe

import (
	"context"
	"slices"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// others reads what the other control planes mean for this one: those that compete for the same slots, and the earlier stages.
func (o *Observer) others(ctx context.Context, state *State, from Freshness) {
	s := &state.Observation
	s.Fleet.IsStage = slices.ContainsFunc(state.policies, func(later policy.Policy) bool {
		return slices.ContainsFunc(s.Fleet.Policies, func(own policy.Policy) bool { return later.After == own.Name })
	})
	outdated := s.WorkersChange() || s.ChangesOnlySettings() || slices.ContainsFunc(s.Verdicts(), plan.Verdict.Outdated)
	if len(s.Fleet.Policies) == 0 || (!outdated && !state.awaitsStage()) {
		return
	}
	confirmsSlot := outdated && from != fromCache && s.Record.Claim
	confirmsStages := from == PastCacheWithStages && state.awaitsStage()
	var holders controlplanev1.KubeadmControlPlaneList
	if confirmsSlot || confirmsStages {
		if err := o.Live.List(ctx, &holders, client.InNamespace(o.Namespace), client.HasLabels{v1alpha1.SlotLabel}); err != nil {
			fleetUnreadable(ctx, state, "The other control planes", err)
			return
		}
	}
	index, err := o.indexOfFleet(ctx, state, confirmsStages, holders.Items)
	if err != nil {
		fleetUnreadable(ctx, state, "The other control planes, their Clusters or their namespaces", err)
		return
	}
	state.readStages(index)
	if outdated {
		s.Fleet.Peers = index.Peers(state.policies, client.ObjectKeyFromObject(state.KCP), s.JustArrived())
	}
	if confirmsSlot {
		o.confirmSlots(ctx, state, holders.Items)
	}
}

// indexOfFleet returns the cheapest index that is fresh enough. The holders of slots have just been read past the cache.
func (o *Observer) indexOfFleet(ctx context.Context, state *State, confirmsStages bool, holders []controlPlane) (*fleet.Index, error) {
	watched := o.Fleet != nil && o.Fleet.Synced()
	switch {
	case confirmsStages && (!watched || o.Fleet.Lags(state.earlierStages(), client.ObjectKeyFromObject(state.KCP), holders)):
		return o.listFleet(ctx, o.Live, state.policies)
	case watched:
		return o.Fleet.Index, nil
	}
	return o.look().index.get(func() (*fleet.Index, error) { return o.listFleet(ctx, o.Cached, state.policies) })
}

// listFleet builds an index from lists.
func (o *Observer) listFleet(ctx context.Context, reader client.Reader, policies []policy.Policy) (*fleet.Index, error) {
	var controlPlanes controlplanev1.KubeadmControlPlaneList
	if err := reader.List(ctx, &controlPlanes, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var clusters clusterv1.ClusterList
	if err := reader.List(ctx, &clusters, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	naming := map[client.ObjectKey][]*clusterv1.Cluster{}
	for i := range clusters.Items {
		for _, request := range wake.ControlPlaneOf(ctx, &clusters.Items[i]) {
			naming[request.NamespacedName] = append(naming[request.NamespacedName], &clusters.Items[i])
		}
	}
	index := fleet.New(policies)
	for i := range controlPlanes.Items {
		kcp := &controlPlanes.Items[i]
		candidates := naming[client.ObjectKeyFromObject(kcp)]
		if len(candidates) == 0 {
			continue
		}
		member, err := o.member(ctx, policies, kcp, fleet.ClusterOf(kcp, candidates))
		if err != nil {
			return nil, err
		}
		index.Add(member)
	}
	return index, nil
}

// member reads a namespace only if some policy goes by its labels, since outside the manager each is a request.
func (o *Observer) member(
	ctx context.Context, policies []policy.Policy, kcp *controlPlane, cluster *clusterv1.Cluster,
) (_ fleet.Member, err error) {
	var subject policy.Subject
	if slices.ContainsFunc(policies, func(p policy.Policy) bool { return p.Namespaces != nil }) {
		subject, err = o.subjectOf(ctx, cluster)
	}
	return Member(kcp, cluster, subject.NamespaceLabels), err
}

// confirmSlots adds, to the reading that may turn a claim into a slot, every claim and slot stored before that reading.
// The index may lag, so the holders are what the API server lists with the label that is stored with either.
// One that only the index shows with a slot still counts: it may have taken that slot before there was such a label.
func (o *Observer) confirmSlots(ctx context.Context, state *State, holders []controlPlane) {
	live := fleet.New(state.policies)
	for i := range holders {
		cluster, err := util.GetOwnerCluster(ctx, o.Cached, holders[i].ObjectMeta)
		if client.IgnoreNotFound(err) != nil {
			fleetUnreadable(ctx, state, "The other Clusters", err)
		}
		if cluster == nil {
			continue
		}
		member, err := o.member(ctx, state.policies, &holders[i], cluster)
		if err != nil {
			fleetUnreadable(ctx, state, "The namespaces", err)
		}
		live.Add(member)
	}
	s := &state.Observation
	peers := &s.Fleet.Peers
	for _, holder := range live.Peers(state.policies, client.ObjectKeyFromObject(state.KCP), s.JustArrived()) {
		*peers = append(slices.DeleteFunc(*peers, func(peer plan.Peer) bool { return peer.Name == holder.Name }), holder)
	}
}

func (state *State) awaitsStage() bool {
	s := &state.Observation
	pending := s.Spec.Name != s.Admitted.Name || s.WorkersWait()
	return pending && slices.ContainsFunc(s.Fleet.Policies, func(p policy.Policy) bool { return p.After != "" })
}

// earlierStages returns the policies that this control plane's own come right after.
func (state *State) earlierStages() (stages []policy.Policy) {
	for _, earlier := range state.policies {
		if slices.ContainsFunc(state.Observation.Fleet.Policies, func(own policy.Policy) bool { return own.After == earlier.Name }) {
			stages = append(stages, earlier)
		}
	}
	return stages
}

// readStages sets the earlier stages that a pending revision must have gone through.
func (state *State) readStages(index *fleet.Index) {
	if !state.awaitsStage() {
		return
	}
	s := &state.Observation
	selects := func(p policy.Policy) bool { return p.Selects(state.subject) }
	s.Fleet.Stages = nil
	for _, own := range s.Fleet.Policies {
		if own.After == "" {
			continue
		}
		stage := plan.Stage{Later: own, Through: s.Topology.Version}
		switch earlier, cyclic := own.Earlier(state.policies); {
		case cyclic:
			stage.Problem = "is part of a cycle: remove one spec.after"
		case len(earlier) == 0:
			stage.Problem = "is missing or invalid, and so promotes nothing: create or correct it, or change spec.after"
		default:
			stage.Within, stage.WithinEarlier = selects(earlier[0]), slices.ContainsFunc(earlier[1:], selects)
			stage.Members = index.StageMembers(state.policies, own, client.ObjectKeyFromObject(state.KCP), s.VersionToPromote(stage))
		}
		s.Fleet.Stages = append(s.Fleet.Stages, stage)
	}
}
