package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/internal/metrics"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/upstream"
)

// act carries out a step and says so. It returns the step that held in the end, which a race for a slot can change.
func (r *reconciler) act(ctx context.Context, state *observe.State, step plan.Step, memo *memo) (plan.Step, error) {
	started := time.Now()
	var err error
	switch step.Action {
	case plan.Wait:
	case plan.UpdateRecord:
		step, err = r.updateRecord(ctx, state, step)
	case plan.CreateInitMachine, plan.CreateMachine:
		var name string
		if name, err = r.createMachine(ctx, state, step, memo); err == nil {
			step.Message += " (" + name + ")"
		}
	case plan.DeleteMachine:
		err = r.deleteMachine(ctx, machineNamed(state, step.Machine))
	case plan.MoveLeader:
		err = state.Workload.Etcd.MoveLeader(ctx, step.Via, step.Member)
	case plan.RemoveMember:
		err = state.Workload.Etcd.RemoveMember(ctx, step.Via, step.Member)
	case plan.ReleaseHook:
		err = r.releaseHook(ctx, machineNamed(state, step.Machine))
	case plan.SyncKubeadmConfig:
		if err = state.Workload.Client.Update(ctx, state.Workload.KubeadmConfig); err == nil {
			state.Workload.Drift = nil
		}
	case plan.UpdateAddons:
		var wrote bool
		if wrote, err = upstream.UpdateAddons(ctx, state.Workload.Client, state.Effective); wrote && err == nil {
			r.event(ctx, state.KCP, corev1.EventTypeNormal, string(plan.UpdateAddons), "Updated kube-proxy or CoreDNS to follow the control plane")
		}
	case plan.DeleteAllMachines:
		for _, m := range state.Machines {
			err = errors.Join(err, r.releaseHook(ctx, m.Machine), client.IgnoreNotFound(r.client.Delete(ctx, m.Machine)))
		}
	case plan.RemoveFinalizer:
		err = client.IgnoreNotFound(r.patchControlPlane(ctx, state, func(kcp *controlplanev1.KubeadmControlPlane) {
			controllerutil.RemoveFinalizer(kcp, controlplanev1.KubeadmControlPlaneFinalizer)
		}))
	}
	if step.Changes() {
		metrics.StepTaken(step.Action, time.Since(started), err)
	}
	r.announce(ctx, state.KCP, step, memo, err)
	if err != nil {
		return step, fmt.Errorf("%s: %w", step.Action, err)
	}
	return step, nil
}

func machineNamed(state *observe.State, name string) *clusterv1.Machine {
	return state.Machines[slices.IndexFunc(state.Machines, func(m revision.Machine) bool { return m.Name == name })].Machine
}

// deleteMachine deletes the Machine exactly as it was judged: one that has changed since, and may have lost its hook, is judged again.
func (r *reconciler) deleteMachine(ctx context.Context, machine *clusterv1.Machine) error {
	return client.IgnoreNotFound(r.client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID, ResourceVersion: &machine.ResourceVersion}))
}

func (r *reconciler) releaseHook(ctx context.Context, machine *clusterv1.Machine) error {
	if _, hooked := machine.Annotations[controlplanev1.PreTerminateHookCleanupAnnotation]; !hooked {
		return nil
	}
	base := machine.DeepCopy()
	delete(machine.Annotations, controlplanev1.PreTerminateHookCleanupAnnotation)
	return client.IgnoreNotFound(r.client.Patch(ctx, machine, client.MergeFrom(base)))
}

// patchControlPlane changes the control plane's metadata, provided that nothing in it has changed since it was read.
func (r *reconciler) patchControlPlane(ctx context.Context, state *observe.State, change func(*controlplanev1.KubeadmControlPlane)) error {
	changed := state.KCP.DeepCopy()
	change(changed)
	if err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(state.KCP, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	state.KCP = changed
	return nil
}
