package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/convert"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/repair/keptsecret"
)

// reach finds the control planes that an input bears on, whether or not it has them.
type reach struct {
	*planner
	// subjects are by control plane, or by Cluster where that has none yet.
	subjects map[objectID]*subject
	// changed are the documents of templates and Secrets, and any other kind that something may refer to.
	changed  map[objectID]applied
	policies []policyEdit
}

// policyEdit is a RolloutPolicy whose spec changes. Before is nil for a new one.
type policyEdit struct{ before, after *policy.Policy }

// affected returns the control planes to plan for, by namespace and name.
func (p *planner) affected(ctx context.Context) ([]*subject, error) {
	r := &reach{planner: p, subjects: map[objectID]*subject{}, changed: map[objectID]applied{}}
	for _, change := range p.accepted {
		if err := r.add(ctx, change); err != nil {
			return nil, fmt.Errorf("%s: %w", change.Position, err)
		}
	}
	namespaces := map[string]bool{}
	for id := range r.changed {
		namespaces[id.key.Namespace] = true
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		if err := r.addReferrers(ctx, namespace); err != nil {
			return nil, err
		}
	}
	if err := r.addFleet(ctx); err != nil {
		return nil, err
	}
	var subjects []*subject
	byName := func(a, b objectID) int {
		return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name), cmp.Compare(a.kind.Kind, b.kind.Kind))
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.subjects), byName) {
		subjects = append(subjects, r.subjects[id])
	}
	return subjects, nil
}

func (r *reach) add(ctx context.Context, change applied) error {
	switch id := idOf(change.Document); {
	case id.kind == plugin.ControlPlaneKind.GroupKind():
		return r.addControlPlane(ctx, change)
	case id.kind == plugin.ClusterKind:
		return r.addCluster(ctx, change)
	case id.kind == poolKind && change.relabels() && changesPool(change):
		return r.addWorkers(ctx, change)
	case !change.changes():
		return nil
	case id.kind == deploymentKind, id.kind == poolKind:
		if err := r.addWorkers(ctx, change); err != nil {
			return err
		}
	case id.kind == policyKind:
		// The new one has been parsed before, and a stored one that is damaged selects every Cluster.
		after, _ := toPolicy(change.after)
		edited := policyEdit{after: &after}
		if change.before != nil {
			before, _ := toPolicy(change.before)
			edited.before = &before
		}
		r.policies = append(r.policies, edited)
	case id.kind == secretKind, isClusterAPI(id.kind) && id.kind != clusterClassKind:
		r.changed[id] = change
	}
	for _, warning := range change.warnings {
		r.note("%s: %s", change.what(), warning)
	}
	return nil
}

func (r *reach) subject(id objectID) *subject {
	if r.subjects[id] == nil {
		r.subjects[id] = &subject{}
	}
	return r.subjects[id]
}

func (r *reach) addControlPlane(ctx context.Context, change applied) (err error) {
	s := r.subject(idOf(change.Document))
	s.Warnings = append(s.Warnings, change.warnings...)
	if s.After, err = convert.ControlPlane(ctx, change.after); err != nil {
		return err
	}
	switch {
	case change.changes() && labels.IsTopologyOwned(s.After):
		s.Warnings = append(s.Warnings,
			"a ClusterClass writes this spec and would take the edit back: make it in the Cluster's spec.topology, or in the class")
		s.unnamed = "Cluster API may take back a part of the edit"
	case change.changes() && change.unchecked != "":
		s.unnamed = notSeenByServer
	}
	s.Before, err = convert.ControlPlane(ctx, change.before)
	return err
}

// subjectOf returns nil for a Cluster that has no KubeadmControlPlane, and no class that might make one.
func (r *reach) subjectOf(cluster *clusterv1.Cluster) *subject {
	id := idIn(cluster.Namespace, plugin.ControlPlaneKind.GroupKind(), cluster.Spec.ControlPlaneRef.Name)
	if ref := cluster.Spec.ControlPlaneRef; !ref.IsDefined() && cluster.Spec.Topology.IsDefined() {
		id = objectID{plugin.ClusterKind, client.ObjectKeyFromObject(cluster)}
	} else if ref.GroupKind() != id.kind {
		return nil
	}
	s := r.subject(id)
	s.Cluster = cmp.Or(s.Cluster, cluster)
	return s
}

func (r *reach) addCluster(ctx context.Context, change applied) error {
	after, err := convert.Cluster(ctx, change.after)
	if err != nil {
		return err
	}
	s := r.subjectOf(after)
	if s == nil {
		return nil
	}
	s.clusterChanges = change.changes() || change.relabels()
	if after.Spec.Topology.IsDefined() {
		s.Warnings = append(s.Warnings, change.warnings...)
	}
	if change.changes() && change.unchecked != "" {
		s.unnamed = notSeenByServer
	}
	s.storedCluster, err = convert.Cluster(ctx, change.before)
	return err
}

// addReferrers finds the classes and control planes of a namespace that name a changed template or Secret.
func (r *reach) addReferrers(ctx context.Context, namespace string) error {
	var classes clusterv1.ClusterClassList
	var controlPlanes controlplanev1.KubeadmControlPlaneList
	for kind, list := range map[string]client.ObjectList{"ClusterClasses": &classes, "control planes": &controlPlanes} {
		switch err := r.Client.List(ctx, list, client.InNamespace(namespace)); {
		case apierrors.IsForbidden(err):
			r.cannotTell("Cannot tell what uses the templates and Secrets of namespace %s: you may not list all that could.", namespace)
		case err != nil:
			return fmt.Errorf("listing the %s of namespace %s: %w", kind, namespace, err)
		}
	}
	for i := range classes.Items {
		for _, ref := range slices.Concat(topology.Templates(&classes.Items[i]), topology.WorkerTemplates(&classes.Items[i])) {
			if _, changed := r.changed[idIn(namespace, ref.GroupVersionKind().GroupKind(), ref.Name)]; changed {
				r.changedClasses[client.ObjectKeyFromObject(&classes.Items[i])] = true
			}
		}
	}
	for i := range controlPlanes.Items {
		r.addIfReferrer(&controlPlanes.Items[i])
	}
	return r.addReferringPools(ctx, namespace)
}

func (r *reach) addIfReferrer(stored *plugin.ControlPlane) {
	id, kcp := objectID{plugin.ControlPlaneKind.GroupKind(), client.ObjectKeyFromObject(stored)}, stored
	if s := r.subjects[id]; s != nil && s.After != nil {
		kcp = s.After
	}
	template := kcp.Spec.MachineTemplate.Spec.InfrastructureRef
	for _, reference := range append([]objectID{idIn(kcp.Namespace, template.GroupKind(), template.Name)}, secretsOf(kcp)...) {
		change, changed := r.changed[reference]
		if !changed {
			continue
		}
		s := r.subject(id)
		if s.After == nil {
			s.Before, s.After = stored, stored
		}
		if change.before != nil {
			s.Notes = append(s.Notes, fmt.Sprintf("%s %s is edited in place, which replaces no Machine: to roll it out, give it a new name.",
				change.GetKind(), change.GetName()))
		}
	}
}

// secretsOf returns the Secrets that a Machine's bootstrap data is made from.
func secretsOf(kcp *plugin.ControlPlane) (ids []objectID) {
	for _, reference := range keptsecret.References(&kcp.Spec.KubeadmConfigSpec) {
		ids = plugin.AppendNew(ids, idIn(kcp.Namespace, secretKind, reference.Secret))
	}
	return ids
}

// addFleet finds the Clusters of the changed classes, and those that a changed policy selects before or after.
func (r *reach) addFleet(ctx context.Context) error {
	if len(r.changedClasses) == 0 && len(r.policies) == 0 {
		return nil
	}
	clusters, err := r.visibleClusters(ctx)
	if err != nil {
		return err
	}
	for i := range clusters {
		cluster := &clusters[i]
		classChanges := cluster.Spec.Topology.IsDefined() && r.changedClasses[cluster.GetClassKey()]
		policyChanges, warnings, err := r.policyEditsFor(ctx, cluster)
		if err != nil {
			return err
		}
		if !classChanges && !policyChanges {
			continue
		}
		if s := r.subjectOf(cluster); s != nil {
			s.classChanges, s.policyChanges = classChanges, policyChanges
			s.Warnings = append(s.Warnings, warnings...)
		}
	}
	return nil
}

// policyEditsFor reports whether a changed policy selects a Cluster before or after, and warns of each that lets it go.
func (r *reach) policyEditsFor(ctx context.Context, cluster *clusterv1.Cluster) (selected bool, warnings []string, _ error) {
	for _, edited := range r.policies {
		labels, err := fleet.SubjectOf(ctx, r.Client, cluster)
		if err != nil {
			return false, nil, err
		}
		was, is := edited.before != nil && edited.before.Selects(labels), edited.after.Selects(labels)
		selected = selected || was || is
		if was && !is {
			warnings = append(warnings, fmt.Sprintf("RolloutPolicy %s would no longer select it", edited.after.Name))
		}
	}
	return selected, warnings, nil
}

// visibleClusters lists every namespace, since a class and a policy can serve them all. Without the right to, it
// lists the namespaces that the input points to.
func (r *reach) visibleClusters(ctx context.Context) (clusters []clusterv1.Cluster, _ error) {
	var list clusterv1.ClusterList
	switch err := r.Client.List(ctx, &list); {
	case err == nil:
		return list.Items, nil
	case !apierrors.IsForbidden(err):
		return nil, fmt.Errorf("listing Clusters: %w", err)
	}
	r.cannotTell("Cannot tell whether the changed ClusterClasses or RolloutPolicies reach Clusters in other namespaces: " +
		"you may not list those.")
	namespaces := map[string]bool{r.Namespace: true}
	for id := range r.positions {
		namespaces[cmp.Or(id.key.Namespace, r.Namespace)] = true
	}
	for namespace := range namespaces {
		var list clusterv1.ClusterList
		if err := r.Client.List(ctx, &list, client.InNamespace(namespace)); err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("listing the Clusters of namespace %s: %w", namespace, err)
		}
		clusters = append(clusters, list.Items...)
	}
	return clusters, nil
}
