package status

import (
	"cmp"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func (r *Report) setRollout() {
	left := len(r.Machines) - int(r.count(clusterv1.MachineUpToDateCondition))
	what := plan.Count(left, "Machine")
	verb := " left to replace"
	if left == 0 && r.pass.WorkersLeft > 0 {
		what = plan.Count(r.pass.WorkersLeft, "worker")
	} else if r.observed.SpecGoesInPlace() {
		verb = " left to update in place"
	}
	r.say(clusterv1.RollingOutCondition, r.pass.Rolling, when(r.pass.Rolling, sentences(what+verb, r.waitUnless(false))))
	stall := r.pass.Stalled
	r.flag(v1alpha1.RolloutStalledCondition, stall != "", r.pass.StallReason, v1alpha1.NotStalledReason, stall)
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
			message = sentences(message, sentences(r.observed.WorkerNotes()...), r.observed.UnreplaceableWorker())
		}
		own = append(own, message)
		together = append(together, when(i > 0, "Also held ("+gate.Reason+"): ")+message)
	}
	first := cmp.Or(r.pass.Held, &plan.ShutGate{})
	r.flag(v1alpha1.RolloutHeldCondition, r.pass.Held != nil, first.Reason, v1alpha1.NotHeldReason, sentences(together...))
	for i, conditionType := range v1alpha1.ShutGateConditions {
		if len(gates) > 1 && i < len(gates) {
			set(r.KCP, conditionType, isTrue, gates[i].Reason, own[i])
		} else {
			conditions.Delete(r.KCP, conditionType)
		}
	}
}

func (r *Report) setWaiting() {
	why, stored := r.pass.Why(), conditions.Get(r.KCP, v1alpha1.WaitingCondition)
	if r.pass.Reconnecting && why.Reason == plan.WaitingForConnection && stored != nil && stored.ObservedGeneration == r.KCP.Generation {
		// Otherwise every start of the manager would write each control plane's status twice.
		return
	}
	message := why.Message
	if r.pass.StepFailed {
		message = Failed(message)
	}
	r.flag(v1alpha1.WaitingCondition, r.pass.Waits(), string(why.Reason), string(why.Reason), message)
}

// Failed words a step that failed. The cause goes only to the log, since it can differ at each try and can quote a file.
func Failed(step string) string {
	return step + ". That failed, and is tried again: the manager's log has the cause"
}

func (r *Report) setOutage() {
	if r.pass.Reconnecting && r.pass.Outage != nil && r.pass.Outage.Reason != v1alpha1.KubeconfigRefusedReason {
		// A manager that has yet to connect knows nothing new, unless it will not even try.
		return
	}
	outage := cmp.Or(r.pass.Outage, &plan.Outage{})
	r.flag(v1alpha1.OutageCondition, r.pass.Outage != nil, outage.Reason, v1alpha1.NoOutageReason, outage.Message)
}
