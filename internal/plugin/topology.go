package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plugin/manifest"
	"github.com/keelson/keelson/internal/plugin/report"
	"github.com/keelson/keelson/internal/versions"
)

// addCluster carries a Cluster's edit over to its control plane. It reads only fields that all API versions share.
func (in *input) addCluster(ctx context.Context, document manifest.Document, change applied) error {
	if change.before == nil {
		if topology := section(change.after.Object, "spec", "topology"); topology != nil {
			count, _, _ := unstructured.NestedInt64(topology, "controlPlane", "replicas")
			in.result.ControlPlanes = append(in.result.ControlPlanes, report.Outcome{
				Namespace: document.GetNamespace(), Name: document.GetName(), New: true, Creates: int(count), Warnings: change.warnings,
				Notes: []string{"This is a new Cluster. Its ClusterClass makes the control plane."},
			})
		}
		return nil
	}
	cluster := &clusterv1.Cluster{}
	if err := in.client.Get(ctx, client.ObjectKeyFromObject(document), cluster); err != nil {
		return fmt.Errorf("reading Cluster %s: %w", document.GetName(), err)
	}
	e, err := in.editOf(ctx, cluster)
	if e == nil {
		return err
	}
	// Labels choose the policies, and annotations lift version blocks.
	paused, _, _ := unstructured.NestedBool(change.after.Object, "spec", "paused")
	cluster.Labels, cluster.Annotations, cluster.Spec.Paused = change.after.GetLabels(), change.after.GetAnnotations(), &paused
	e.cluster = cluster
	if cluster.Spec.Topology.IsDefined() {
		e.warnings = append(e.warnings, change.warnings...)
		e.handDown(section(change.before.Object, "spec", "topology"), section(change.after.Object, "spec", "topology"))
	}
	return nil
}

// editOf returns the edit of a Cluster's control plane, starting an empty one if need be. It is nil if there is none.
func (in *input) editOf(ctx context.Context, cluster *clusterv1.Cluster) (*edit, error) {
	if cluster.Spec.ControlPlaneRef.GroupKind() != controlPlaneKind.GroupKind() {
		return nil, nil
	}
	key := client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}
	if i := slices.IndexFunc(in.edits, func(e *edit) bool { return client.ObjectKeyFromObject(e.after) == key }); i >= 0 {
		return in.edits[i], nil
	}
	kcp := &controlplanev1.KubeadmControlPlane{}
	if err := in.client.Get(ctx, key, kcp); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	e := &edit{before: kcp, after: kcp.DeepCopy()}
	in.edits = append(in.edits, e)
	return e, nil
}

// handDown makes the changes that the topology controller would make whatever the class, and names the others.
func (e *edit) handDown(before, after map[string]any) {
	spec := &e.after.Spec
	if count, found, _ := unstructured.NestedInt64(after, "controlPlane", "replicas"); found {
		spec.Replicas = new(int32(count)) //nolint:gosec // The API server has checked its range.
	}
	restart, _, _ := unstructured.NestedString(after, "controlPlane", "rollout", "after")
	if at, err := time.Parse(time.RFC3339, restart); err == nil {
		spec.Rollout.After = metav1.NewTime(at)
	}
	if target, _ := after["version"].(string); target != "" && target != spec.Version {
		spec.Version = firstStep(spec.Version, target)
		e.cluster.Spec.Topology.Version = spec.Version
		if spec.Version != target {
			e.notes = append(e.notes, fmt.Sprintf("The upgrade to %s goes a minor at a time, and replaces every Machine each time. This is its first step, whose patch version the ClusterClass chooses.", target))
		}
		e.notes = append(e.notes, "The ClusterClass may change more with the version, such as the machine template, and so give the revision another name.")
	}
	if e.unpredictable = opaqueChanges(before, after); len(e.unpredictable) > 0 {
		e.notes = append(e.notes, fmt.Sprintf("Only the ClusterClass's patches decide whether that reaches the control plane. To see it before it rolls: kubectl keelson hold %s, apply, then kubectl keelson plan %[1]s.", e.after.Name))
	}
}

func firstStep(current, target string) string {
	from, fromErr := semver.ParseTolerant(current)
	to, toErr := semver.ParseTolerant(target)
	if steps := versions.Steps(to, []semver.Version{from}); fromErr == nil && toErr == nil && len(steps) > 1 {
		return "v" + steps[0].String()
	}
	return target
}

// opaqueChanges names the changed parts of a topology that reach the control plane only through the class.
func opaqueChanges(before, after map[string]any) []string {
	var changes []string
	for _, key := range []string{"class", "classNamespace", "classRef"} {
		if !equality.Semantic.DeepEqual(before[key], after[key]) {
			changes = append(changes, "topology."+key)
		}
	}
	for _, name := range changedVariables(before["variables"], after["variables"]) {
		changes = append(changes, "topology.variables["+name+"]")
	}
	overrides := func(topology map[string]any) any { return section(topology, "controlPlane", "variables")["overrides"] }
	for _, name := range changedVariables(overrides(before), overrides(after)) {
		changes = append(changes, "topology.controlPlane.variables["+name+"]")
	}
	return changes
}

func changedVariables(before, after any) []string {
	byName := func(list any) map[string]any {
		values := map[string]any{}
		items, _ := list.([]any)
		for _, item := range items {
			variable, _ := item.(map[string]any)
			name, _ := variable["name"].(string)
			values[name] = variable["value"]
		}
		return values
	}
	was, is := byName(before), byName(after)
	all := maps.Clone(was)
	maps.Copy(all, is)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return equality.Semantic.DeepEqual(was[name], is[name]) })
}

// section returns a nested mapping, or nil.
func section(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

func (in *input) addClusterClass(_ context.Context, document manifest.Document, change applied) error {
	if change.before != nil && specChanged(change) {
		in.result.Unpredictable = append(in.result.Unpredictable, fmt.Sprintf(
			"ClusterClass %s would change, which may replace the Machines of every Cluster that uses it. To see that before it rolls: hold those control planes, apply, then run kubectl keelson plan -A.",
			client.ObjectKeyFromObject(document)))
	}
	return nil
}
