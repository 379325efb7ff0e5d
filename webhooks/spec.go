package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versions"
)

// minReplicasWithoutSurge is the smallest control plane that keeps its quorum with one Machine gone.
const minReplicasWithoutSurge = 3

func rollingUpdatePath(spec *field.Path) *field.Path {
	return spec.Child("rollout", "strategy", "rollingUpdate")
}

// checkMaxSurge refuses what is neither 0 nor 1. The stock check reads every word and percentage as 0.
func checkMaxSurge(spec *field.Path, maxSurge *intstr.IntOrString) field.ErrorList {
	if maxSurge == nil || maxSurge.String() == "0" || maxSurge.String() == "1" {
		return nil
	}
	return field.ErrorList{field.Invalid(rollingUpdatePath(spec).Child("maxSurge"), maxSurge,
		"etcd's members change one at a time, so set it to 1 (add a Machine first) or 0 (remove one first)")}
}

// checkStrategy judges maxSurge with the replica count. Before is nil on a create.
func checkStrategy(before, after *controlPlane) field.ErrorList {
	maxSurge, replicas := after.Spec.Rollout.Strategy.RollingUpdate.MaxSurge, ptr.Deref(after.Spec.Replicas, 1)
	surgeChanged := before == nil || !ptr.Equal(before.Spec.Rollout.Strategy.RollingUpdate.MaxSurge, maxSurge)
	if errs := checkMaxSurge(specPath, maxSurge); surgeChanged && len(errs) > 0 {
		return errs
	}
	// A stored word counts as 0 here, because it would for the stock controller after a swap back.
	if maxSurge == nil || maxSurge.IntValue() != 0 || replicas >= minReplicasWithoutSurge {
		return nil
	}
	const cause = "maxSurge 0 removes a Machine before it adds one, so it needs at least 3 replicas: "
	switch path := rollingUpdatePath(specPath); {
	case surgeChanged:
		return field.ErrorList{field.Invalid(path.Child("maxSurge"), maxSurge, cause+"raise spec.replicas, or set maxSurge to 1")}
	case replicas < ptr.Deref(before.Spec.Replicas, 1):
		return field.ErrorList{field.Invalid(specPath.Child("replicas"), replicas, cause+"set "+path.String()+".maxSurge to 1 first")}
	}
	return nil
}

// withoutStrategy drops the stock objections that checkMaxSurge and checkStrategy make with a way out.
func withoutStrategy(spec *field.Path, stock field.ErrorList) field.ErrorList {
	prefix := rollingUpdatePath(spec).String()
	return slices.DeleteFunc(stock, func(err *field.Error) bool { return strings.HasPrefix(err.Field, prefix) })
}

// checkSize refuses a kubeadmConfigSpec whose revision would not fit in a Secret. One that is stored already may stay
// as large as it is, so that it blocks no other edit. before is nil on a create.
func checkSize(spec *field.Path, before, after *bootstrapv1.KubeadmConfigSpec) field.ErrorList {
	size := revision.SpecSize(after)
	if size <= revision.MaxSpecSize || (before != nil && size <= revision.SpecSize(before)) {
		return nil
	}
	return field.ErrorList{field.Forbidden(spec.Child("kubeadmConfigSpec"), fmt.Sprintf(
		"it is %d KiB, and Keelson can store %d KiB of a revision: move large files into Secrets, and refer to them with contentFrom",
		size>>10, revision.MaxSpecSize>>10))}
}

func featureGatesPath(spec *field.Path) *field.Path {
	return spec.Child("kubeadmConfigSpec", "clusterConfiguration", "featureGates")
}

// checkFeatureGates reports on each feature gate that no override names, in a fixed order.
func (f *findings) checkFeatureGates(path *field.Path, gates map[string]bool, allowed []string,
	judge func(string, bool) versions.GateVerdict) {
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		if slices.Contains(allowed, name) {
			continue
		}
		switch verdict := judge(name, gates[name]); {
		case verdict.Refused:
			f.refuse(field.Forbidden(path, fmt.Sprintf("%s (to accept it unchecked, list %q in the annotation %s)",
				verdict.Message, name, v1alpha1.AllowFeatureGatesAnnotation)))
		case verdict.Message != "":
			f.warn(path, verdict.Message)
		}
	}
}

// featureGateEdit is a control plane's move from one set of gates and kubeadm minor to another. On a create it has no stored gates.
type featureGateEdit struct {
	stored   map[string]bool
	from, to versions.Minor
}

// judge passes over a stored gate unless the edit bears on it.
func (e featureGateEdit) judge(name string, enabled bool) versions.GateVerdict {
	if was, stored := e.stored[name]; stored && was == enabled {
		// Taking back an upgrade must not fail on a gate that is no better where it is.
		noWorse := e.to.Compare(e.from) < 0 && versions.JudgeGate(name, enabled, e.from).Refused
		if e.to == e.from || noWorse {
			return versions.GateVerdict{}
		}
	}
	return versions.JudgeGate(name, enabled, e.to)
}

// addComponents reports what package components has found in the spec at a path.
func (f *findings) addComponents(spec *field.Path, found []components.Finding) {
	for _, finding := range found {
		if path := spec.Child(finding.Path); finding.Refused {
			f.refuse(field.Forbidden(path, finding.Text()))
		} else {
			f.warn(path, finding.Text())
		}
	}
}

// checkFileTemplates refuses templated files that pass a limit. It takes a nil before on a create.
func (f *findings) checkFileTemplates(ctx context.Context, before, after *controlPlane) error {
	fault, err := newTemplateFault(ctx, before, after)
	if fault != nil {
		f.refuse(field.Forbidden(configPath.Child("files"), fault.Text))
	}
	return err
}

// checkFileTemplatesOfSteps refuses an upgrade that would stop at a step for which checkFileTemplates refuses the control plane.
func (f *findings) checkFileTemplatesOfSteps(ctx context.Context, kcp *controlPlane, steps []*controlPlane) error {
	for _, step := range steps {
		fault, err := newTemplateFault(ctx, kcp, step)
		if fault != nil {
			f.refuse(field.Forbidden(topologyVersionPath, fmt.Sprintf("at %s, in what the ClusterClass gives, %s", step.Spec.Version, fault)))
		}
		if fault != nil || err != nil {
			return err
		}
	}
	return nil
}

// newTemplateFault leaves out the fault of files that are stored already, so that it blocks no other edit.
func newTemplateFault(ctx context.Context, before, after *controlPlane) (*filetemplate.Fault, error) {
	if before != nil && equality.Semantic.DeepEqual(before.Spec.KubeadmConfigSpec.Files, after.Spec.KubeadmConfigSpec.Files) {
		if before.Spec.Version == after.Spec.Version {
			return nil, nil
		}
		if stored, err := templateFault(ctx, before); stored != nil || err != nil {
			return nil, err
		}
	}
	return templateFault(ctx, after)
}

// templateFault leaves a template in a Secret to the controller, since that can change with no edit of the control plane.
func templateFault(ctx context.Context, kcp *controlPlane) (*filetemplate.Fault, error) {
	version, _ := parseVersion(kcp.Spec.Version) // The stock check refuses one that does not parse.
	err := filetemplate.Check(ctx, kcp.Namespace, kcp.Spec.KubeadmConfigSpec.Files, nil, version)
	fault, faulty := errors.AsType[*filetemplate.Fault](err)
	switch {
	case !faulty:
		return nil, err
	case fault.OverLimit:
		return fault, nil
	}
	// Which templates are valid is for the bootstrap provider to say.
	return nil, nil
}
