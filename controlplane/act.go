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
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// act carries out a Decision's step, and says so in an event.
func (r *reconciler) act(ctx context.Context, state *observe.State, d plan.Decision, memory *memory) error {
	started := r.clock.Now()
	err := r.carryOut(ctx, state, d)
	if d.Changes() {
		metrics.StepTaken(d.Action, r.clock.Since(started), err)
	}
	if err == nil && d.Changes() {
		memory.writes.step, memory.writes.stepAt = d.Step, r.clock.Now()
	}
	if err == nil && (d.Action == plan.CreateMachine || d.Action == plan.CreateInitMachine) {
		d.Message += " (" + d.Machine + ")"
	}
	if err != nil && d.Action == plan.UpdateAddons {
		d.Message = "Updating kube-proxy and CoreDNS"
	}
	if err == nil && d.Caveat != "" {
		r.event(ctx, state.KCP, corev1.EventTypeWarning, "APIServerNotStopped", d.Caveat)
	}
	r.announce(ctx, state.KCP, d, memory, err)
	if err != nil {
		return fmt.Errorf("%s: %w", d.Action, err)
	}
	if d.Action == plan.RemoveMember && d.Machine != "" {
		r.say(ctx, state.KCP, &memory.event, corev1.EventTypeNormal, string(plan.ReleaseHook), "Letting Machine "+d.Machine+" go: it has no etcd member")
	}
	return nil
}

func (r *reconciler) carryOut(ctx context.Context, state *observe.State, d plan.Decision) (err error) {
	switch d.Action {
	case plan.Wait:
		return nil
	case plan.UpdateRecord:
		return r.writeRecord(ctx, state, d)
	case plan.CreateCertificates:
		return r.keeper.CreateCertificates(ctx, state)
	case plan.CreateInitMachine, plan.CreateMachine:
		return r.createMachine(ctx, state, d.Step)
	case plan.DiscardMachine:
		if err := r.discardMachine(ctx, state); err != nil {
			return err
		}
		return r.writeRecord(ctx, state, d)
	case plan.DeleteMachine:
		return r.deleteMachine(ctx, machineNamed(state, d.Machine))
	case plan.MoveLeader:
		return state.Workload.Etcd.MoveLeader(ctx, d.Via, d.Member)
	case plan.StopAPIServer:
		leaving := state.Observation.Machines[placeOf(state, d.Machine)]
		return nodehelper.CreateStopPod(ctx, state.Workload.Client, r.observer.NodeHelperImage, leaving.Name, leaving.Node)
	case plan.DeleteStopPod:
		return nodehelper.DeleteStopPod(ctx, state.Workload.Client, d.Machine)
	case plan.RemoveMember:
		if err := state.Workload.Etcd.RemoveMember(ctx, d.Via, d.Member); err != nil || d.Machine == "" {
			return err
		}
		return r.releaseHook(ctx, machineNamed(state, d.Machine))
	case plan.ReleaseHook:
		return r.releaseHook(ctx, machineNamed(state, d.Machine))
	case plan.SyncKubeadmConfig:
		if err = state.Workload.Client.Update(ctx, state.Workload.KubeadmConfig.ConfigMap); err == nil {
			state.Workload.KubeadmConfig.Drift = nil
		}
		return err
	case plan.UpdateAddons:
		wrote, err := upstream.UpdateAddons(ctx, state.Workload.Client, state.Effective)
		if wrote && err == nil {
			r.event(ctx, state.KCP, corev1.EventTypeNormal, string(plan.UpdateAddons), "Updated kube-proxy or CoreDNS to follow the control plane")
		}
		return err
	case plan.FenceMachines:
		return r.fence(ctx, state, d.Fenced)
	case plan.CreateRestoredMachine:
		return client.IgnoreAlreadyExists(r.createRestored(ctx, r.client, state, state.CurrentRestore(), d.Step))
	case plan.DeleteStaleNodes:
		return deleteStaleNodes(ctx, state)
	case plan.Compact:
		return state.Workload.Etcd.Compact(ctx, d.Via)
	case plan.Defragment:
		return state.Workload.Etcd.Defragment(ctx, d.Via)
	case plan.DisarmNoSpace:
		return state.Workload.Etcd.DisarmNoSpace(ctx, d.Via)
	case plan.DeleteAllMachines:
		for _, m := range state.Machines {
			err = errors.Join(err, r.releaseHook(ctx, m.Machine), client.IgnoreNotFound(r.client.Delete(ctx, m.Machine)))
		}
		return err
	case plan.RemoveFinalizer:
		return client.IgnoreNotFound(r.patchControlPlane(ctx, state, func(kcp *controlplanev1.KubeadmControlPlane) {
			controllerutil.RemoveFinalizer(kcp, controlplanev1.KubeadmControlPlaneFinalizer)
		}))
	}
	return fmt.Errorf("the controller does not know the action %q", d.Action)
}

func (r *reconciler) writeRecord(ctx context.Context, state *observe.State, d plan.Decision) error {
	return r.patchControlPlane(ctx, state, func(kcp *controlplanev1.KubeadmControlPlane) {
		if observe.WriteRecord(kcp, d.Record); d.HoldReason != "" {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, v1alpha1.HoldAnnotation, d.HoldReason)
		}
	})
}

func machineNamed(state *observe.State, name string) *clusterv1.Machine {
	return state.Machines[placeOf(state, name)].Machine
}

// placeOf returns a Machine's index, which is the same in a State and in its Observation.
func placeOf(state *observe.State, name string) int {
	return slices.IndexFunc(state.Machines, func(m revision.Machine) bool { return m.Name == name })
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
