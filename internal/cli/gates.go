package cli

import (
	"fmt"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
)

// gateCommands has, by reason, the command that opens a gate. It takes a name and a namespace.
var gateCommands = map[string]string{
	v1alpha1.ManualHoldReason:            "kubectl keelson resume %s -n %s",
	v1alpha1.AwaitingApprovalReason:      "kubectl keelson approve %s -n %s",
	v1alpha1.AwaitingPolicyReason:        "kubectl keelson approve %s -n %s --now --reason REASON",
	v1alpha1.AwaitingVersionChangeReason: "kubectl keelson approve %s -n %s",
}

// describeGates gives each gate the command that opens it, if one does.
func describeGates(kcp *controlplanev1.KubeadmControlPlane, gates []plan.Hold) (described []report.Hold) {
	for _, gate := range gates {
		hold := report.Hold{Reason: gate.Reason, Message: gate.Message}
		if command, ok := gateCommands[gate.Reason]; ok {
			hold.Command = fmt.Sprintf(command, kcp.Name, kcp.Namespace)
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
