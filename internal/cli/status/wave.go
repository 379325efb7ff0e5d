package status

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/record"
)

// waveOf sorts a fleet into its policies. Each chain of stages stays together, the earliest stage first.
func waveOf(fleet report.Fleet, objects []v1alpha1.RolloutPolicy) (report.Wave, error) {
	switch {
	case fleet.Controller != report.Keelson:
		return report.Wave{}, errors.New("--by-policy needs Keelson, and Cluster API's own controller is in charge here: leave it out")
	case fleet.PoliciesHidden:
		return report.Wave{}, errors.New("cannot tell the stages, as you may not read RolloutPolicies: " +
			"leave out --by-policy, or ask for the role keelson-system-policy-viewer")
	}
	policies := parse(objects)
	wave, paths := report.Wave{ManagerDown: fleet.ManagerDown, Stages: []report.Stage{}}, map[string][]string{}
	for i, p := range policies {
		paths[p.Name] = []string{p.Name}
		earlier, _ := p.Earlier(policies)
		for _, before := range earlier {
			paths[p.Name] = slices.Insert(paths[p.Name], 0, before.Name)
		}
		stage := stageOf(fleet, func(s report.Summary) bool { return slices.Contains(s.Policies, p.Name) })
		stage.Policy, stage.After = p.Name, p.After
		if after := objects[i].Spec.After; after != nil {
			stage.Bake = string(after.Bake)
		}
		for _, condition := range objects[i].Status.Conditions {
			if condition.Status == metav1.ConditionTrue {
				stage.Conditions = append(stage.Conditions, report.Gate{Reason: condition.Type, Message: condition.Message})
			}
		}
		wave.Stages = append(wave.Stages, stage)
	}
	slices.SortFunc(wave.Stages, func(a, b report.Stage) int { return slices.Compare(paths[a.Policy], paths[b.Policy]) })
	if rest := stageOf(fleet, func(s report.Summary) bool { return len(s.Policies) == 0 }); len(rest.States) > 0 {
		wave.Stages = append(wave.Stages, rest)
	}
	return wave, nil
}

func stageOf(fleet report.Fleet, belongs func(report.Summary) bool) report.Stage {
	stage := report.Stage{States: map[record.State]int{}}
	for _, s := range fleet.ControlPlanes {
		if !belongs(s) {
			continue
		}
		stage.States[s.State]++
		causes := s.Gates
		if s.Refused != "" {
			causes = append([]report.Gate{{Reason: string(report.TopologyRefused), Message: s.Refused}}, causes...)
		}
		if s.Stalled != "" {
			stage.Stalled++
			causes = append([]report.Gate{{Reason: v1alpha1.RolloutStalledCondition, Message: s.Stalled}}, causes...)
		}
		if s.Outage != nil {
			causes = append([]report.Gate{{Reason: s.Outage.Reason, Message: s.Outage.Message}}, causes...)
		}
		for _, cause := range causes {
			i := slices.IndexFunc(stage.Waits, func(w report.Wait) bool { return w.Reason == cause.Reason })
			if i < 0 {
				i = len(stage.Waits)
				stage.Waits = append(stage.Waits, report.Wait{Reason: cause.Reason, Message: cause.Message})
			}
			stage.Waits[i].ControlPlanes = append(stage.Waits[i].ControlPlanes, s.Namespace+"/"+cmp.Or(s.Cluster, s.Name))
		}
	}
	return stage
}
