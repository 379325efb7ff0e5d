package cli

import (
	"fmt"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
)

// describeGates gives each gate the command that opens it, if one does.
func describeGates(kcp *controlplanev1.KubeadmControlPlane, gates []plan.ShutGate) (described []report.Hold) {
	for _, gate := range gates {
		hold := report.Hold{Reason: gate.Reason, Message: gate.Message}
		if row := plan.GateOf(gate.Reason); row.Command != "" {
			hold.Command = fmt.Sprintf("kubectl keelson %s %s -n %s%s", row.Command, kcp.Name, kcp.Namespace, row.Flags)
		}
		described = append(described, hold)
	}
	return described
}

// doubtGates keeps an outcome from promising a start, or a single hold, where the user cannot see every gate.
func doubtGates(outcome *report.Outcome, why string) {
	switch {
	case why == "" || (!outcome.SettingsOnly && (len(outcome.Deletes) == 0 || outcome.Creates == 0)):
	case outcome.Held == nil:
		outcome.When = "cannot tell, so it may start at once: " + why
	default:
		outcome.Notes = append(outcome.Notes, "Cannot tell whether more gates are shut: "+why+".")
	}
}
