package upkeep

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/revision"
)

// propagationBasis is all that propagate goes by. While it stands, the costly reading of managedFields need not be repeated.
type propagationBasis struct {
	generation                       int64
	revision, machine, config, infra string
}

func (k Keeper) propagateToAll(ctx context.Context, state *observe.State, memory *Memory, result *Result) {
	propagated := map[types.UID]propagationBasis{}
	for i, m := range state.Machines {
		stamp := state.Observation.Stamp(state.Observation.Machines[i])
		basis := propagationBasis{generation: state.KCP.Generation, revision: stamp, machine: m.ResourceVersion}
		basis.config, basis.infra = m.DependentVersions()
		var err error
		if memory.propagated[m.UID] != basis {
			// The writes update the objects that they are given.
			m.Machine, m.Config, m.Infra = m.DeepCopy(), m.Config.DeepCopy(), m.Infra.DeepCopy()
			err = k.propagate(ctx, state, m, stamp)
		}
		if m.ResourceVersion != basis.machine {
			result.Written = append(result.Written, m.Machine)
		}
		result.add(err)
		if err == nil {
			propagated[m.UID] = basis
		}
	}
	memory.propagated = propagated
}

// propagate passes on the fields that change in place, and the revision that the planner stamps the Machine with.
func (k Keeper) propagate(ctx context.Context, state *observe.State, m revision.Machine, stamp string) error {
	desired, err := upstream.UpdatedMachine(state.KCP, state.Cluster, m.Machine)
	if err != nil {
		return err
	}
	if !m.DeletionTimestamp.IsZero() {
		// A restore has shortened the wait for the Node of each Machine that it destroys.
		if state.Observation.Restoring() && !state.Observation.Record.Restore.Proven {
			return nil
		}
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

// matchUpstream leaves each Machine's KubeadmConfig and InfraMachine as Cluster API's own controller would want to find
// them after a swap, where Keelson knows better than they show.
func (k Keeper) matchUpstream(ctx context.Context, state *observe.State) (err error) {
	for _, m := range state.Machines {
		if !m.DeletionTimestamp.IsZero() {
			continue
		}
		if m.Config != nil && m.Bootstrapped() {
			err = errors.Join(err, filetemplate.Unpin(ctx, k.Live, m.Config))
		}
		if state.History.ClonedFromTwin(state.Cluster, m, state.Spec) {
			renamed := m.AsIfClonedFrom(state.Spec).Infra
			if failure := k.Client.Patch(ctx, renamed, client.MergeFrom(m.Infra), client.FieldOwner("keelson")); failure != nil {
				err = errors.Join(err, fmt.Errorf("naming the identical template on the InfraMachine of Machine %s: %w", m.Name, failure))
			}
		}
	}
	return err
}
