package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
)

type restoreOptions struct {
	snapshot, confirmation string
	force, dryRun          bool
}

func (a *app) restoreCommand() *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore NAME --snapshot SNAPSHOT",
		Short: "Replace the control plane with one that serves a snapshot",
		Long: `Destroy every control-plane Machine, and make new ones whose etcd starts from a
snapshot. Every write since that snapshot is lost. Nothing is destroyed until
the snapshot has been downloaded and verified. If you stop this command, the
restore goes on.`,
		Example: "  kubectl keelson restore prod --snapshot prod-20270104-030000",
		Args:    oneName, ValidArgsFunction: a.completeControlPlanes,
		PreRunE: func(*cobra.Command, []string) error {
			if o.snapshot == "" {
				return errors.New("--snapshot is required: kubectl keelson snapshots NAME lists them")
			}
			return nil
		},
		RunE: a.connected(func(ctx context.Context, m *management, name string) error { return a.restore(ctx, m, name, o) }),
	}
	cmd.Flags().StringVar(&o.snapshot, "snapshot", "", "The snapshot to restore.")
	cmd.Flags().BoolVar(&o.force, "force", false, "Replace a cluster that has a quorum, after a snapshot.")
	cmd.Flags().StringVar(&o.confirmation, "confirm", "", "The Cluster's name, in place of being asked for it.")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "Show what would be lost, and write nothing.")
	return cmd
}

func (a *app) restore(ctx context.Context, m *management, name string, o restoreOptions) error {
	kcp, cluster, err := m.withEtcd(ctx, "restore", name)
	if err != nil {
		return err
	}
	snapshot := &v1alpha1.EtcdSnapshot{}
	if err := m.client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: o.snapshot}, snapshot); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading EtcdSnapshot %s: %w", o.snapshot, err)
	}
	if snapshot.Spec.ClusterName != cluster.Name || snapshot.Status.Phase != v1alpha1.SnapshotReady {
		return fmt.Errorf("--snapshot: Cluster %s has no snapshot %q that is Ready: kubectl keelson snapshots %[1]s lists them", cluster.Name, o.snapshot)
	}
	state, err := m.observe(ctx, kcp, cluster)
	if err != nil {
		return err
	}
	loss := report.Loss{
		Cluster: client.ObjectKeyFromObject(cluster).String(), Snapshot: snapshot.Name, Taken: snapshot.Status.TakenAt.Time, Age: time.Since(snapshot.Status.TakenAt.Time),
		Version: snapshot.Status.KubernetesVersion, Revision: snapshot.Status.Revision, SpecRevision: state.Spec.Name, Force: o.force,
	}
	for _, machine := range state.Machines {
		loss.Machines = append(loss.Machines, machine.Name)
	}
	if err := a.print(loss); err != nil {
		return err
	}
	if o.dryRun {
		return a.say("This was a dry run: nothing was changed.")
	}
	if err := a.askForName(cluster.Name, o.confirmation); err != nil {
		return err
	}

	restore := &v1alpha1.EtcdRestore{ObjectMeta: generatedFor(cluster), Spec: v1alpha1.EtcdRestoreSpec{ClusterName: cluster.Name, Snapshot: snapshot.Name, Force: o.force}}
	if err := m.client.Create(ctx, restore, fieldOwner); err != nil {
		return fmt.Errorf("asking for the restore: %w", err)
	}
	a.tell("Created EtcdRestore %s. It goes on if you stop this command.", restore.Name)
	if err := a.followObject(ctx, m, restore, func() (string, bool) {
		return phaseLine(cmp.Or(restore.Status.Phase, v1alpha1.RestoreChecking), restore.Status.Message), restore.Status.Phase.Final()
	}); err != nil {
		return err
	}
	if restore.Status.Phase != v1alpha1.RestoreCompleted {
		return fmt.Errorf("EtcdRestore %s: %s", restore.Name, phaseLine(restore.Status.Phase, restore.Status.Message))
	}
	for _, line := range append([]string{restore.Status.Message}, restore.Status.Workers...) {
		err = errors.Join(err, a.say("%s.", line))
	}
	return err
}

// askForName takes more than a "y", so that nobody restores the wrong cluster out of habit.
func (a *app) askForName(name, given string) error {
	if given == "" {
		if _, err := io.WriteString(a.streams.ErrOut, "\nTo go on, type the Cluster's name: "); err != nil {
			return err
		}
		answer, err := bufio.NewReader(a.streams.In).ReadString('\n')
		if given = strings.TrimSpace(answer); given == "" && err != nil {
			return errors.New("standard input gave no answer, so nothing was changed: add --confirm with the Cluster's name")
		}
	}
	if given != name {
		a.tell("That is not %q, so nothing was changed.", name)
		return errNo
	}
	return nil
}
