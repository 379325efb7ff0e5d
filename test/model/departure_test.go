package model

import "github.com/keelson/keelson/internal/plan"

func takeStopPodForStop(m *plan.Machine) {
	if m.StopPod.Exists {
		m.APIServer, m.StopPod = plan.Unhealthy, plan.StopPod{}
	}
}

func stopRegardless(s plan.Observation, step plan.Step) plan.Step {
	if s.Record.Stop.Machine != "" && (step.Why().Reason == plan.WaitingForQuorum || step.Why().Reason == plan.WaitingForHealth) {
		return doing(plan.StopAPIServer{Machine: s.Record.Stop.Machine})
	}
	return step
}
