package webhooks

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/rules/versions"
)

func gatesPath(spec *field.Path) *field.Path {
	return spec.Child("kubeadmConfigSpec", "clusterConfiguration", "featureGates")
}

// checkGates reports on each gate that no override names, in a fixed order.
func (f *findings) checkGates(path *field.Path, gates map[string]bool, allowed []string, judge func(name string, enabled bool) versions.GateVerdict) {
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		if slices.Contains(allowed, name) {
			continue
		}
		switch verdict := judge(name, gates[name]); {
		case verdict.Refused:
			f.refuse(field.Forbidden(path, fmt.Sprintf("%s (to accept it unchecked, list %s in the annotation %s)",
				verdict.Message, strconv.Quote(name), v1alpha1.AllowFeatureGatesAnnotation)))
		case verdict.Message != "":
			f.warn(path, verdict.Message)
		}
	}
}

// gateEdit is a control plane's move from one set of gates and kubeadm minor to another. On a create it has no stored gates.
type gateEdit struct {
	stored   map[string]bool
	from, to versions.Minor
}

// judge passes over a stored gate unless the edit bears on it.
func (e gateEdit) judge(name string, enabled bool) versions.GateVerdict {
	if was, stored := e.stored[name]; stored && was == enabled {
		// Taking back an upgrade must not fail on a gate that is no better where it is.
		noWorse := e.to.Compare(e.from) < 0 && versions.JudgeGate(name, enabled, e.from).Refused
		if e.to == e.from || noWorse {
			return versions.GateVerdict{}
		}
	}
	return versions.JudgeGate(name, enabled, e.to)
}
