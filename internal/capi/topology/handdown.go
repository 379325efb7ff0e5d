package topology

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
)

// HandDown returns a control plane with what core copies from a Cluster's topology whatever the class, less the
// version. It is for a class that cannot be evaluated. Before is the Cluster that the control plane came from.
func HandDown(kcp *controlplanev1.KubeadmControlPlane, before, after *clusterv1.Cluster) *controlplanev1.KubeadmControlPlane {
	kcp = kcp.DeepCopy()
	wanted := after.Spec.Topology.ControlPlane
	if wanted.Replicas != nil {
		kcp.Spec.Replicas = wanted.Replicas
	}
	if !wanted.Rollout.After.IsZero() {
		kcp.Spec.Rollout.After = wanted.Rollout.After
	}
	for key := range before.Spec.Topology.ControlPlane.Metadata.Annotations {
		delete(kcp.Annotations, key)
	}
	for key, value := range wanted.Metadata.Annotations {
		metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, key, value)
	}
	return kcp
}

// PatchInputs names what an edit of a Cluster changes of the things that a class's patches can read.
func PatchInputs(before, after *clusterv1.Cluster) []string {
	var changes []string
	add := func(name string, was, is any) {
		if !equality.Semantic.DeepEqual(was, is) {
			changes = append(changes, name)
		}
	}
	was, is := before.Spec.Topology, after.Spec.Topology
	add("topology.classRef", before.GetClassKey(), after.GetClassKey())
	add("topology.version", was.Version, is.Version)
	addVariables := func(path string, was, is []clusterv1.ClusterVariable) {
		before, after := valuesByName(was), valuesByName(is)
		for _, name := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
			add(path+"["+name+"]", before[name], after[name])
		}
	}
	addVariables("topology.variables", was.Variables, is.Variables)
	addVariables("topology.controlPlane.variables", was.ControlPlane.Variables.Overrides, is.ControlPlane.Variables.Overrides)
	add("topology.controlPlane.replicas", was.ControlPlane.Replicas, is.ControlPlane.Replicas)
	add("topology.controlPlane.metadata.labels", was.ControlPlane.Metadata.Labels, is.ControlPlane.Metadata.Labels)
	add("topology.controlPlane.metadata.annotations",
		forPatches(was.ControlPlane.Metadata.Annotations), forPatches(is.ControlPlane.Metadata.Annotations))
	add("topology.workers", was.Workers, is.Workers)
	add("clusterNetwork", before.Spec.ClusterNetwork, after.Spec.ClusterNetwork)
	add("metadata.labels", before.Labels, after.Labels)
	add("metadata.annotations", forPatches(before.Annotations), forPatches(after.Annotations))
	return changes
}

func valuesByName(variables []clusterv1.ClusterVariable) map[string]string {
	values := map[string]string{}
	for _, variable := range variables {
		values[variable.Name] = string(variable.Value.Raw)
	}
	return values
}

// forPatches leaves out the annotations of Keelson and of kubectl, so that a hold alone is never a possible rollout.
func forPatches(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/")
	})
	return annotations
}
