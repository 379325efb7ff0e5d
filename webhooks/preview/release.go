package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
)

// ReleasesUnknown is the warning about a change that could not be examined.
const ReleasesUnknown = "this change may release held rollouts, and Keelson could not work out which: see kubectl keelson status -A"

// Releases asks the planner which held rollouts a change of a policy or a Cluster lets go.
type Releases struct {
	// Cached may lag, and may cover only one namespace.
	Cached, Live client.Client
}

// ByPolicy words what an edit of a policy releases. After is nil for a deletion.
func (r Releases) ByPolicy(ctx context.Context, before, after *v1alpha1.RolloutPolicy) []string {
	var (
		policies v1alpha1.RolloutPolicyList
		clusters clusterv1.ClusterList
	)
	old, _ := policy.Parse(before) // The selector is usable in any case.
	// Live, because one commit often changes several policies.
	err := r.Live.List(ctx, &policies)
	if err == nil {
		err = r.Cached.List(ctx, &clusters, client.MatchingLabelsSelector{Selector: old.Clusters})
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot preview a change of a policy")
		return []string{ReleasesUnknown}
	}
	edited := slices.DeleteFunc(policies.Items, func(p v1alpha1.RolloutPolicy) bool { return p.Name == before.Name })
	if after != nil {
		edited = append(edited, *after)
	}
	observer := &observe.Observer{
		Cached: r.Cached, Live: r.Live, AssumedPolicies: &v1alpha1.RolloutPolicyList{Items: edited}, GatesOnly: true, OneLook: &observe.OneLook{},
	}

	var released, withWorkers, unchecked []string
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		name := client.ObjectKeyFromObject(cluster).String()
		kcp, err := heldControlPlane(ctx, r.Cached, cluster)
		var goes release
		if kcp != nil {
			goes, err = releaseOf(ctx, observer, kcp, cluster)
		}
		if err != nil {
			unchecked = append(unchecked, name)
		}
		if goes.controlPlane {
			released = append(released, name)
		}
		if goes.workers {
			withWorkers = append(withWorkers, name)
		}
	}
	return slices.Concat(
		naming("this change releases the held rollout of %s: %s", released),
		naming("this change releases the held workers of %s: %s", withWorkers),
		naming("this change may release the held rollout of %s that Keelson could not check: %s", unchecked),
	)
}

// ByCluster words what an edit of a Cluster's labels or holds releases.
func (r Releases) ByCluster(ctx context.Context, after *clusterv1.Cluster) []string {
	kcp, err := heldControlPlane(ctx, r.Live, after)
	if kcp != nil {
		err = HandDownHold(ctx, r.Live, kcp, after)
	}
	var goes release
	if kcp != nil && err == nil {
		if goes, err = releaseOf(ctx, &observe.Observer{Cached: r.Cached, Live: r.Live}, kcp, after); err != nil {
			// A shard's webhooks are asked about every namespace.
			goes, err = releaseOf(ctx, &observe.Observer{Cached: r.Live, Live: r.Live}, kcp, after)
		}
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot preview an edit of a Cluster")
		return []string{ReleasesUnknown}
	}
	var warnings []string
	own := []string{client.ObjectKeyFromObject(after).String()}
	if goes.controlPlane {
		warnings = naming("this edit releases the held rollout of %s: %s", own)
	}
	if goes.workers {
		warnings = append(warnings, naming("this edit releases the held workers of %s: %s", own)...)
	}
	return warnings
}

// heldControlPlane returns a Cluster's control plane if a policy or a manual hold keeps it from rolling, and otherwise nil.
func heldControlPlane(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (*controlplanev1.KubeadmControlPlane, error) {
	kcp, ref := &controlplanev1.KubeadmControlPlane{}, cluster.Spec.ControlPlaneRef
	if ref.APIGroup != controlplanev1.GroupVersion.Group || ref.Kind != "KubeadmControlPlane" {
		return nil, nil
	}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ref.Name}, kcp); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	// A preview would take a gate that it cannot see for an open one.
	if reason := record.StatusOf(kcp).HeldBy(); reason == "" || plan.GateOf(reason).Unseen {
		return nil, nil
	}
	return kcp, nil
}

// release says which parts of a held rollout would start, or would come to wait only for what ends by itself.
type release struct{ controlPlane, workers bool }

func releaseOf(
	ctx context.Context, observer *observe.Observer, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster,
) (goes release, _ error) {
	if err := ctx.Err(); err != nil {
		return goes, err
	}
	state, err := observer.Management(ctx, kcp, cluster)
	if err == nil {
		// What this preview cannot read would pass for a gate that stays shut.
		err = errors.Join(state.ReadErrors...)
	}
	if err != nil {
		return goes, err
	}
	s := state.Observation
	opens := func(gates []plan.ShutGate) bool {
		return len(gates) == 0 || awaited(gates) < awaited(record.StatusOf(kcp).Gates)
	}
	goes.workers = slices.ContainsFunc(plan.PredictWorkers(s, plan.Assumptions{}), func(v plan.WorkerVerdict) bool {
		return v.Held && opens(v.Gates)
	})
	s.Deployments = plan.Deployments{}
	forecast := plan.Predict(s, plan.Assumptions{})
	goes.controlPlane = (forecast.Held != nil || len(forecast.Deletes)+len(forecast.Updates) > 0) && opens(forecast.Gates)
	return goes, nil
}

// awaited returns what a rollout waits for, past the gates that open by themselves.
func awaited(gates []plan.ShutGate) (opens plan.Opener) {
	for _, gate := range gates {
		opens = cmp.Or(opens, plan.GateOf(gate.Reason).Opens)
	}
	return opens
}

// naming fills a format with the count and the names of some Clusters. It returns no warning for none.
func naming(format string, clusters []string) []string {
	if len(clusters) == 0 {
		return nil
	}
	slices.Sort(clusters)
	return []string{fmt.Sprintf(format, plan.Count(len(clusters), "cluster"), abridge(clusters))}
}

// HandDownHold gives a control plane the hold that the topology controller will give it after an edit of its Cluster.
// The control plane must have its managedFields, which tell a copied hold from one that was set on it.
func HandDownHold(ctx context.Context, reader client.Reader, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) error {
	const key = v1alpha1.HoldAnnotation
	if !cluster.Spec.Topology.IsDefined() {
		return nil
	}
	machineMetadata := &kcp.Spec.MachineTemplate.ObjectMeta
	delete(machineMetadata.Annotations, key)
	if byTopology, byOthers := gitops.HandedDown(kcp, gitops.Annotation(key)); byTopology && !byOthers {
		delete(kcp.Annotations, key)
	}
	annotations, err := classAnnotations(ctx, reader, cluster)
	if reason, held := util.MergeMap(cluster.Spec.Topology.ControlPlane.Metadata.Annotations, annotations)[key]; held {
		hold := map[string]string{key: reason}
		kcp.Annotations, machineMetadata.Annotations = util.MergeMap(hold, kcp.Annotations), util.MergeMap(hold, machineMetadata.Annotations)
	}
	return err
}

// classAnnotations returns those that a Cluster's class, or that class's template, gives the control plane.
func classAnnotations(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (map[string]string, error) {
	class, template := &clusterv1.ClusterClass{}, &controlplanev1.KubeadmControlPlaneTemplate{}
	err := reader.Get(ctx, cluster.GetClassKey(), class)
	if err == nil {
		err = reader.Get(ctx, client.ObjectKey{Namespace: class.Namespace, Name: class.Spec.ControlPlane.TemplateRef.Name}, template)
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the ClusterClass and its template: %w", err)
	}
	return util.MergeMap(class.Spec.ControlPlane.Metadata.Annotations, template.Spec.Template.ObjectMeta.Annotations), nil
}
