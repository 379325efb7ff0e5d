package status

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func (r *Report) setRollout() {
	left := len(r.Machines) - int(r.count(clusterv1.MachineUpToDateCondition))
	r.flag(clusterv1.RollingOutCondition, r.pass.Rolling, clusterv1.RollingOutReason, clusterv1.NotRollingOutReason,
		when(r.pass.Rolling, sentences(plan.Count(left, "Machine")+" left to replace", r.waitUnless(false))))
	r.flag(v1alpha1.RolloutStalledCondition, r.pass.Stalled != "", v1alpha1.ProgressDeadlineExceededReason, v1alpha1.NotStalledReason, r.pass.Stalled)
	r.setGates()
}

// setGates names the gates behind the first too, so that opening one brings no surprise at the next.
func (r *Report) setGates() {
	gates := r.pass.Gates
	var own, together []string
	for i, gate := range gates {
		message := gate.Message
		if i == 0 {
			message = sentences(gate.Pending, message)
		}
		if i == len(gates)-1 {
			message = sentences(message, sentences(r.observed.WorkerNotes()...))
		}
		own = append(own, message)
		together = append(together, when(i > 0, "Also held ("+gate.Reason+"): ")+message)
	}
	first := cmp.Or(r.pass.Held, &plan.ShutGate{})
	r.flag(v1alpha1.RolloutHeldCondition, r.pass.Held != nil, first.Reason, v1alpha1.NotHeldReason, sentences(together...))
	for i, conditionType := range v1alpha1.ShutGateConditions {
		if len(gates) > 1 && i < len(gates) {
			set(r.KCP, conditionType, metav1.ConditionTrue, gates[i].Reason, own[i])
		} else {
			conditions.Delete(r.KCP, conditionType)
		}
	}
}

func (r *Report) setWaiting() {
	stored := conditions.Get(r.KCP, v1alpha1.WaitingCondition)
	if r.pass.Reconnecting && r.pass.Why().Reason == plan.WaitingForConnection && stored != nil && stored.ObservedGeneration == r.KCP.Generation {
		// Otherwise every start of the manager would write each control plane's status twice.
		return
	}
	message := r.pass.Why().Message
	if r.pass.StepFailed {
		message = Failed(message)
	}
	r.flag(v1alpha1.WaitingCondition, r.pass.Waits(), string(r.pass.Why().Reason), string(r.pass.Why().Reason), message)
}

// Failed words a step that failed. The cause goes only to the log: it can differ at each try, and can quote what a provider's webhook was sent.
func Failed(step string) string {
	return step + ". That failed, and is tried again: the manager's log has the cause"
}
