package revision

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

// tree is decoded JSON.
type tree = map[string]any

// canonical returns the form that is hashed. Changing it renames revisions that users have stored: the golden test pins it.
func (r Revision) canonical() tree {
	spec := r.KubeadmConfigSpec.DeepCopy()
	sortLists(spec)
	dropOldDefaults(spec)
	ref := r.InfrastructureRef
	return pruned(tree{
		"version":           r.Version,
		"kubeadmConfigSpec": spec,
		"infrastructureRef": tree{"apiGroup": ref.APIGroup, "kind": ref.Kind, "name": ref.Name},
	})
}

func pruned(value any) (decoded tree) {
	encoded, _ := json.Marshal(value) // API types always marshal.
	_ = json.Unmarshal(encoded, &decoded)
	prune(decoded)
	return decoded
}

// sortLists orders the lists whose order means nothing. Entries with one name keep their order, which does mean something.
func sortLists(spec *bootstrapv1.KubeadmConfigSpec) {
	cluster := &spec.ClusterConfiguration
	for _, args := range [][]bootstrapv1.Arg{
		cluster.APIServer.ExtraArgs, cluster.ControllerManager.ExtraArgs, cluster.Scheduler.ExtraArgs, cluster.Etcd.Local.ExtraArgs,
		spec.InitConfiguration.NodeRegistration.KubeletExtraArgs, spec.JoinConfiguration.NodeRegistration.KubeletExtraArgs,
	} {
		slices.SortStableFunc(args, func(a, b bootstrapv1.Arg) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortStableFunc(spec.Files, func(a, b bootstrapv1.File) int { return cmp.Compare(a.Path, b.Path) })
}

// dropOldDefaults unsets values that mean the same as none, which older APIs filled in.
func dropOldDefaults(spec *bootstrapv1.KubeadmConfigSpec) {
	if spec.Format == bootstrapv1.CloudConfig {
		spec.Format = ""
	}
	first, join := &spec.InitConfiguration.NodeRegistration, &spec.JoinConfiguration.NodeRegistration
	for _, node := range []*bootstrapv1.NodeRegistrationOptions{first, join} {
		if node.ImagePullPolicy == "IfNotPresent" {
			node.ImagePullPolicy = ""
		}
	}
}

// offUnlessSet are the fields in which v1beta1 cannot tell false from unset.
var offUnlessSet = []string{"append", "readOnly", "strict"}

// prune drops empty values, so that a field that a Go type gains leaves no trace until it is set.
func prune(value any) (empty bool) {
	switch value := value.(type) {
	case tree:
		for key, child := range value {
			// An empty list of taints turns off kubeadm's default taint.
			if (prune(child) && (key != "taints" || child == nil)) || (child == false && slices.Contains(offUnlessSet, key)) {
				delete(value, key)
			}
		}
		return len(value) == 0
	case []any:
		for _, item := range value {
			prune(item)
		}
		return len(value) == 0
	}
	return value == nil || value == ""
}

// Changes names the fields that differ between two revisions. It gives versions, template names and the paths
// of files, and no other value, since any other may be secret.
func Changes(from, to Revision) []string {
	var changes []string
	if from.Version != to.Version {
		changes = append(changes, fmt.Sprintf("version %s to %s", from.Version, to.Version))
	}
	if from.InfrastructureRef != to.InfrastructureRef {
		changes = append(changes, fmt.Sprintf("infrastructureRef %s to %s", from.InfrastructureRef.Name, to.InfrastructureRef.Name))
	} else if !from.hasTemplateOf(to) && !to.hasTemplateOf(from) {
		changes = append(changes, fmt.Sprintf("the content of %s %s", to.InfrastructureRef.Kind, to.InfrastructureRef.Name))
	}
	before, _ := from.canonical()["kubeadmConfigSpec"].(tree)
	after, _ := to.canonical()["kubeadmConfigSpec"].(tree)
	return append(changes, diff("", before, after)...)
}

// listKeys gives, for the lists whose entries have a name, the field that holds it.
var listKeys = map[string]string{"files": "path", "extraArgs": "name", "kubeletExtraArgs": "name"}

// diff returns the path of each field that differs.
func diff(prefix string, before, after tree) []string {
	var changes []string
	for _, key := range differingKeys(before, after) {
		beforeTree, wasTree := before[key].(tree)
		afterTree, isTree := after[key].(tree)
		switch {
		case key == "featureGates":
			changes = append(changes, changedEntries(prefix+key, beforeTree, afterTree)...)
		case listKeys[key] != "":
			changes = append(changes, changedEntries(prefix+key, byKey(before[key], listKeys[key]), byKey(after[key], listKeys[key]))...)
		case wasTree || isTree:
			changes = append(changes, diff(prefix+key+".", beforeTree, afterTree)...)
		default:
			changes = append(changes, prefix+key)
		}
	}
	return changes
}

// changedEntries names the entries of a list or a map that differ.
func changedEntries(path string, before, after tree) (changes []string) {
	for _, name := range differingKeys(before, after) {
		quoted := fmt.Sprintf("%q", name)
		changes = append(changes, path+"["+quoted[1:len(quoted)-1]+"]")
	}
	return changes
}

// byKey groups a list's entries by the value of one field.
func byKey(list any, field string) tree {
	items, _ := list.([]any)
	grouped := tree{}
	for _, item := range items {
		entry, _ := item.(tree)
		name, _ := entry[field].(string)
		earlier, _ := grouped[name].([]any)
		grouped[name] = append(earlier, item)
	}
	return grouped
}

func differingKeys(a, b tree) []string {
	keys := sets.List(sets.KeySet(a).Union(sets.KeySet(b)))
	return slices.DeleteFunc(keys, func(key string) bool { return reflect.DeepEqual(a[key], b[key]) })
}
