package upkeep

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

const kubeadmRightsInterval = 15 * time.Second

// KeepKubeadmRights keeps the bindings that a newer kubeadm relies on in place for as long as an upgrade lasts. Without them
// a new API server may not reach the kubelets, and so not etcd, which is also the only sign once the last old Machine has gone.
func (k Keeper) KeepKubeadmRights(ctx context.Context, state *observe.State, memory *Memory) {
	s := &state.Observation
	if state.Workload == nil || s.Now.Before(memory.kubeadmRightsDue) {
		return
	}
	byVersion := func(a, b plan.Machine) int { return a.Version.Compare(b.Version) }
	oldest, newest := slices.MinFunc(s.Machines, byVersion).Version, slices.MaxFunc(s.Machines, byVersion).Version
	if oldest.Equals(newest) && (s.ExternalEtcd || s.Etcd.Known) {
		return
	}
	memory.kubeadmRightsDue = s.Now.Add(kubeadmRightsInterval)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := upstream.EnsureKubeadmRBAC(ctx, state.Workload.Client, newest); err != nil {
		log.FromContext(ctx).Info("Cannot create the bindings that kubeadm needs yet", "err", err)
	}
}
