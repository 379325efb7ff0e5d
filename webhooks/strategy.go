package webhooks

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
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
func checkStrategy(before, after *controlplanev1.KubeadmControlPlane) field.ErrorList {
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
	switch {
	case surgeChanged:
		return field.ErrorList{field.Invalid(rollingUpdatePath(specPath).Child("maxSurge"), maxSurge, cause+"raise spec.replicas, or set maxSurge to 1")}
	case replicas < ptr.Deref(before.Spec.Replicas, 1):
		return field.ErrorList{field.Invalid(specPath.Child("replicas"), replicas, cause+"set spec.rollout.strategy.rollingUpdate.maxSurge to 1 first")}
	default:
		return nil
	}
}

// withoutStrategy drops the stock objections that checkMaxSurge and checkStrategy make with a way out.
func withoutStrategy(spec *field.Path, stock field.ErrorList) field.ErrorList {
	prefix := rollingUpdatePath(spec).String()
	return slices.DeleteFunc(stock, func(err *field.Error) bool { return strings.HasPrefix(err.Field, prefix) })
}
