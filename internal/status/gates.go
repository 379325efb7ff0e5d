package status

import (
	"regexp"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// furtherGate matches the start of what furtherGates writes. It also matches quoted text, such as the reason for a
// hold, so that nothing in there is taken for a gate.
var furtherGate = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\. Also held \((\w+)\): `)

// GatesOf reads back from a control plane's RolloutHeld condition every gate that is shut. The first one's message also says what waits.
func GatesOf(kcp *controlplanev1.KubeadmControlPlane) (gates []plan.ShutGate) {
	if !conditions.IsTrue(kcp, v1alpha1.RolloutHeldCondition) {
		return nil
	}
	held := conditions.Get(kcp, v1alpha1.RolloutHeldCondition)
	reason, start := held.Reason, 0
	for _, match := range furtherGate.FindAllStringSubmatchIndex(held.Message, -1) {
		if isGate := match[2] >= 0; isGate {
			gates = append(gates, plan.ShutGate{Reason: reason, Message: held.Message[start:match[0]]})
			reason, start = held.Message[match[2]:match[3]], match[1]
		}
	}
	return append(gates, plan.ShutGate{Reason: reason, Message: held.Message[start:]})
}
