package observe

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

func (state *State) awaitsStage() bool {
	s := &state.Observation
	return s.Spec.Name != s.Admitted.Name && slices.ContainsFunc(s.Fleet.Policies, func(p policy.Policy) bool { return p.After != "" })
}

// readStages sets the earlier stages that a pending revision must have gone through.
func (state *State) readStages(index *fleet.Index) {
	if !state.awaitsStage() {
		return
	}
	s := &state.Observation
	selects := func(p policy.Policy) bool { return p.Selects(state.subject) }
	s.Fleet.Stages = nil
	for _, own := range s.Fleet.Policies {
		if own.After == "" {
			continue
		}
		stage := plan.Stage{Later: own}
		switch earlier, cyclic := own.Earlier(state.policies); {
		case cyclic:
			stage.Problem = "is part of a cycle: remove one spec.after"
		case len(earlier) == 0:
			stage.Problem = "is missing or invalid, and so promotes nothing: create or correct it, or change spec.after"
		default:
			stage.Within, stage.WithinEarlier = selects(earlier[0]), slices.ContainsFunc(earlier[1:], selects)
			stage.Members = index.StageMembers(state.policies, own, client.ObjectKeyFromObject(state.KCP))
		}
		s.Fleet.Stages = append(s.Fleet.Stages, stage)
	}
}
