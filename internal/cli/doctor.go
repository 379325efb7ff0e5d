package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
)

func (a *app) doctorCommand() *cobra.Command {
	var s selection
	var blocked versions.Ranges
	var question report.Question
	cmd := &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Find what an upgrade, a swap or a move would trip over",
		Long: `Find what an upgrade, a swap between Keelson and Cluster API's own controller,
or clusterctl move would trip over. It writes nothing.

It exits 0 if it finds no problem, 1 if it finds one, and 2 on error.
With --for, a problem that does not bear on that question is only a note.`,
		Example: "  kubectl keelson doctor -A\n  kubectl keelson doctor prod --for upgrade",
		Args:    optionalName, ValidArgsFunction: a.completeControlPlanes,
	}
	cmd.RunE = a.connected(func(ctx context.Context, m *management, name string) error {
		if cmd.Flags().Changed(blockedFlag) {
			m.blocked = blocked
		}
		selected, err := m.controlPlanes(ctx, name, s)
		if err != nil {
			return err
		}
		perControlPlane, err := inParallel(selected, func(kcp *controlplanev1.KubeadmControlPlane) ([]report.Finding, error) {
			c := checkup{management: m, subject: client.ObjectKeyFromObject(kcp).String()}
			// One that cannot be read must not hide the findings about the others.
			if err := c.controlPlane(ctx, kcp); err != nil {
				c.problem(report.NotChecked, operations{report.Upgrade, c.swap(), report.Move, report.Soundness}, "It cannot be read in full: %v", err)
			}
			return c.findings, nil
		})
		if err != nil {
			return err
		}
		own := checkup{management: m, findings: []report.Finding{}}
		own.managementCluster(ctx)
		diagnosis := report.Diagnosis{Controller: m.controller(), Checked: len(selected), Findings: append(own.findings, slices.Concat(perControlPlane...)...)}
		question.Narrow(diagnosis.Findings)
		if err := a.print(diagnosis); err != nil || diagnosis.Problems() == 0 {
			return err
		}
		return errNo
	})
	s.addFlags(cmd)
	cmd.Flags().Var(&question, "for", "swap, move, upgrade or health.")
	cmd.Flags().Var(&blocked, blockedFlag, "Use this in place of the manager's.")
	a.addOutputFlag(cmd)
	return cmd
}

// checkup gathers the findings about one subject.
type checkup struct {
	*management
	subject  string
	findings []report.Finding
}

type operations []report.Operation

func (c *checkup) problem(check report.Check, affects operations, format string, args ...any) {
	c.note(check, affects, format, args...)
	c.findings[len(c.findings)-1].Problem = true
}

func (c *checkup) note(check report.Check, affects operations, format string, args ...any) {
	c.findings = append(c.findings, report.Finding{ControlPlane: c.subject, Check: check, Affects: affects, Message: fmt.Sprintf(format, args...) + "."})
}

// swap is the one that leads away from the controller in charge.
func (c *checkup) swap() report.Operation {
	if c.controller() == report.Keelson {
		return report.SwapToUpstream
	}
	return report.SwapToKeelson
}

func (c *checkup) managementCluster(ctx context.Context) {
	if c.keelson && c.upstreamLease != nil {
		c.problem(report.TwoControllers, operations{report.SwapToKeelson, report.SwapToUpstream, report.Soundness},
			"Keelson is installed, and acts on nothing while Cluster API's own manager renews the Lease %s: remove one of the two with clusterctl delete --control-plane", c.upstreamLease.Key)
	}
	affects := operations{report.Upgrade, report.Move}
	if c.controller() == report.Upstream {
		affects = append(affects, report.SwapToKeelson)
	}
	switch warning, err := versionfacts.CheckManagementCluster(ctx, c.config, c.client, c.blocked); {
	case err != nil:
		c.problem(report.BlockedMinor, affects, "%v", err)
	case warning != "":
		c.problem(report.BlockedMinor, affects, "%s", warning)
	}
	if len(c.unseen) > 0 {
		c.note(report.NotChecked, operations{c.swap()}, "You may not list %s, so a second controller or a blocked minor can go unseen: run this with the right to", strings.Join(c.unseen, ", "))
	}
}
