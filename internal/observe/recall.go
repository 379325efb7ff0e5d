package observe

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson/keelson/internal/revision"
)

// Recall spares a reading of a control plane the work that the last one did on the same objects.
// Its zero value is ready for use. Confirm goes without, so no change rests on it.
type Recall struct {
	revisions   recalled[objectVersion, revision.Stored]
	differences recalled[comparison, []string]
	alignments  recalled[alignmentBasis, alignment]
	providerIDs recalled[specVersion, string]
}

// recalled holds the results that this reading and the last one asked for.
type recalled[Key comparable, Value any] struct {
	last, current map[Key]Value
}

func (r *Recall) startReading() {
	r.revisions.turn()
	r.differences.turn()
	r.alignments.turn()
	r.providerIDs.turn()
}

func (r *recalled[Key, Value]) turn() {
	r.last, r.current = r.current, map[Key]Value{}
}

func (r *recalled[Key, Value]) get(key Key, compute func() (Value, error)) (value Value, err error) {
	value, known := r.last[key]
	if !known {
		if value, err = compute(); err != nil {
			return value, err
		}
	}
	r.current[key] = value
	return value, nil
}

// objectVersion names one state of an object.
type objectVersion struct {
	uid             types.UID
	resourceVersion string
}

// specVersion names one state of an object's spec.
type specVersion struct {
	uid        types.UID
	generation int64
}

// comparison is all that Revision.Differences goes by.
type comparison struct {
	revision, recorded    string
	kcp, cluster, machine specVersion
	config, infra         string
}

func comparisonOf(state *State, r revision.Revision, m revision.Machine) comparison {
	c := comparison{
		revision: r.Name, recorded: m.Revision(),
		kcp: specVersion{state.KCP.UID, state.KCP.Generation}, cluster: specVersion{state.Cluster.UID, state.Cluster.Generation}, machine: specVersion{m.UID, m.Generation},
	}
	c.config, c.infra = m.DependentVersions()
	return c
}

// alignmentBasis is all that kubeadmconfig.Align goes by.
type alignmentBasis struct {
	kcp               specVersion
	admitted, damage  string
	skipsDNS          bool
	configMapVersion  string
	configMapContents string
}
