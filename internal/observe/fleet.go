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
	var index *fleet.Index
	switch {
	case from == PastCacheWithStages && state.awaitsStage():
		index = o.listFleet(ctx, o.Live, state)
	case o.Fleet != nil && o.Fleet.Synced():
		index = o.Fleet.Index
	default:
		index = o.listFleet(ctx, o.Cached, state)
	}
	if index == nil {
		return
	}
	state.readStages(index)
	if outdated {
		s.Fleet.Peers = index.Peers(state.policies, client.ObjectKeyFromObject(state.KCP), s.JustArrived())
	}
	if outdated && from != fromCache && s.Record.Claim {
		o.confirmSlots(ctx, state)
	}
}

// listFleet builds an index from lists. It returns nil if they cannot be read.
func (o *Observer) listFleet(ctx context.Context, reader client.Reader, state *State) *fleet.Index {
	var controlPlanes controlplanev1.KubeadmControlPlaneList
	if err := reader.List(ctx, &controlPlanes, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		fleetUnreadable(ctx, state, "The other control planes", err)
		return nil
	}
	var clusters clusterv1.ClusterList
	if err := reader.List(ctx, &clusters, client.InNamespace(o.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		fleetUnreadable(ctx, state, "The other Clusters", err)
		return nil
	}
	naming := map[client.ObjectKey][]*clusterv1.Cluster{}
	for i := range clusters.Items {
		for _, request := range wake.ControlPlaneOf(ctx, &clusters.Items[i]) {
			naming[request.NamespacedName] = append(naming[request.NamespacedName], &clusters.Items[i])
		}
	}
	index := fleet.New(state.policies)
	for i := range controlPlanes.Items {
		kcp := &controlPlanes.Items[i]
		if candidates := naming[client.ObjectKeyFromObject(kcp)]; len(candidates) > 0 {
			index.Add(o.member(ctx, state, kcp, fleet.ClusterOf(kcp, candidates)))
		}
	}
	return index
}

// member reads a namespace only if some policy goes by its labels, since outside the manager each is a request.
func (o *Observer) member(ctx context.Context, state *State, kcp *controlPlane, cluster *clusterv1.Cluster) fleet.Member {
	var subject policy.Subject
	if slices.ContainsFunc(state.policies, func(p policy.Policy) bool { return p.Namespaces != nil }) {
		var err error
		if subject, err = o.subjectOf(ctx, cluster); err != nil {
			fleetUnreadable(ctx, state, "The namespaces", err)
		}
	}
	return Member(kcp, cluster, subject.NamespaceLabels)
}

// confirmSlots adds, to the reading that may turn a claim into a slot, every claim and slot stored before that reading.
// The index may lag, so the API server is asked, for the few control planes with the label that is stored with either.
// One that only the index shows with a slot still counts: it may have taken that slot before there was such a label.
func (o *Observer) confirmSlots(ctx context.Context, state *State) {
	var holders controlplanev1.KubeadmControlPlaneList
	if err := o.Live.List(ctx, &holders, client.InNamespace(o.Namespace), client.HasLabels{v1alpha1.SlotLabel}); err != nil {
		fleetUnreadable(ctx, state, "The other control planes", err)
		return
	}
	live := fleet.New(state.policies)
	for i := range holders.Items {
		kcp := &holders.Items[i]
		cluster, err := util.GetOwnerCluster(ctx, o.Cached, kcp.ObjectMeta)
		if client.IgnoreNotFound(err) != nil {
			fleetUnreadable(ctx, state, "The other Clusters", err)
		} else if cluster != nil {
			live.Add(o.member(ctx, state, kcp, cluster))
		}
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
