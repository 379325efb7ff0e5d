// Package snapshot is kubectl keelson snapshot, snapshots and restore.
package snapshot

import (
	"cmp"
	"context"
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
