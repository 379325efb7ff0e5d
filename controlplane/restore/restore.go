// Package restore finds out whether an EtcdRestore can work, and touches no Machine. The control plane's loop takes it from there.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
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

// DryRun makes a dry run of the Machine that a restore would create.
type DryRun func(context.Context, *observe.State, *v1alpha1.EtcdRestore) error

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager, runner etcdjob.Runner, dryRun DryRun) error {
	return etcdjob.Run(mgr, &v1alpha1.EtcdRestore{}, checker{runner, dryRun})
}

type checker struct {
	etcdjob.Runner
	dryRun DryRun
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
	restore.Status.Message = "The checks have passed, and the control plane's controller has yet to begin: " +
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
	if err := c.checkTarget(ctx, restore, cluster, kcp); err != nil {
		return none, err
	}
	if err := c.report(ctx, restore, v1alpha1.RestoreChecking, "Downloading and verifying the snapshot"); err != nil {
		return none, err
	}
	if err := c.bringBackAuthorities(ctx, cluster, restore.Spec.Snapshot); err != nil {
		return none, err
	}
	state, err := c.Management(ctx, kcp, cluster)
	if err != nil {
		return none, err
	}
	catalogue, err := store.Open(ctx, c.Live, cluster)
	if err != nil {
		return none, err
	}
	checked := restore.DeepCopy()
	if restore.Spec.Latest {
		checked.Status.Checked, err = checkLatest(ctx, catalogue, state)
	} else {
		checked.Status.Checked, _, err = checkSnapshot(ctx, catalogue, restore.Spec.Snapshot)
	}
	if err != nil {
		return none, err
	}
	if err := c.dryRun(ctx, state, checked); err != nil {
		return none, fmt.Errorf("no Machine can be made at revision %s, which the data needs: %w", checked.Status.Checked.Revision, err)
	}
	catalogue.DropOldLetters(ctx)
	if restore.Spec.Rehearse {
		return checked.Status.Checked, nil
	}
	return checked.Status.Checked, catalogue.NoteRequest(ctx, observe.Request(restore).Identity(), string(restore.UID))
}

func (c checker) checkTarget(
	ctx context.Context, restore *v1alpha1.EtcdRestore, cluster *clusterv1.Cluster, kcp *controlplanev1.KubeadmControlPlane,
) error {
	target := plan.RestoreTarget{Waited: time.Since(restore.CreationTimestamp.Time)}
	target.Deleting = !cluster.DeletionTimestamp.IsZero() || !kcp.DeletionTimestamp.IsZero()
	_, err := workloadconfig.Read(ctx, c.Live, client.ObjectKeyFromObject(cluster))
	if refusal, refused := errors.AsType[workloadconfig.Refusal](err); refused {
		target.KubeconfigRefused = refusal
	}
	var machines clusterv1.MachineList
	if err := cmp.Or(target.Refusal(), c.Live.List(ctx, &machines, observe.InCluster(cluster)...)); err != nil {
		return err
	}
	nodes := map[string]string{}
	for i := range machines.Items {
		if m := &machines.Items[i]; util.IsControlPlaneMachine(m) && m.Status.NodeRef.IsDefined() {
			nodes[m.Status.NodeRef.Name] = m.Spec.ProviderID
		}
	}
	target.SelfHosted, target.HostingUnknown = versionfacts.HasLocalNode(ctx, c.Live, nodes)
	return target.Refusal()
}

// checkSnapshot downloads and verifies a snapshot. It also returns the version of Kubernetes that the snapshot is of.
func checkSnapshot(ctx context.Context, catalogue *store.Catalogue, name string) (v1alpha1.CheckedSnapshot, string, error) {
	details, err := catalogue.Details(ctx, name)
	if err == nil {
		err = catalogue.Verify(ctx, details.Manifest)
	}
	if err != nil {
		return v1alpha1.CheckedSnapshot{}, "", fmt.Errorf("snapshot %s: %w", name, err)
	}
	manifest, now := details.Manifest, time.Now()
	return v1alpha1.CheckedSnapshot{
		At: metav1.NewTime(now), Revision: details.Revision.Name, Snapshot: name, TakenAt: metav1.NewTime(manifest.TakenAt),
		SHA256: manifest.SHA256, ClusterID: manifest.ClusterID,
		EtcdRevision: plan.RestoredEtcdRevision(manifest.EtcdRevision, manifest.TakenAt, now),
	}, details.Revision.Version, nil
}

// checkLatest prepares for either source, since only the staged node will find out whether a member still serves.
// That member's data needs the revision that the cluster ran, so the newest snapshot counts only if that revision can serve it too.
func checkLatest(ctx context.Context, catalogue *store.Catalogue, state *observe.State) (checked v1alpha1.CheckedSnapshot, _ error) {
	name, err := catalogue.Newest(ctx)
	if err != nil && !errors.Is(err, store.ErrNoSnapshot) {
		return checked, err
	}
	var version string
	if err == nil {
		checked, version, err = checkSnapshot(ctx, catalogue, name)
	}
	// A download that broke off is no reason to go without the snapshot, which may be the only data, or the newest.
	if len(state.Machines) == 0 || (err != nil && !store.IsLasting(err)) {
		return checked, err
	}
	running := state.RunningRevision()
	if err != nil || !plan.SnapshotFits(version, running.Version) {
		ctrl.LoggerFrom(ctx).Info("A restore has no snapshot to fall back on", "err", err)
		now := time.Now()
		checked = v1alpha1.CheckedSnapshot{At: metav1.NewTime(now), EtcdRevision: plan.RestoredEtcdRevision(0, now, now)}
	}
	checked.Revision = running.Name
	return checked, nil
}
