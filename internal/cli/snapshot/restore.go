package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
)

type restoreOptions struct {
	spec         v1alpha1.EtcdRestoreSpec
	confirmation string
	dryRun       bool
}

// RestoreCommand returns kubectl keelson restore.
func RestoreCommand(a *plugin.App) *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore NAME (--latest | --snapshot SNAPSHOT)",
		Short: "Replace the control plane with one that serves saved data",
		Long: `Boot a new Machine beside the old ones, and have it build etcd's data. Only once
that has worked are the old Machines destroyed. If you stop this command, the
restore goes on. To call it off before then, delete its EtcdRestore.`,
		Example: `  kubectl keelson restore prod --latest --rehearse
  kubectl keelson restore prod --latest
  kubectl keelson restore prod --snapshot prod-20270104-030000`,
		Args:    plugin.OneName,
		PreRunE: func(*cobra.Command, []string) error { return o.validate() },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.spec.Snapshot, "snapshot", "", "The snapshot to restore.")
	flags.BoolVar(&o.spec.Latest, "latest", false, "Restore the newest data: a surviving member's, or a snapshot.")
	flags.BoolVar(&o.spec.Rehearse, "rehearse", false, "Build and check the data on a new Machine, and destroy nothing.")
	flags.StringVar(&o.spec.MachineTemplate, "machine-template", "", "The machine template to use in place of the snapshot's own.")
	flags.StringSliceVar(&o.spec.GiveUp, "give-up", nil, "Machines that may be destroyed first, to free a host.")
	flags.BoolVar(&o.spec.Force, "force", false, "Replace a cluster that has a quorum, after a snapshot.")
	flags.StringVar(&o.confirmation, "confirm", "", "The Cluster's name, in place of being asked for it.")
	flags.BoolVar(&o.dryRun, "dry-run", false, "Show what would be lost, and write nothing.")
	return a.Connected(cmd, o.restore)
}

func (o *restoreOptions) validate() error {
	switch {
	case (o.spec.Snapshot != "") == o.spec.Latest:
		return errors.New("give either --latest or --snapshot: kubectl keelson snapshots NAME lists the snapshots")
	case o.spec.Rehearse && len(o.spec.GiveUp) > 0:
		return errors.New("--give-up: a rehearsal destroys nothing, so it needs a spare host")
	}
	slices.Sort(o.spec.GiveUp)
	o.spec.GiveUp = slices.Compact(o.spec.GiveUp)
	return nil
}

func (o *restoreOptions) restore(ctx context.Context, m *plugin.Management, name string) error {
	kcp, cluster, err := m.FindOwned(ctx, "restore", name)
	if err != nil {
		return err
	}
	o.spec.ClusterName = cluster.Name
	loss := report.Loss{Namespace: cluster.Namespace, Request: o.spec}
	if loss.Snapshot, err = o.findSnapshot(ctx, m, cluster); err != nil {
		return err
	}
	state, err := m.Observe(ctx, plugin.Edit{After: kcp, Cluster: cluster})
	if err != nil {
		return err
	}
	loss.SpecRevision = state.Spec.Name
	for _, machine := range state.Machines {
		loss.Machines = append(loss.Machines, machine.Name)
	}
	for _, name := range o.spec.GiveUp {
		if !slices.Contains(loss.Machines, name) {
			return fmt.Errorf("--give-up: %q is none of the control plane's Machines, which are %s", name, strings.Join(loss.Machines, ", "))
		}
	}
	if err := m.Print(loss); err != nil {
		return err
	}
	if o.dryRun {
		return m.Say("This was a dry run: nothing was changed.")
	}
	if err := o.confirm(m); err != nil {
		return err
	}
	restore := &v1alpha1.EtcdRestore{Spec: o.spec}
	restore.Namespace, restore.GenerateName = cluster.Namespace, cluster.Name+"-"
	return carryOut(ctx, m, restore)
}

// findSnapshot returns the snapshot that is named, or with --latest the newest. It is nil where a restore needs none to be listed.
func (o *restoreOptions) findSnapshot(ctx context.Context, m *plugin.Management, cluster *clusterv1.Cluster) (
	*v1alpha1.EtcdSnapshot, error) {
	var list v1alpha1.EtcdSnapshotList
	if err := m.Client.List(ctx, &list, client.InNamespace(cluster.Namespace)); err != nil {
		return nil, fmt.Errorf("listing EtcdSnapshots: %w", err)
	}
	candidates := slices.DeleteFunc(list.Items, func(s v1alpha1.EtcdSnapshot) bool {
		return s.Spec.ClusterName != cluster.Name || s.Status.Phase != v1alpha1.SnapshotReady || (!o.spec.Latest && s.Name != o.spec.Snapshot)
	})
	switch {
	case len(candidates) > 0:
		byAge := func(a, b v1alpha1.EtcdSnapshot) int { return a.Status.TakenAt.Compare(b.Status.TakenAt.Time) }
		return new(slices.MaxFunc(candidates, byAge)), nil
	// Before a Cluster has run, only one of the clusters that have had its name is listed. The manager looks among them all.
	case o.spec.Latest, !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false):
		return nil, nil
	}
	return nil, fmt.Errorf("--snapshot: Cluster %s has no snapshot %q that is Ready: kubectl keelson snapshots %[1]s lists them",
		cluster.Name, o.spec.Snapshot)
}

// confirm takes more than a "y", so that nobody restores the wrong cluster out of habit.
func (o *restoreOptions) confirm(m *plugin.Management) (err error) {
	if o.spec.Rehearse {
		return nil
	}
	if o.confirmation == "" {
		if o.confirmation, err = m.Ask("\nTo go on, type the Cluster's name: ", "--confirm with the Cluster's name"); err != nil {
			return err
		}
	}
	if o.confirmation != o.spec.ClusterName {
		m.Tell("That is not %q, so nothing was changed.", o.spec.ClusterName)
		return plugin.ErrNo
	}
	return nil
}

func carryOut(ctx context.Context, m *plugin.Management, restore *v1alpha1.EtcdRestore) (err error) {
	if err := m.Client.Create(ctx, restore, plugin.FieldOwner); err != nil {
		return fmt.Errorf("asking for the restore: %w", err)
	}
	m.Tell("Created EtcdRestore %s. It goes on if you stop this command.", restore.Name)
	status := &restore.Status
	if err := follow(ctx, m, restore, func() (string, bool) {
		return phaseLine(cmp.Or(status.Phase, v1alpha1.RestoreChecking), status.Message), status.Phase.Final()
	}); err != nil {
		return err
	}
	if status.Phase != v1alpha1.RestoreCompleted && status.Phase != v1alpha1.RestoreRehearsed {
		return fmt.Errorf("EtcdRestore %s: %s", restore.Name, phaseLine(status.Phase, status.Message))
	}
	loses := "Lost: "
	if restore.Spec.Rehearse {
		loses = "A restore now would lose "
	}
	for _, line := range append([]string{status.Message, "The data is that of " + status.Source, loses + status.Loses}, status.Workers...) {
		err = errors.Join(err, m.Say("%s.", line))
	}
	return err
}
