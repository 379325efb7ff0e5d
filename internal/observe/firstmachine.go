package observe

import (
	"fmt"
	"maps"
	"slices"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

// judgeFirstMachine keeps a new cluster from being built of a spec that is known not to come up. Admission only warns
// of such a spec if it seems to be moved or restored, since the overrides on its Cluster may have yet to arrive.
func (o *Observer) judgeFirstMachine(state *State) {
	s := &state.Observation
	if o.Versions == nil || len(s.Machines) > 0 || s.Initialized() || s.Admitted.Unbuildable != "" {
		return
	}
	spec := components.Spec{Config: &state.Admitted.KubeadmConfigSpec, Version: s.Admitted.Version}
	found := components.JudgeNew(spec, versionfacts.Annotated(state.Cluster, state.KCP))
	if refusals := components.Refusals(found); len(refusals) > 0 {
		s.Admitted.Unbuildable = refusals[0].String()
		return
	}
	gates := spec.Config.ClusterConfiguration.FeatureGates
	allowed := versionfacts.AllowedGates(state.KCP.Annotations, state.Cluster.Annotations)
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		verdict := versions.JudgeGate(name, gates[name], versions.MinorOf(spec.Version))
		if verdict.Refused && !slices.Contains(allowed, name) {
			s.Admitted.Unbuildable = fmt.Sprintf("%s (to accept it unchecked, list it in the annotation %s)",
				verdict.Message, v1alpha1.AllowFeatureGatesAnnotation)
			return
		}
	}
}
