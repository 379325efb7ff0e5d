package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// checker finds out whether an EtcdRestore can work, and touches no Machine. The control plane's loop takes it from there.
type checker struct{ service }

// Reconcile implements reconcile.Reconciler.
func (c checker) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	restore := &v1alpha1.EtcdRestore{}
	if err := c.live.Get(ctx, request.NamespacedName, restore); err != nil || restore.Status.Phase.Final() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := c.markOrigin(ctx, restore, &restore.ObjectMeta); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !observe.IsOriginal(restore) {
		return ctrl.Result{}, c.report(ctx, restore, v1alpha1.RestoreRefused, "This is a copy of an earlier EtcdRestore, as a backup tool makes: create a new one if a restore is wanted")
	}
	if !restore.Status.Checked.At.IsZero() {
		return ctrl.Result{}, nil
	}

	working, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	checked, err := c.check(working, restore)
	switch {
	case errors.Is(err, errOtherShard), ctx.Err() != nil:
		return ctrl.Result{}, nil
	case err != nil:
		return ctrl.Result{}, c.report(ctx, restore, v1alpha1.RestoreRefused, "No Machine was touched: "+sentence(err))
	}
	before := restore.DeepCopy()
	restore.Status.Checked, restore.Status.Message = checked, "The snapshot is sound, and the control plane's controller has yet to begin: it does so once the Cluster is not paused"
	return ctrl.Result{}, client.IgnoreNotFound(c.client.Status().Patch(ctx, restore, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

func (c checker) report(ctx context.Context, restore *v1alpha1.EtcdRestore, phase v1alpha1.RestorePhase, message string) error {
	before := restore.DeepCopy()
	restore.Status.Phase, restore.Status.Message = phase, limit.Message(message)
	return client.IgnoreNotFound(c.client.Status().Patch(ctx, restore, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

func (c checker) check(ctx context.Context, restore *v1alpha1.EtcdRestore) (none v1alpha1.CheckedSnapshot, _ error) {
	cluster, kcp, err := c.controlPlaneOf(ctx, c.live, client.ObjectKey{Namespace: restore.Namespace, Name: restore.Spec.ClusterName})
	if err != nil {
		return none, err
	}
	if !cluster.DeletionTimestamp.IsZero() || !kcp.DeletionTimestamp.IsZero() {
		return none, errors.New("the cluster is being deleted")
	}
	// A cluster that Keelson will not connect to may be well, and its silence must not pass for the loss of its quorum.
	_, err = workloadconfig.Read(ctx, c.live, client.ObjectKeyFromObject(cluster))
	if refusal, refused := errors.AsType[workloadconfig.Refusal](err); refused {
		return none, fmt.Errorf("the cluster cannot be asked whether it still runs: %w. Correct or delete that Secret first", refusal)
	}
	if err := c.report(ctx, restore, v1alpha1.RestoreChecking, "Downloading and verifying snapshot "+restore.Spec.Snapshot); err != nil {
		return none, err
	}
	state, err := c.Observer.Management(ctx, kcp, cluster)
	if err != nil {
		return none, err
	}
	nodes := map[string]string{}
	for _, m := range state.Machines {
		if m.Status.NodeRef.IsDefined() {
			nodes[m.Status.NodeRef.Name] = m.Spec.ProviderID
		}
	}
	if selfHosted, err := versionfacts.HasLocalNode(ctx, c.live, nodes); selfHosted {
		return none, errors.New("the cluster is self-hosted, so Keelson would be destroyed half way: move it to another management cluster first")
	} else if err != nil {
		return none, fmt.Errorf("cannot tell whether Keelson itself runs on this cluster: %w", err)
	}

	catalogue, err := OpenCatalogue(ctx, c.live, cluster)
	if err != nil {
		return none, err
	}
	details, err := catalogue.Details(ctx, restore.Spec.Snapshot)
	if err == nil {
		err = catalogue.Verify(ctx, details.Manifest)
	}
	if err != nil {
		return none, fmt.Errorf("snapshot %s: %w", restore.Spec.Snapshot, err)
	}
	manifest, now := details.Manifest, time.Now()
	checked := restore.DeepCopy()
	checked.Status.Checked = v1alpha1.CheckedSnapshot{
		At: metav1.NewTime(now), Revision: details.Revision.Name, SHA256: manifest.SHA256, ClusterID: manifest.ClusterID,
		// The clock is ahead of every revision that was issued since the snapshot, after an earlier restore too, as long as
		// etcd takes under a million writes a second.
		EtcdRevision: max(now.UnixMicro(), manifest.EtcdRevision+1e9),
	}
	if err := c.Rehearse(ctx, state, checked); err != nil {
		return none, fmt.Errorf("no Machine can be made at revision %s, which snapshot %s needs: %w", details.Revision.Name, restore.Spec.Snapshot, err)
	}
	return checked.Status.Checked, nil
}
