package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/exp/topology/desiredstate"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// MarkReconciled gives a class that is not stored yet the status that core would give it. Core reads the variables'
// schemas and defaults from the status, and takes no notice of a class until that is current.
func MarkReconciled(class *clusterv1.ClusterClass) {
	class.Status.ObservedGeneration = class.Generation
	conditions.Set(class, metav1.Condition{Type: clusterv1.ClusterClassVariablesReadyCondition, Status: metav1.ConditionTrue,
		Reason: clusterv1.ClusterClassVariablesReadyReason})

	type definition = clusterv1.ClusterClassStatusVariableDefinition
	isInline := func(d definition) bool { return d.From == clusterv1.VariableDefinitionFromInline }
	// What an extension defines cannot be asked for again, so it stays as last discovered.
	variables := slices.DeleteFunc(class.Status.Variables, func(variable clusterv1.ClusterClassStatusVariable) bool {
		return !hasExternalPatches(class) || slices.ContainsFunc(variable.Definitions, isInline)
	})
	for _, variable := range class.Spec.Variables {
		inline := definition{From: clusterv1.VariableDefinitionFromInline, Required: variable.Required, Schema: variable.Schema}
		variables = append(variables, clusterv1.ClusterClassStatusVariable{Name: variable.Name, Definitions: []definition{inline}})
	}
	slices.SortStableFunc(variables, func(a, b clusterv1.ClusterClassStatusVariable) int { return strings.Compare(a.Name, b.Name) })
	class.Status.Variables = variables
}

func hasExternalPatches(class *clusterv1.ClusterClass) bool {
	return slices.ContainsFunc(class.Spec.Patches, func(patch clusterv1.ClusterClassPatch) bool { return patch.External != nil })
}

// Templates returns the references of a class that its control planes are made from.
func Templates(class *clusterv1.ClusterClass) []clusterv1.ClusterClassTemplateReference {
	controlPlane, machine := class.Spec.ControlPlane.TemplateRef, class.Spec.ControlPlane.MachineInfrastructure.TemplateRef
	return []clusterv1.ClusterClassTemplateReference{controlPlane, machine, class.Spec.Infrastructure.TemplateRef}
}

// IsCoreRefusal reports whether an API server's error about a Cluster came from one of core's two webhooks.
func IsCoreRefusal(err error) bool {
	return strings.Contains(err.Error(), `.cluster.cluster.x-k8s.io" denied the request`)
}

// Accept runs core's admission of a Cluster here, for a class that the reader has and the API server does not have yet.
// It sets the defaults in after. Before is nil for a new Cluster. The workloads are asked only about MachinePools.
func Accept(ctx context.Context, guard *Guard, reader client.Reader, workloads admission.ClusterCacheReader,
	before, after *clusterv1.Cluster) error {
	class := &clusterv1.ClusterClass{}
	if err := reader.Get(ctx, after.GetClassKey(), class); err != nil {
		return fmt.Errorf("reading ClusterClass %s: %w", after.GetClassKey(), err)
	}
	core := &admission.Cluster{Client: reader, ClusterCacheReader: workloads}
	// An extension may define variables that are not known here.
	if !hasExternalPatches(class) {
		// Core's Default does no more than this, but would evaluate the variables outside the limits.
		after.Spec.Topology.Version = "v" + strings.TrimPrefix(after.Spec.Topology.Version, "v")
		if err := defaultVariables(ctx, guard, class, before, after); err != nil {
			return err
		}
	}
	var err error
	if before == nil {
		_, err = core.ValidateCreate(ctx, after)
	} else {
		_, err = core.ValidateUpdate(ctx, before, after)
	}
	return err
}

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
