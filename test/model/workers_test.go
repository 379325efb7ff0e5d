package model

import "github.com/keelson/keelson/internal/plan"

func forgetWorkers(s *plan.Observation) {
	s.MachineSets = plan.MachineSets{}
}

// blindOnceApproved lends as it should, and then forgets the MachineSets.
func blindOnceApproved(s *plan.Observation) {
	if s.Approved.Revision == s.Spec.Name {
		forgetWorkers(s)
	}
}

func lendToAll(s plan.Observation) plan.Decision {
	d := plan.Next(s)
	if len(d.Skips.Lend) > 0 {
		d.Skips.Lend = []string{"old", "raised"}
	}
	return d
}
