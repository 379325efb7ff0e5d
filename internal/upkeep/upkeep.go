// Package upkeep makes the writes that are safe in any state, and so need no plan: owners, the kubeconfig, revision
// Secrets, and the fields that change in place. It runs before the planner, so that no wait starves it.
package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/keptsecret"
)

// Keeper does the upkeep of control planes. Client reads from a cache, and Live from the API server.
type Keeper struct {
	Client, Live client.Client
}

// Memory spares one control plane's upkeep the work that its last pass did. The zero value is ready for use.
type Memory struct {
	// propagated holds, for each Machine, what its last propagation went by.
	propagated map[types.UID]propagationBasis
	// kubeconfigVersion is the resourceVersion of the kubeconfig that was found far from expiry at kubeconfigChecked.
	kubeconfigVersion string
	kubeconfigChecked time.Time
	// expiryRetry is when to try again for a certificate that could not be read.
	expiryRetry time.Time
	// kubeadmRightsDue is when to look at kubeadm's bindings again.
	kubeadmRightsDue time.Time
}

// Result is what came of one control plane's upkeep.
type Result struct {
	// Written has the Machines that were changed, as they are now stored.
	Written []client.Object
	// LostRace is true if a part must be tried again, only because someone else wrote first.
	LostRace bool
	Err      error
}

func (r *Result) add(errs ...error) {
	for _, err := range errs {
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
			r.LostRace = true
		} else {
			r.Err = errors.Join(r.Err, err)
		}
	}
}

// Run does one control plane's upkeep. A part that fails stops no other.
func (k Keeper) Run(ctx context.Context, state *observe.State, memory *Memory) (result Result) {
	if state.Observation.Deleting {
		return result
	}
	result.add(k.adopt(ctx, state), k.ownTemplate(ctx, state), k.keepHistory(ctx, state), k.keepSecrets(ctx, state))
	if !state.Observation.AwaitsFirstMachine() {
		result.add(k.ownCertificates(ctx, state), k.keepKubeconfig(ctx, state, memory))
	}
	k.propagateToAll(ctx, state, memory, &result)
	result.add(k.matchUpstream(ctx, state), k.endSkippedCheck(ctx, state.Cluster))
	return result
}

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=patch

// endSkippedCheck removes the annotation with which Keelson's webhook let one edit change a held version.
func (k Keeper) endSkippedCheck(ctx context.Context, cluster *clusterv1.Cluster) error {
	if cluster.Annotations[clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation] != observe.SkippedByKeelson {
		return nil
	}
	checked := cluster.DeepCopy()
	delete(checked.Annotations, clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation)
	return k.Client.Patch(ctx, checked, client.MergeFromWithOptions(cluster, client.MergeFromWithOptimisticLock{}))
}

// Secrets returns the keeper of the Secrets that a control plane refers to.
func (k Keeper) Secrets(state *observe.State) keptsecret.Keeper {
	return keptsecret.Keeper{Live: k.Live, KCP: state.KCP, Cluster: state.Cluster.Name, Set: state.Secrets}
}

func (k Keeper) keepSecrets(ctx context.Context, state *observe.State) error {
	secrets := k.Secrets(state)
	secrets.KnowsAllUses = state.Observation.RecordStands() && state.Observation.Admitted.Damage == ""
	return secrets.Keep(ctx, state.Machines)
}

// keepHistory keeps the admitted revision's Secret whole wherever its content is certain, and drops old ones.
func (k Keeper) keepHistory(ctx context.Context, state *observe.State) error {
	if s := &state.Observation; !s.RecordStands() || s.Admitted.Damage != "" {
		return nil
	}
	if err := state.History.Mend(ctx, k.Client, state.KCP, state.Cluster.Name, state.Admitted); err != nil {
		return err
	}
	inUse := []string{state.Admitted.Name}
	for _, m := range slices.Concat(state.Machines, state.Staged) {
		inUse = append(inUse, m.Revision())
	}
	for _, m := range state.Observation.Machines {
		if m.Update.IsOpen() {
			inUse = append(inUse, m.Update.Revision)
		}
	}
	return state.History.Prune(ctx, k.Client, inUse)
}
