package model

import (
	"slices"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

func misledOnPolicies(distort func(*policy.Policy)) planner {
	return misled(func(s *plan.Observation) {
		for i := range s.Fleet.Policies {
			distort(&s.Fleet.Policies[i])
		}
	})
}

func misledOnStage(distort func(*plan.StageMember)) planner {
	return misled(func(s *plan.Observation) {
		for i := range s.Fleet.Stages {
			s.Fleet.Stages = slices.Clone(s.Fleet.Stages)
			s.Fleet.Stages[i].Members = slices.Clone(s.Fleet.Stages[i].Members)
			distort(&s.Fleet.Stages[i].Members[0])
		}
	})
}

func expediteLiftsHold(s *plan.Observation) {
	if s.Expedited.Revision == s.Spec.Name {
		s.Holds = nil
	}
}

func expediteOutlastsItsRevision(s *plan.Observation) {
	if s.Expedited.Revision != "" && s.Spec.Name != s.Admitted.Name {
		s.Expedited.Revision = s.Spec.Name
		s.Record.Expedited = s.Expedited
	}
}
