package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/snapshot"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/store"
)

// fence deletes Machines whose cluster cannot be asked to drain them.
func (r *actor) fence(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		machine := r.machine(name)
		before := machine.DeepCopy()
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation, "")
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation, "")
		// Cluster API would otherwise go on trying to delete the Node, in a cluster that is gone, and the staged Machine would wait.
		machine.Spec.Deletion.NodeDeletionTimeoutSeconds = new(int32(1))
		if err = r.client.Patch(ctx, machine, client.MergeFrom(before)); err == nil {
			err = r.client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	// Were one Machine gone before the others were deleting, the rest could pass for a cluster that nobody has touched.
	for _, name := range names {
		if err := r.releaseHook(ctx, r.machine(name)); err != nil {
			return err
		}
	}
	return nil
}

// staged returns a staged Machine that the planner has named.
func (r *actor) staged(name string) revision.Machine {
	return r.state.Staged[slices.IndexFunc(r.state.Staged, func(m revision.Machine) bool { return m.Name == name })]
}

// adoptStaged fails if the Machine has changed since it was read, so no Machine is both adopted and discarded.
func (r *actor) adoptStaged(ctx context.Context, m revision.Machine) error {
	// If its Secret has been lost since, the revision is recovered from the Machine.
	if stored, found := r.state.History.Find(m.Revision()); found && stored.Damage == nil {
		if err := r.state.History.Admit(ctx, r.client, r.state.KCP, r.state.Cluster.Name, stored.Revision); err != nil {
			return err
		}
	}
	adopted := m.DeepCopy()
	for _, key := range stagedOnly {
		delete(adopted.Annotations, key)
	}
	adopted.Annotations[controlplanev1.PreTerminateHookCleanupAnnotation] = ""
	return r.client.Patch(ctx, adopted, client.MergeFromWithOptions(m.Machine, client.MergeFromWithOptimisticLock{}), restoreOwner)
}

func (r *actor) giveWord(ctx context.Context, name string) error {
	m := r.state.Machines[slices.IndexFunc(r.state.Machines, func(m revision.Machine) bool { return m.Name == name })]
	staging, err := r.letters.open(ctx, r.state, r.state.Restore(r.state.Observation.Record.Restore.UID), m.Config)
	if err != nil {
		return err
	}
	return staging.GiveWord(ctx)
}

// keepSurvivorsData writes the details and the manifest for a database that a staged node has stored, and lists it at once.
func (r *actor) keepSurvivorsData(ctx context.Context, keep plan.KeepSurvivorsData) error {
	m := r.staged(keep.Machine)
	restore := r.state.Restore(m.Annotations[v1alpha1.StagedForAnnotation])
	staging, err := r.letters.open(ctx, r.state, restore, m.Config)
	if err != nil {
		return err
	}
	receipt, _, err := staging.Receipt(ctx)
	if err != nil || receipt.Data == nil {
		return cmp.Or(err, errors.New("the receipt is gone"))
	}
	saved, running := receipt.Data.Survivor, r.state.RunningRevision()
	err = staging.Describe(ctx, &store.Details{Revision: running, Manifest: store.Manifest{
		Name: keep.Snapshot, TakenFor: keep.TakenFor, TakenAt: saved.CopiedAt, ClusterID: restore.Status.Checked.ClusterID,
		KubernetesVersion: running.Version, Revision: running.Name,
		EtcdVersion: saved.EtcdVersion, EtcdRevision: saved.EtcdRevision, Size: saved.Size, SHA256: saved.SHA256,
	}})
	if err != nil {
		return err
	}
	return snapshot.Import(ctx, r.client, r.state.Cluster, keep.Snapshot, keep.TakenFor)
}

// markNode gives a Node the labels that kubeadm's phase mark-control-plane would have.
func markNode(ctx context.Context, workload client.Client, name string) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	unmarked := node.DeepCopy()
	node.Labels = map[string]string{observe.ControlPlaneLabel: "", corev1.LabelNodeExcludeBalancers: ""}
	return workload.Patch(ctx, node, client.MergeFrom(unmarked))
}

// deleteStaleNodes also deletes their mirror Pods at once, since kubeadm join finds etcd's members by those.
func deleteStaleNodes(ctx context.Context, workload client.Client, nodes []string) error {
	for _, name := range nodes {
		if err := workload.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(metav1.NamespaceSystem),
			client.MatchingLabels{"tier": "control-plane"}, client.MatchingFields{"spec.nodeName": name}, client.GracePeriodSeconds(0)); err != nil {
			return err
		}
		if err := workload.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// discardStaged needs no second reading: a Machine that has been adopted since the first has changed, and so is not deleted.
func (r *actor) discardStaged(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		failure := r.deleteMachine(ctx, r.staged(name).Machine)
		if err = errors.Join(err, failure); failure == nil {
			r.tell(ctx, "DiscardedStagedMachine", "Deleting Machine "+name+", which no EtcdRestore waits for any more")
		}
	}
	return err
}

// spareWorkers keeps workers from their MachineHealthChecks, or gives them back.
func (r *actor) spareWorkers(ctx context.Context, work plan.SpareWork) (err error) {
	set := func(names []string, value *string) {
		// A map of strings always marshals.
		annotations := map[string]*string{clusterv1.MachineSkipRemediationAnnotation: value}
		patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": annotations}})
		for _, name := range names {
			machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: r.state.KCP.Namespace, Name: name}}
			err = errors.Join(err, client.IgnoreNotFound(r.client.Patch(ctx, machine, client.RawPatch(types.MergePatchType, patch), restoreOwner)))
		}
	}
	set(work.Keep, new(observe.SparedByRestore))
	set(work.GiveBack, nil)
	return err
}
