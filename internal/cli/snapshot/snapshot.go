// Package snapshot is kubectl keelson snapshot, snapshots and restore.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
)

// Command returns kubectl keelson snapshot.
func Command(a *plugin.App) *cobra.Command {
	return a.Connected(&cobra.Command{
		Use:   "snapshot NAME",
		Short: "Take a snapshot of etcd now",
		Long: `Take a snapshot of etcd now, into the store that the cluster's EtcdPolicy names,
and wait until it is there.`,
		Args: plugin.OneName,
	}, take)
}

func take(ctx context.Context, m *plugin.Management, name string) error {
	_, cluster, err := m.FindOwned(ctx, "snapshot", name)
	if err != nil {
		return err
	}
	snapshot := &v1alpha1.EtcdSnapshot{Spec: v1alpha1.EtcdSnapshotSpec{ClusterName: cluster.Name}}
	snapshot.Namespace, snapshot.GenerateName = cluster.Namespace, cluster.Name+"-"
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: cluster.Name, UID: cluster.UID}
	snapshot.OwnerReferences = []metav1.OwnerReference{owner}
	if err := m.Client.Create(ctx, snapshot, plugin.FieldOwner); err != nil {
		return fmt.Errorf("asking for a snapshot: %w", err)
	}
	status := &snapshot.Status
	if err := follow(ctx, m, snapshot, func() (string, bool) {
		return phaseLine(cmp.Or(status.Phase, v1alpha1.SnapshotPending), status.Message), !status.FinishedAt.IsZero()
	}); err != nil {
		return err
	}
	if status.Phase != v1alpha1.SnapshotReady {
		return fmt.Errorf("snapshot %s failed: %s", snapshot.Name, status.Message)
	}
	return m.Say("Took snapshot %s of Cluster %s.", snapshot.Name, client.ObjectKeyFromObject(cluster))
}

// ListCommand returns kubectl keelson snapshots.
func ListCommand(a *plugin.App) *cobra.Command {
	cmd := &cobra.Command{Use: "snapshots NAME", Short: "List the snapshots of etcd, newest first", Args: plugin.OneName}
	a.AddOutputFlag(cmd)
	return a.Connected(cmd, list)
}

func list(ctx context.Context, m *plugin.Management, name string) error {
	kcp, cluster, err := m.FindOwned(ctx, "snapshots", name)
	if err != nil {
		return err
	}
	var list v1alpha1.EtcdSnapshotList
	if err := m.Client.List(ctx, &list, client.InNamespace(cluster.Namespace)); err != nil {
		return fmt.Errorf("listing EtcdSnapshots: %w", err)
	}
	result := report.Snapshots{Namespace: cluster.Namespace, Cluster: cluster.Name, Snapshots: []report.Snapshot{}}
	if !conditions.IsTrue(kcp, v1alpha1.SnapshotCurrentCondition) {
		reported := conditions.GetMessage(kcp, v1alpha1.SnapshotCurrentCondition)
		result.Problem = cmp.Or(reported, "No EtcdPolicy with spec.snapshots selects this Cluster")
	}
	for _, s := range list.Items {
		if s.Spec.ClusterName == cluster.Name {
			result.Snapshots = append(result.Snapshots, report.Snapshot{
				Name: s.Name, Phase: cmp.Or(s.Status.Phase, v1alpha1.SnapshotPending), Message: s.Status.Message,
				Taken: cmp.Or(s.Status.TakenAt.Time, s.CreationTimestamp.Time), TakenFor: s.Annotations[v1alpha1.TakenForAnnotation],
				Version: s.Status.KubernetesVersion, Revision: s.Status.Revision, Size: s.Status.Size,
			})
		}
	}
	slices.SortStableFunc(result.Snapshots, func(a, b report.Snapshot) int { return b.Taken.Compare(a.Taken) })
	return m.Print(result)
}

func phaseLine[Phase ~string](phase Phase, message string) string {
	if message == "" {
		return string(phase)
	}
	return string(phase) + ": " + message
}

// follow reads an object until describe says that it is done, and tells each new line until then. The work goes
// on whatever becomes of this program, so a read that fails is only news.
func follow(ctx context.Context, m *plugin.Management, object client.Object, describe func() (line string, done bool)) error {
	var told string
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := m.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return false, err
		}
		line, done := describe()
		if err != nil {
			line = "trying again: " + err.Error()
		}
		if line != told && !done {
			told = line
			m.Tell("%s", line)
		}
		return done, nil
	})
}

type restoreOptions struct {
	snapshot, confirmation string
	force, dryRun          bool
}

// RestoreCommand returns kubectl keelson restore.
func RestoreCommand(a *plugin.App) *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore NAME --snapshot SNAPSHOT",
		Short: "Replace the control plane with one that serves a snapshot",
		Long: `Destroy every control-plane Machine, and make new ones whose etcd starts from a
snapshot. Every write since that snapshot is lost. Nothing is destroyed until
the snapshot has been downloaded and verified. If you stop this command, the
restore goes on.`,
		Example: "  kubectl keelson restore prod --snapshot prod-20270104-030000",
		Args:    plugin.OneName,
		PreRunE: func(*cobra.Command, []string) error {
			if o.snapshot == "" {
				return errors.New("--snapshot is required: kubectl keelson snapshots NAME lists them")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&o.snapshot, "snapshot", "", "The snapshot to restore.")
	cmd.Flags().BoolVar(&o.force, "force", false, "Replace a cluster that has a quorum, after a snapshot.")
	cmd.Flags().StringVar(&o.confirmation, "confirm", "", "The Cluster's name, in place of being asked for it.")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "Show what would be lost, and write nothing.")
	return a.Connected(cmd, o.restore)
}

func (o *restoreOptions) restore(ctx context.Context, m *plugin.Management, name string) error {
	kcp, cluster, err := m.FindOwned(ctx, "restore", name)
	if err != nil {
		return err
	}
	snapshot := &v1alpha1.EtcdSnapshot{}
	err = m.Client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: o.snapshot}, snapshot)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading EtcdSnapshot %s: %w", o.snapshot, err)
	}
	if snapshot.Spec.ClusterName != cluster.Name || snapshot.Status.Phase != v1alpha1.SnapshotReady {
		return fmt.Errorf("--snapshot: Cluster %s has no snapshot %q that is Ready: kubectl keelson snapshots %[1]s lists them",
			cluster.Name, o.snapshot)
	}
	state, err := m.Observe(ctx, plugin.Edit{After: kcp, Cluster: cluster})
	if err != nil {
		return err
	}
	loss := report.Loss{Snapshot: snapshot, SpecRevision: state.Spec.Name, Force: o.force}
	for _, machine := range state.Machines {
		loss.Machines = append(loss.Machines, machine.Name)
	}
	if err := m.Print(loss); err != nil {
		return err
	}
	if o.dryRun {
		return m.Say("This was a dry run: nothing was changed.")
	}
	// It takes more than a "y", so that nobody restores the wrong cluster out of habit.
	if o.confirmation == "" {
		if o.confirmation, err = m.Ask("\nTo go on, type the Cluster's name: ", "--confirm with the Cluster's name"); err != nil {
			return err
		}
	}
	if o.confirmation != cluster.Name {
		m.Tell("That is not %q, so nothing was changed.", cluster.Name)
		return plugin.ErrNo
	}
	restore := &v1alpha1.EtcdRestore{Spec: v1alpha1.EtcdRestoreSpec{ClusterName: cluster.Name, Snapshot: snapshot.Name, Force: o.force}}
	restore.Namespace, restore.GenerateName = cluster.Namespace, cluster.Name+"-"
	return carryOut(ctx, m, restore)
}

func carryOut(ctx context.Context, m *plugin.Management, restore *v1alpha1.EtcdRestore) (err error) {
	if err := m.Client.Create(ctx, restore, plugin.FieldOwner); err != nil {
		return fmt.Errorf("asking for the restore: %w", err)
	}
	m.Tell("Created EtcdRestore %s. It goes on if you stop this command.", restore.Name)
	if err := follow(ctx, m, restore, func() (string, bool) {
		return phaseLine(cmp.Or(restore.Status.Phase, v1alpha1.RestoreChecking), restore.Status.Message), restore.Status.Phase.Final()
	}); err != nil {
		return err
	}
	if restore.Status.Phase != v1alpha1.RestoreCompleted {
		return fmt.Errorf("EtcdRestore %s: %s", restore.Name, phaseLine(restore.Status.Phase, restore.Status.Message))
	}
	for _, line := range append([]string{restore.Status.Message}, restore.Status.Workers...) {
		err = errors.Join(err, m.Say("%s.", line))
	}
	return err
}
