// Package restore finds out whether an EtcdRestore can work, and touches no Machine. The control plane's loop takes it from there.
package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/store"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdrestores,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdrestores/status,verbs=patch

// Rehearse makes a dry run of the Machine that a restore would create.
type Rehearse func(context.Context, *observe.State, *v1alpha1.EtcdRestore) error

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager, runner etcdjob.Runner, rehearse Rehearse) error {
	return etcdjob.Run(mgr, &v1alpha1.EtcdRestore{}, checker{runner, rehearse})
}

type checker struct {
	etcdjob.Runner
	rehearse Rehearse
}

func (c checker) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	restore := &v1alpha1.EtcdRestore{}
	if err := c.Live.Get(ctx, request.NamespacedName, restore); err != nil || restore.Status.Phase.Final() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := c.MarkOrigin(ctx, restore, &restore.ObjectMeta); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !observe.IsOriginal(restore) {
		return ctrl.Result{}, c.report(ctx, restore, v1alpha1.RestoreRefused,
			"This is a copy of an earlier EtcdRestore, as a backup tool makes: create a new one if a restore is wanted")
	}
	if !restore.Status.Checked.At.IsZero() {
		return ctrl.Result{}, nil
	}

	working, cancel := context.WithTimeout(ctx, etcdjob.Timeout)
	defer cancel()
	checked, err := c.check(working, restore)
	switch {
	case errors.Is(err, etcdjob.ErrOtherShard), ctx.Err() != nil:
		return ctrl.Result{}, nil
	case err != nil:
		return ctrl.Result{}, c.report(ctx, restore, v1alpha1.RestoreRefused, "No Machine was touched: "+etcdjob.Message(err))
	}
	before := restore.DeepCopy()
	restore.Status.Checked = checked
	restore.Status.Message = "The snapshot is sound, and the control plane's controller has yet to begin: " +
		"it does so once the Cluster is not paused"
	return ctrl.Result{}, c.patchStatus(ctx, before, restore)
}

func (c checker) report(ctx context.Context, restore *v1alpha1.EtcdRestore, phase v1alpha1.RestorePhase, message string) error {
	before := restore.DeepCopy()
	restore.Status.Phase, restore.Status.Message = phase, limit.Message(message)
	return c.patchStatus(ctx, before, restore)
}

func (c checker) patchStatus(ctx context.Context, before, after *v1alpha1.EtcdRestore) error {
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	return client.IgnoreNotFound(c.Cached.Status().Patch(ctx, after, patch))
}

func (c checker) check(ctx context.Context, restore *v1alpha1.EtcdRestore) (none v1alpha1.CheckedSnapshot, _ error) {
	cluster, kcp, err := c.ControlPlaneOf(ctx, c.Live, etcdjob.ClusterOf(restore))
	if err != nil {
		return none, err
	}
	target := plan.RestoreTarget{Deleting: !cluster.DeletionTimestamp.IsZero() || !kcp.DeletionTimestamp.IsZero()}
	_, err = workloadconfig.Read(ctx, c.Live, client.ObjectKeyFromObject(cluster))
	if refusal, refused := errors.AsType[workloadconfig.Refusal](err); refused {
		target.KubeconfigRefused = refusal
	}
	if err := target.Refusal(); err != nil {
		return none, err
	}
	if err := c.report(ctx, restore, v1alpha1.RestoreChecking, "Downloading and verifying snapshot "+restore.Spec.Snapshot); err != nil {
		return none, err
	}
	state, err := c.Management(ctx, kcp, cluster)
	if err != nil {
		return none, err
	}
	nodes := map[string]string{}
	for _, m := range state.Machines {
		if m.Status.NodeRef.IsDefined() {
			nodes[m.Status.NodeRef.Name] = m.Spec.ProviderID
		}
	}
	target.SelfHosted, target.HostingUnknown = versionfacts.HasLocalNode(ctx, c.Live, nodes)
	if err := target.Refusal(); err != nil {
		return none, err
	}

	if err := c.bringBackAuthorities(ctx, cluster, restore.Spec.Snapshot); err != nil {
		return none, err
	}
	catalogue, err := store.Open(ctx, c.Live, cluster)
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
		EtcdRevision: plan.RestoredEtcdRevision(manifest.EtcdRevision, now),
	}
	if err := c.rehearse(ctx, state, checked); err != nil {
		return none, fmt.Errorf("no Machine can be made at revision %s, which snapshot %s needs: %w",
			details.Revision.Name, restore.Spec.Snapshot, err)
	}
	return checked.Status.Checked, nil
}
