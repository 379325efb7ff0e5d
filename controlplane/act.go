package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/status"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// actor carries out one Decision. It leaves the State as it was observed, and collects what came of acting.
type actor struct {
	*reconciler
	state *observe.State

	// written has the objects that the step has changed, as they are now stored.
	written []client.Object
	// besideErr is from the work beside the step.
	stepErr, besideErr error
	// addons is set in place of stepErr if that step was to update the add-ons.
	addons status.AddonFailure
}

// act takes a Decision's step, and does the work beside it.
func (r *reconciler) act(ctx context.Context, state *observe.State, d plan.Decision, memory *memory) *actor {
	a := &actor{reconciler: r, state: state}
	a.besideErr = errors.Join(a.tendSecrets(ctx, d.Secrets), a.tendSkips(ctx, d.Skips))
	a.besideErr = errors.Join(a.besideErr, a.tendWorkers(ctx, d.Workers), a.withdraw(ctx, d.Withdraw))
	a.stepErr = a.takeStep(ctx, d, memory)
	a.besideErr = errors.Join(a.besideErr, a.tendEtcd(ctx, d), a.discardStaged(ctx, d.Discards), a.spareWorkers(ctx, d.Spare))
	if state.Observation.Deleting || (d.Why().Reason == plan.Settled && d.Held == nil) {
		r.observer.Etcd.Done(state.Cluster.UID)
	}
	r.keeper.RunAfterPlanning(ctx, state, d, &memory.upkeep)
	if failure, isOfAddon := errors.AsType[*upstream.AddonError](a.stepErr); isOfAddon {
		// The spec has been acted on in every other way, and an error's backoff would sleep through the planner's timers.
		a.addons, a.stepErr = a.describeAddons(ctx, failure), nil
	}
	return a
}

// takeStep also gives the step's event.
func (r *actor) takeStep(ctx context.Context, d plan.Decision, memory *memory) error {
	state := r.state
	do, acts := d.Step.(*plan.Do)
	if !acts {
		r.announce(ctx, state.KCP, d, memory, nil)
		return nil
	}
	started := r.clock.Now()
	err := r.carryOut(ctx, do.What)
	if d.Changes() {
		metrics.StepTaken(do, r.clock.Since(started), err)
	}
	if err == nil && do.Caveat != (plan.Caveat{}) {
		r.event(ctx, state.KCP, corev1.EventTypeWarning, do.Caveat.Reason, do.Caveat.Message)
	}
	r.announce(ctx, state.KCP, d, memory, err)
	if err != nil {
		return fmt.Errorf("%s: %w", plan.NameOf(do), err)
	}
	return nil
}

// carryOut may be cut off at any point, or get no reply and land later. So each action must be safe to repeat.
func (r *actor) carryOut(ctx context.Context, action plan.Action) error {
	state, workload := r.state, r.state.Workload
	switch a := action.(type) {
	case plan.UpdateRecord:
		return r.writeRecord(ctx, a)
	case plan.CreateCertificates:
		return r.keeper.CreateCertificates(ctx, state)
	case plan.CreateInitMachine:
		return r.createMachine(ctx, false, plan.CreateMachine(a))
	case plan.CreateMachine:
		return r.createMachine(ctx, true, a)
	case plan.DiscardMachine:
		return r.discardMachine(ctx, a)
	case plan.DeleteMachine:
		return r.deleteMachine(ctx, r.machine(a.Machine))
	case plan.MoveLeader:
		return workload.Etcd.MoveLeader(ctx, a.Via, a.To)
	case plan.StopAPIServer:
		return nodehelper.CreateStopPod(ctx, workload.Client, r.observer.NodeHelperImage, a.Machine, a.Node)
	case plan.DeleteStopPod:
		return nodehelper.DeleteStopPod(ctx, workload.Client, a.Machine)
	case plan.RemoveMember:
		return r.removeMember(ctx, a)
	case plan.BlockJoins:
		return workload.Etcd.BlockJoins(ctx, a.Via)
	case plan.ReleaseHook:
		return r.releaseHook(ctx, r.machine(a.Machine))
	case plan.SyncKubeadmConfig:
		configMap := workload.KubeadmConfig.ConfigMap.DeepCopy()
		return r.wrote(configMap, workload.Client.Update(ctx, configMap))
	case plan.UpdateAddons:
		return r.updateAddons(ctx)
	case plan.OrderUpdate:
		return r.annotate(ctx, a.Machine, noteUpdate(a.Update))
	case plan.PlaceOrder:
		return r.placeOrder(ctx, a.Machine)
	case plan.WithdrawOrder:
		return nodehelper.WithdrawOrder(ctx, workload.Client, workload.Order)
	case plan.BeginUpdate:
		return r.beginUpdate(ctx, a)
	case plan.TellNode:
		return nodehelper.Tell(ctx, workload.Client, workload.Order, a.Word)
	case plan.EndUpdate:
		return r.endUpdate(ctx, a, func(*clusterv1.Machine) {})
	case plan.RecordUpdate:
		return r.recordUpdate(ctx, a)
	case plan.HandOverMachine:
		return r.handOver(ctx, a)
	case plan.FenceMachines:
		return r.fence(ctx, a.Machines)
	case plan.CreateStagedMachine:
		return r.createStaged(ctx, r.client, state, state.Restore(a.Request), a.CreateMachine)
	case plan.KeepSurvivorsData:
		return r.keepSurvivorsData(ctx, a)
	case plan.AdoptStagedMachine:
		return r.adoptStaged(ctx, r.staged(a.Machine))
	case plan.GiveWord:
		return r.giveWord(ctx, a.Machine)
	case plan.MarkNode:
		return markNode(ctx, workload.Client, a.Node)
	case plan.DeleteStaleNodes:
		return deleteStaleNodes(ctx, workload.Client, a.Nodes)
	case plan.Compact:
		return workload.Etcd.Compact(ctx, a.Via)
	case plan.Defragment:
		return workload.Etcd.Defragment(ctx, a.Node)
	case plan.DisarmNoSpace:
		return workload.Etcd.DisarmNoSpace(ctx, a.Via)
	case plan.DeleteAllMachines:
		return r.deleteAllMachines(ctx)
	case plan.RemoveFinalizer:
		return client.IgnoreNotFound(r.patchControlPlane(ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
			controllerutil.RemoveFinalizer(kcp, controlplanev1.KubeadmControlPlaneFinalizer)
		}))
	}
	return fmt.Errorf("the controller does not know the action %T", action)
}

func (r *actor) writeRecord(ctx context.Context, update plan.UpdateRecord) error {
	return r.patchControlPlane(ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
		record.Write(&kcp.ObjectMeta, update.Record)
		if update.HoldReason != "" {
			metav1.SetMetaDataAnnotation(&kcp.ObjectMeta, v1alpha1.HoldAnnotation, update.HoldReason)
		}
	})
}

func (r *actor) withdraw(ctx context.Context, withdrawal *plan.WithdrawVersion) error {
	if withdrawal == nil {
		return nil
	}
	err := r.patchControlPlane(ctx, func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Spec.Version = withdrawal.To
		record.Write(&kcp.ObjectMeta, withdrawal.Record)
	})
	if err == nil {
		r.tell(ctx, "WithdrewVersion", "Took back version "+r.state.KCP.Spec.Version+", which the Cluster's topology no longer asks for")
	}
	return err
}

func (r *actor) removeMember(ctx context.Context, removal plan.RemoveMember) error {
	if err := r.state.Workload.Etcd.RemoveMember(ctx, removal.Via, removal.Member); err != nil || removal.ThenRelease == "" {
		return err
	}
	return r.releaseHook(ctx, r.machine(removal.ThenRelease))
}

func (r *actor) deleteAllMachines(ctx context.Context) (err error) {
	for _, m := range r.state.Machines {
		err = errors.Join(err, r.releaseHook(ctx, r.machine(m.Name)), client.IgnoreNotFound(r.client.Delete(ctx, m.Machine)))
	}
	return err
}

// wrote notes an object as written, unless the write failed.
func (r *actor) wrote(object client.Object, err error) error {
	if err == nil {
		r.written = append(r.written, object)
	}
	return err
}

// machine returns a copy of a Machine, for a write to update.
func (r *actor) machine(name string) *clusterv1.Machine {
	i := slices.IndexFunc(r.state.Machines, func(m revision.Machine) bool { return m.Name == name })
	return r.state.Machines[i].DeepCopy()
}

// deleteMachine deletes the Machine exactly as it was judged: one that has changed since, and may have lost its hook, is judged again.
func (r *actor) deleteMachine(ctx context.Context, machine *clusterv1.Machine) error {
	return client.IgnoreNotFound(r.client.Delete(ctx, machine, unchanged(machine)))
}

func unchanged(object client.Object) client.Preconditions {
	return client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
}

func (r *actor) releaseHook(ctx context.Context, machine *clusterv1.Machine) error {
	const hook = controlplanev1.PreTerminateHookCleanupAnnotation
	if _, hooked := machine.Annotations[hook]; !hooked {
		return nil
	}
	return client.IgnoreNotFound(r.wrote(machine, apply.RemoveAnnotation(ctx, r.client, machine, hook)))
}

// patchControlPlane changes the control plane, provided that nothing in it has changed since it was read.
func (r *actor) patchControlPlane(ctx context.Context, change func(*controlplanev1.KubeadmControlPlane)) error {
	changed := r.state.KCP.DeepCopy()
	change(changed)
	setAside, err := r.makeRoom(ctx, changed)
	if err != nil {
		return err
	}
	if err := r.client.Patch(ctx, changed, client.MergeFromWithOptions(r.state.KCP, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	r.observer.Fleet.Wrote(changed)
	if setAside != "" {
		r.event(ctx, changed, corev1.EventTypeWarning, "AnnotationsSetAside", setAside)
	}
	return r.wrote(changed, nil)
}

func (r *actor) updateAddons(ctx context.Context) error {
	wrote, err := upstream.UpdateAddons(ctx, r.state.Workload.Client, r.state.Effective)
	if wrote && err == nil {
		r.tell(ctx, "UpdateAddons", "Updated kube-proxy or CoreDNS to follow the control plane")
	}
	return err
}

// describeAddons words a failure for the status. The error itself goes only to the log, since it can quote the Corefile.
func (r *actor) describeAddons(ctx context.Context, addons *upstream.AddonError) (failure status.AddonFailure) {
	log.FromContext(ctx).Error(addons, "Could not update an add-on")
	const seeLog = "the manager's log has the cause"
	var parts []string
	if addons.KubeProxy != nil {
		failure.Reason, parts = v1alpha1.KubeProxyUpdateFailedReason, append(parts, "kube-proxy could not be updated: "+seeLog)
	}
	if addons.CoreDNS != nil {
		running, _ := versionfacts.CoreDNSTag(ctx, r.state.Workload.Client) // With no tag there is no cause to give.
		cause := components.JudgeCoreDNS(running, r.state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.DNS.ImageTag).Message
		failure.Reason, parts = v1alpha1.CoreDNSUpdateFailedReason, append(parts, "CoreDNS could not be updated: "+cmp.Or(cause, seeLog))
	}
	failure.Message = strings.Join(parts, ". ")
	return failure
}
