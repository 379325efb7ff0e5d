package topology

import (
	"context"
	"errors"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/exp/topology/desiredstate"
)

// ErrUpgradeExtension is the answer for a class that has a runtime extension choose the steps. Only core may call one.
var ErrUpgradeExtension = errors.New("a runtime extension chooses the steps of an upgrade")

// UpgradeSteps returns each spec.version that core writes to a control plane on the way from current to target, in order.
// The last is target, and there are none if the two are equal. An error other than ErrUpgradeExtension means that core would
// not start the upgrade either.
func UpgradeSteps(ctx context.Context, class *clusterv1.ClusterClass, current, target string) ([]string, error) {
	if current == target {
		return nil, nil
	}
	if class.Spec.Upgrade.External.GenerateUpgradePlanExtension != "" {
		return nil, ErrUpgradeExtension
	}
	choose := desiredstate.GetUpgradePlanOneMinor
	if len(class.Spec.KubernetesVersions) > 0 {
		choose = desiredstate.GetUpgradePlanFromClusterClassVersions(class.Spec.KubernetesVersions)
	}
	// Workers decide when a step starts, and never which steps there are.
	const noWorkers = ""
	steps, _, err := choose(ctx, target, current, noWorkers)
	if err == nil {
		_, err = desiredstate.DefaultAndValidateUpgradePlans(target, current, noWorkers, steps, nil)
	}
	if err != nil {
		return nil, err
	}
	return steps, nil
}
