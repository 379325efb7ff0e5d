package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// act carries out a Decision's step, and says so in an event.
func (r *reconciler) act(ctx context.Context, state *observe.State, d plan.Decision, memory *memory) error {
	do, acts := d.Step.(*plan.Do)
	if !acts {
		r.announce(ctx, state.KCP, d, memory, nil)
		return nil
	}
	started := r.clock.Now()
	err := r.carryOut(ctx, state, do.What)
	if d.Changes() {
		metrics.StepTaken(do, r.clock.Since(started), err)
	}
	if err == nil && d.Changes() {
		memory.writes.action, memory.writes.actionAt = do.What, r.clock.Now()
	}
	if err == nil && do.Caveat != "" {
		r.event(ctx, state.KCP, corev1.EventTypeWarning, "APIServerNotStopped", do.Caveat)
	}
	r.announce(ctx, state.KCP, d, memory, err)
	if err != nil {
		return fmt.Errorf("%s: %w", plan.NameOf(do), err)
	}
	if removal, _ := do.What.(plan.RemoveMember); removal.ThenRelease != "" {
		message := "Letting Machine " + removal.ThenRelease + " go: it has no etcd member"
		r.say(ctx, state.KCP, &memory.event, corev1.EventTypeNormal, "ReleaseHook", message)
	}
	return nil
}

// carryOut may be cut off at any point, or get no reply and land later. So each action must be safe to repeat.
func (r *reconciler) carryOut(ctx context.Context, state *observe.State, action plan.Action) error {
	workload := state.Workload
	switch a := action.(type) {
	case plan.UpdateRecord:
		return r.writeRecord(ctx, state, a)
	case plan.CreateCertificates:
		return r.keeper.CreateCertificates(ctx, state)
	case plan.CreateInitMachine:
		return r.createMachine(ctx, state, false, plan.CreateMachine(a))
	case plan.CreateMachine:
		return r.createMachine(ctx, state, true, a)
	case plan.DiscardMachine:
		return r.discardMachine(ctx, state, a)
	case plan.DeleteMachine:
		return r.deleteMachine(ctx, machineNamed(state, a.Machine))
	case plan.MoveLeader:
		return workload.Etcd.MoveLeader(ctx, a.Via, a.To)
	case plan.StopAPIServer:
		return nodehelper.CreateStopPod(ctx, workload.Client, r.observer.NodeHelperImage, a.Machine, a.Node)
	case plan.DeleteStopPod:
		return nodehelper.DeleteStopPod(ctx, workload.Client, a.Machine)
	case plan.RemoveMember:
		return r.removeMember(ctx, state, a)
	case plan.ReleaseHook:
		return r.releaseHook(ctx, machineNamed(state, a.Machine))
	case plan.SyncKubeadmConfig:
		err := workload.Client.Update(ctx, workload.KubeadmConfig.ConfigMap)
		if err == nil {
			workload.KubeadmConfig.Drift = nil
		}
		return err
	case plan.UpdateAddons:
		return r.updateAddons(ctx, state)
	case plan.FenceMachines:
		return r.fence(ctx, state, a.Machines)
	case plan.CreateRestoredMachine:
		return client.IgnoreAlreadyExists(r.createRestored(ctx, r.client, state, state.CurrentRestore(), plan.CreateMachine(a)))
	case plan.DeleteStaleNodes:
		return deleteStaleNodes(ctx, workload.Client, a.Nodes)
	case plan.Compact:
		return workload.Etcd.Compact(ctx, a.Via)
	case plan.Defragment:
		return workload.Etcd.Defragment(ctx, a.Node)
	case plan.DisarmNoSpace:
		return workload.Etcd.DisarmNoSpace(ctx, a.Via)
	case plan.DeleteAllMachines:
		return r.deleteAllMachines(ctx, state)
	case plan.RemoveFinalizer:
		return client.IgnoreNotFound(r.patchControlPlane(ctx, state, func(kcp *controlplanev1.KubeadmControlPlane) {
			controllerutil.RemoveFinalizer(kcp, controlplanev1.KubeadmControlPlaneFinalizer)
		}))
	}
	return fmt.Errorf("the controller does not know the action %T", action)
}

func (r *reconciler) writeRecord(ctx context.Context, state *observe.State, update plan.UpdateRecord) error {
	return r.patchControlPlane(ctx, state, func(kcp *controlplanev1.KubeadmControlPlane) {
		record.Write(&kcp.ObjectMeta, update.Record)
		if update.HoldReason != "" {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, v1alpha1.HoldAnnotation, update.HoldReason)
		}
	})
}

func (r *reconciler) removeMember(ctx context.Context, state *observe.State, removal plan.RemoveMember) error {
	if err := state.Workload.Etcd.RemoveMember(ctx, removal.Via, removal.Member); err != nil || removal.ThenRelease == "" {
		return err
	}
	return r.releaseHook(ctx, machineNamed(state, removal.ThenRelease))
}

func (r *reconciler) deleteAllMachines(ctx context.Context, state *observe.State) (err error) {
	for _, m := range state.Machines {
		err = errors.Join(err, r.releaseHook(ctx, m.Machine), client.IgnoreNotFound(r.client.Delete(ctx, m.Machine)))
	}
	return err
}

func machineNamed(state *observe.State, name string) *clusterv1.Machine {
	i := slices.IndexFunc(state.Machines, func(m revision.Machine) bool { return m.Name == name })
	return state.Machines[i].Machine
}

// deleteMachine deletes the Machine exactly as it was judged: one that has changed since, and may have lost its hook, is judged again.
func (r *reconciler) deleteMachine(ctx context.Context, machine *clusterv1.Machine) error {
	return client.IgnoreNotFound(r.client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID, ResourceVersion: &machine.ResourceVersion}))
}

func (r *reconciler) releaseHook(ctx context.Context, machine *clusterv1.Machine) error {
	if _, hooked := machine.Annotations[controlplanev1.PreTerminateHookCleanupAnnotation]; !hooked {
		return nil
	}
	return client.IgnoreNotFound(apply.RemoveAnnotation(ctx, r.client, machine, controlplanev1.PreTerminateHookCleanupAnnotation))
}

// patchControlPlane changes the control plane's metadata, provided that nothing in it has changed since it was read.
func (r *reconciler) patchControlPlane(ctx context.Context, state *observe.State, change func(*controlplanev1.KubeadmControlPlane)) error {
	changed := state.KCP.DeepCopy()
	change(changed)
	setAside, err := r.makeRoom(ctx, changed)
	if err != nil {
		return err
	}
	if err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(state.KCP, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	if setAside != "" {
		r.event(ctx, changed, corev1.EventTypeWarning, "AnnotationsSetAside", setAside)
	}
	state.KCP = changed
	return nil
}
