package cli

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
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
)

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot NAME",
		Short: "Take a snapshot of etcd now",
		Long: `Take a snapshot of etcd now, into the store that the cluster's EtcdPolicy names,
and wait until it is there.`,
		Args: oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			_, cluster, err := m.withEtcd(ctx, "snapshot", name)
			if err != nil {
				return err
			}
			snapshot := &v1alpha1.EtcdSnapshot{ObjectMeta: generatedFor(cluster), Spec: v1alpha1.EtcdSnapshotSpec{ClusterName: cluster.Name}}
			snapshot.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterKind.Kind, Name: cluster.Name, UID: cluster.UID}}
			if err := m.client.Create(ctx, snapshot, fieldOwner); err != nil {
				return fmt.Errorf("asking for a snapshot: %w", err)
			}
			if err := a.followObject(ctx, m, snapshot, func() (string, bool) {
				return phaseLine(cmp.Or(snapshot.Status.Phase, v1alpha1.SnapshotPending), snapshot.Status.Message), !snapshot.Status.FinishedAt.IsZero()
			}); err != nil {
				return err
			}
			if snapshot.Status.Phase != v1alpha1.SnapshotReady {
				return fmt.Errorf("snapshot %s failed: %s", snapshot.Name, snapshot.Status.Message)
			}
			return a.say("Took snapshot %s of Cluster %s.", snapshot.Name, client.ObjectKeyFromObject(cluster))
		}),
	}
}

func (a *app) snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshots NAME",
		Short: "List the snapshots of etcd, newest first",
		Args:  oneName, ValidArgsFunction: a.completeControlPlanes,
		RunE: a.connected(func(ctx context.Context, m *management, name string) error {
			kcp, cluster, err := m.withEtcd(ctx, "snapshots", name)
			if err != nil {
				return err
			}
			var list v1alpha1.EtcdSnapshotList
			if err := m.client.List(ctx, &list, client.InNamespace(cluster.Namespace)); err != nil {
				return fmt.Errorf("listing EtcdSnapshots: %w", err)
			}
			result := report.Snapshots{Namespace: cluster.Namespace, Cluster: cluster.Name, Snapshots: []report.Snapshot{}}
			if !conditions.IsTrue(kcp, v1alpha1.SnapshotCurrentCondition) {
				result.Problem = cmp.Or(conditions.GetMessage(kcp, v1alpha1.SnapshotCurrentCondition), "No EtcdPolicy with spec.snapshots selects this Cluster")
			}
			for _, s := range list.Items {
				if s.Spec.ClusterName == cluster.Name {
					result.Snapshots = append(result.Snapshots, report.Snapshot{
						Name: s.Name, Phase: cmp.Or(s.Status.Phase, v1alpha1.SnapshotPending), Message: s.Status.Message, Taken: cmp.Or(s.Status.TakenAt.Time, s.CreationTimestamp.Time),
						Version: s.Status.KubernetesVersion, Revision: s.Status.Revision, Size: s.Status.Size, TakenFor: s.Annotations[v1alpha1.TakenForAnnotation],
					})
				}
			}
			slices.SortStableFunc(result.Snapshots, func(a, b report.Snapshot) int { return b.Taken.Compare(a.Taken) })
			return a.print(result)
		}),
	}
	a.addOutputFlag(cmd)
	return cmd
}

// withEtcd finds the control plane and the Cluster that a command about etcd names.
func (m *management) withEtcd(ctx context.Context, command, name string) (*controlplanev1.KubeadmControlPlane, *clusterv1.Cluster, error) {
	if err := m.requireKeelson(command); err != nil {
		return nil, nil, err
	}
	kcp, err := m.controlPlane(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := m.owner(ctx, kcp)
	if cluster == nil {
		return nil, nil, cmp.Or(err, fmt.Errorf("%s: %s", kcp.Name, noOwner))
	}
	return kcp, cluster, nil
}

func generatedFor(cluster *clusterv1.Cluster) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cluster.Namespace, GenerateName: cluster.Name + "-"}
}

func phaseLine[Phase ~string](phase Phase, message string) string {
	if message == "" {
		return string(phase)
	}
	return string(phase) + ": " + message
}

// followObject reads an object until describe says that it is done, and tells each new line until then. The work goes
// on whatever becomes of this program, so a read that fails is only news.
func (a *app) followObject(ctx context.Context, m *management, object client.Object, describe func() (line string, done bool)) error {
	var told string
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := m.client.Get(ctx, client.ObjectKeyFromObject(object), object)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return false, err
		}
		line, done := describe()
		if err != nil {
			line = "trying again: " + err.Error()
		}
		if line != told && !done {
			told = line
			a.tell("%s", line)
		}
		return done, nil
	})
}
