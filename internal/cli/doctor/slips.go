package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/rules/versions"
)

// A misspelt label or annotation is no error to the API server, and leaves a cluster with no gate that its owner believes it has.

const mostTypos = 3

// checkSelection notes a Cluster that none of the fleet's policies selects.
func (c *checkup) checkSelection(state *observe.State) {
	fleet := state.Observation.Fleet
	if c.Controller != report.Keelson || len(c.policies) == 0 || len(fleet.Policies) > 0 || c.Rights.HiddenGates(fleet) != "" {
		return
	}
	hint := "label the Cluster, if one is meant to"
	for _, policy := range c.policies {
		if has, wanted := nearMiss(state.Cluster.Labels, policy.Spec.ClusterSelector); wanted != "" {
			hint = fmt.Sprintf("it has the label %s, and RolloutPolicy %s selects %s", has, policy.Name, wanted)
			break
		}
	}
	c.note(report.NoPolicy, operations{upgrade}, "No RolloutPolicy selects it, so each change rolls at once: %s", hint)
}

// nearMiss returns a label that is most likely a slip for one that a selector asks for.
func nearMiss(labels map[string]string, selector metav1.LabelSelector) (has, wanted string) {
	var asked []string
	for key, value := range selector.MatchLabels {
		asked = append(asked, key+"="+value)
	}
	for _, requirement := range selector.MatchExpressions {
		for _, value := range requirement.Values {
			if requirement.Operator == metav1.LabelSelectorOpIn {
				asked = append(asked, requirement.Key+"="+value)
			}
		}
	}
	slices.Sort(asked)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		has = key + "=" + labels[key]
		isShortFor := func(other string) bool { return labels[key] != "" && strings.HasPrefix(other, has) }
		if i := slices.IndexFunc(asked, isShortFor); i >= 0 {
			wanted = asked[i]
		} else {
			wanted = versions.Nearest(has, asked, min(mostTypos-1, len(labels[key])/3))
		}
		if wanted != "" && !slices.Contains(asked, has) {
			return has, wanted
		}
	}
	return "", ""
}

// checkAnnotations finds those that look like Keelson's, and that it does not read where they are.
func (c *checkup) checkAnnotations(kcp *plugin.ControlPlane, cluster *clusterv1.Cluster) {
	handedDown := cluster.Spec.Topology.ControlPlane.Metadata.Annotations
	own := maps.Clone(kcp.Annotations)
	maps.DeleteFunc(own, func(key, _ string) bool { return metav1.HasAnnotation(metav1.ObjectMeta{Annotations: handedDown}, key) })
	for _, place := range []struct {
		name, kind  string
		annotations map[string]string
	}{{"The Cluster", "Cluster", cluster.Annotations}, {"The topology", "KCP", handedDown}, {"The control plane", "KCP", own}} {
		for _, key := range slices.Sorted(maps.Keys(place.annotations)) {
			if advice := adviceOn(key, place.kind); advice != "" {
				c.problem(report.UnknownAnnotation, operations{health}, "%s has the annotation %s, which does nothing: %s", place.name, key, advice)
			}
		}
	}
}

// adviceOn is empty for an annotation that is right for a kind, or is somebody else's.
func adviceOn(key, kind string) string {
	prefix, homes := v1alpha1.GroupVersion.Group+"/", map[string]string{}
	for _, annotation := range record.Annotations() {
		homes[annotation.Key] = annotation.On
	}
	if home, known := homes[key]; known {
		if slices.Contains(strings.Split(home, ", "), kind) {
			return ""
		}
		return "it belongs on the " + strings.Replace(home, "KCP", "control plane", 1)
	}
	domain, name, _ := strings.Cut(key, "/")
	isOurs := domain+"/" == prefix
	meant := versions.Nearest(prefix+name, slices.Sorted(maps.Keys(homes)), min(mostTypos, len(name)/2))
	switch {
	case meant != "" && (isOurs || strings.HasPrefix(domain, "keelson") || versions.Nearest(domain+"/", []string{prefix}, mostTypos) != ""):
		return "did you mean " + meant + "?"
	case isOurs:
		return "remove it"
	}
	return ""
}
