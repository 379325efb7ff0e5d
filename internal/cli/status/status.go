// Package status is kubectl keelson status.
package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/policy"
)

type options struct {
	Selection   plugin.Selection
	watch, wait bool
	byPolicy    bool
	timeout     time.Duration
}

// Command returns kubectl keelson status.
func Command(a *plugin.App) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show the fleet, or one control plane and what it waits for",
		Long: `Show control planes as a table, or one of them with its Machines and what it
waits for. NAME is a KubeadmControlPlane or its Cluster.

--wait exits 0 once the controller has seen the latest spec and every Machine
is current and ready, and 1 if --timeout passes first.`,
		Example: "  kubectl keelson status -A\n  kubectl keelson status -A --by-policy\n" +
			"  kubectl keelson status prod --watch\n  kubectl keelson status prod --wait --timeout=30m",
		Args: plugin.OptionalName,
		PreRunE: func(_ *cobra.Command, args []string) error {
			if o.byPolicy && len(args) > 0 {
				return errors.New("--by-policy shows many control planes: drop the name, or the flag")
			}
			if o.timeout < 0 || (o.timeout > 0 && !o.watch && !o.wait) {
				return errors.New("--timeout bounds --wait or --watch: add one of them, and give a positive duration such as 30m")
			}
			return nil
		},
	}
	o.Selection.AddFlags(cmd)
	cmd.Flags().BoolVar(&o.byPolicy, "by-policy", false, "Show the stages in order, and what each waits for.")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Print again at each change.")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "Return once every Machine is current and ready.")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "Stop waiting or watching after this long.")
	a.AddOutputFlag(cmd)
	return a.Connected(cmd, o.run)
}

func (o *options) run(ctx context.Context, m *plugin.Management, name string) error {
	selected, err := m.Select(ctx, name, o.Selection)
	if err != nil {
		return err
	}
	if o.watch || o.wait {
		return (&follower{Management: m, options: o, name: name}).run(ctx, selected)
	}
	result, err := o.statusOf(ctx, m, name, selected)
	if err != nil {
		return err
	}
	return m.Print(result)
}

// statusOf reports in detail on a control plane that was named, and otherwise as a table.
func (o *options) statusOf(ctx context.Context, m *plugin.Management, name string, selected []*plugin.ControlPlane) (report.Report, error) {
	managerDown := m.ManagerIsDown(ctx, selected)
	if name != "" {
		detail, err := detailOf(ctx, m, selected[0])
		detail.ManagerDown = managerDown
		return detail, err
	}
	fleet := report.Fleet{
		Controller: m.Controller, ManagerDown: managerDown, Namespace: o.Selection.Namespace(m), ControlPlanes: []report.Summary{},
	}
	var list clusterv1.ClusterList
	if err := m.Client.List(ctx, &list, client.InNamespace(fleet.Namespace)); apierrors.IsForbidden(err) {
		fleet.PoliciesHidden = true
	} else if err != nil {
		return nil, fmt.Errorf("listing Clusters: %w", err)
	}
	clusters := map[client.ObjectKey]*clusterv1.Cluster{}
	for i, cluster := range list.Items {
		clusters[client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}] = &list.Items[i]
	}
	for _, kcp := range selected {
		fleet.ControlPlanes = append(fleet.ControlPlanes, plugin.Summarize(kcp, clusters[client.ObjectKeyFromObject(kcp)], fleet.Controller))
	}
	var policies []v1alpha1.RolloutPolicy
	var err error
	if m.Controller == report.Keelson {
		policies, err = addPolicies(ctx, m, &fleet, list.Items)
	}
	if err != nil || !o.byPolicy {
		return fleet, err
	}
	return waveOf(fleet, policies)
}

// addPolicies names the policies of each control plane, or notes that the user may not see them. It returns all policies.
func addPolicies(
	ctx context.Context, m *plugin.Management, shown *report.Fleet, clusters []clusterv1.Cluster,
) ([]v1alpha1.RolloutPolicy, error) {
	var policies v1alpha1.RolloutPolicyList
	err := m.Client.List(ctx, &policies)
	if apierrors.IsForbidden(err) {
		shown.PoliciesHidden = true
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("looking for the RolloutPolicies that apply: %w", err)
	}
	namespaces := &plugin.ReadOnce{WithWatch: m.Client}
	subjects := map[client.ObjectKey]policy.Subject{}
	for _, cluster := range clusters {
		subject := policy.Subject{ClusterLabels: cluster.Labels}
		if m.Rights.SelectsByNamespace.Load() {
			if subject, err = fleet.SubjectOf(ctx, namespaces, &cluster); err != nil {
				return nil, err
			}
		}
		subjects[client.ObjectKeyFromObject(&cluster)] = subject
	}
	parsed := parse(policies.Items)
	for i, s := range shown.ControlPlanes {
		if subject, owned := subjects[client.ObjectKey{Namespace: s.Namespace, Name: s.Cluster}]; owned {
			shown.ControlPlanes[i].Policies = selecting(parsed, subject)
		}
	}
	return policies.Items, nil
}

func selecting(policies []policy.Policy, subject policy.Subject) (names []string) {
	for _, p := range policies {
		if p.Selects(subject) {
			names = append(names, p.Name)
		}
	}
	return names
}

// parse keeps an invalid policy: its selector is usable, and its conditions say what is wrong.
func parse(objects []v1alpha1.RolloutPolicy) []policy.Policy {
	policies := make([]policy.Policy, len(objects))
	for i := range objects {
		policies[i], _ = policy.Parse(&objects[i])
	}
	return policies
}
