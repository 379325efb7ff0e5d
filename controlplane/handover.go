package controlplane

import (
	"context"
	"errors"
	"fmt"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"

	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// handOver marks a Machine, gives its three objects their new specs, and only then sets the hook on which core calls the extension.
// Core waits for the mark on all three, and takes it off them once the extension is done.
func (r *actor) handOver(ctx context.Context, a plan.HandOverMachine) error {
	const mark = clusterv1.UpdateInProgressAnnotation
	m, _ := r.observed(a.Machine)
	wanted, err := r.state.StoredRevision(a.Revision)
	if err != nil || wanted.Template == nil || !m.Complete() {
		return errors.Join(err, fmt.Errorf("the revision, the template or the two objects of Machine %s cannot be read", m.Name))
	}
	desired, err := r.state.UpdatedObjects(m, wanted)
	if err != nil {
		return err
	}
	// With the mark goes the revision that the extension was asked about, so that a later try hands over no other.
	err = r.annotate(ctx, m.Name, func(machine *clusterv1.Machine) {
		revision.Stamp(machine, wanted.Name, wanted.MachineDigest)
		machine.Annotations[mark] = ""
	})
	if err != nil {
		return err
	}

	source := desired.Infra.GetAnnotations()
	desired.Infra.SetLabels(nil)
	desired.Infra.SetAnnotations(map[string]string{
		mark: "",
		clusterv1.TemplateClonedFromNameAnnotation:      source[clusterv1.TemplateClonedFromNameAnnotation],
		clusterv1.TemplateClonedFromGroupKindAnnotation: source[clusterv1.TemplateClonedFromGroupKindAnnotation],
	})
	if _, err := apply.Object(ctx, r.client, desired.Infra); err != nil {
		return err
	}
	desired.Config.Annotations = map[string]string{mark: ""}
	if err := r.applyConfig(ctx, desired.Config); err != nil {
		return err
	}
	return r.annotate(ctx, m.Name, func(machine *clusterv1.Machine) {
		machine.Spec.Version = wanted.Version
		hooks := machine.Annotations[runtimev1.PendingHooksAnnotation] + "," + observe.UpdateHook
		machine.Annotations[runtimev1.PendingHooksAnnotation] = strings.TrimPrefix(hooks, ",")
	})
}
