package upkeep

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/revision"
)

// propagationBasis is all that propagate goes by. While it stands, the costly reading of managedFields need not be repeated.
type propagationBasis struct {
	generation                       int64
	revision, machine, config, infra string
}

func (k Keeper) propagateToAll(ctx context.Context, state *observe.State, memory *Memory) (errs []error) {
	propagated := map[types.UID]propagationBasis{}
	for i, m := range state.Machines {
		basis := propagationBasis{generation: state.KCP.Generation, revision: state.Observation.Stamp(state.Observation.Machines[i]), machine: m.ResourceVersion}
		basis.config, basis.infra = m.DependentVersions()
		if memory.propagated[m.UID] != basis {
			if err := k.propagate(ctx, state, m, basis.revision); err != nil {
				errs = append(errs, err)
				continue
			}
		}
		propagated[m.UID] = basis
	}
	memory.propagated = propagated
	return errs
}

// propagate passes on the fields that change in place, and the revision that the planner stamps the Machine with.
func (k Keeper) propagate(ctx context.Context, state *observe.State, m revision.Machine, stamp string) error {
	desired, err := upstream.UpdatedMachine(state.KCP, state.Cluster, m.Machine)
	if err != nil {
		return err
	}
	if !m.DeletionTimestamp.IsZero() {
		return k.propagateToDeleting(ctx, m.Machine, desired)
	}
	if stamp != "" {
		revision.Stamp(desired, stamp, state.MachineDigest(m, stamp))
	}
	desired.Annotations[v1alpha1.CreatedAnnotation] = observe.Created(m.Machine).UTC().Format(time.RFC3339)
	if err := apply.Machine(ctx, k.Client, m.Machine, desired); err != nil {
		return err
	}
	labels, annotations := upstream.Metadata(state.KCP, state.Cluster)
	if m.Infra != nil {
		if err := apply.Metadata(ctx, k.Client, m.Infra, labels, annotations); err != nil {
			return err
		}
	}
	if m.Config != nil {
		return apply.Metadata(ctx, k.Client, m.Config, labels, annotations)
	}
	return nil
}

// propagateToDeleting passes on only what can unblock a deletion. An apply would put the hook back.
func (k Keeper) propagateToDeleting(ctx context.Context, machine, desired *clusterv1.Machine) error {
	base := machine.DeepCopy()
	machine.Spec.Deletion, machine.Spec.Taints = desired.Spec.Deletion, desired.Spec.Taints
	if desired.Spec.Deletion.NodeDeletionTimeoutSeconds == nil {
		// Cluster API's webhook would only default it again.
		machine.Spec.Deletion.NodeDeletionTimeoutSeconds = base.Spec.Deletion.NodeDeletionTimeoutSeconds
	}
	if equality.Semantic.DeepEqual(base.Spec, machine.Spec) {
		return nil
	}
	return k.Client.Patch(ctx, machine, client.MergeFrom(base))
}
