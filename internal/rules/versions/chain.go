package versions

import (
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
)

// maxChain bounds the work that an absurd target can ask for. A longer upgrade is judged as one step, and so refused.
const maxChain = 50

// Steps returns the versions that a chained ClusterClass upgrade passes through: one for each minor after the oldest
// running one, ending with target.
func Steps(target semver.Version, running []semver.Version) []semver.Version {
	var steps []semver.Version
	if len(running) > 0 {
		oldest, _ := span(running)
		if last := MinorOf(target); !last.leadsByMoreThan(maxChain, oldest) {
			for step := oldest.next(); step.Compare(last) < 0; step = step.next() {
				steps = append(steps, semver.Version{Major: step.Major, Minor: step.Minor})
			}
		}
	}
	return append(steps, target)
}

// JudgeSteps decides whether a ClusterClass upgrade may take these steps, each after the one before has finished.
func JudgeSteps(steps []semver.Version, facts Facts) Verdict {
	if len(steps) > 1 {
		// Core upgrades the topology's own workers between steps, before they fall too far behind.
		facts.Workers = slices.DeleteFunc(slices.Clone(facts.Workers), func(w Worker) bool { return w.FollowsTopology })
	}
	var warnings []string
	for i, step := range steps {
		verdict := Judge(step, facts)
		if verdict.Refusal != None {
			if i < len(steps)-1 {
				verdict.Message = fmt.Sprintf("the upgrade passes through %s. %s", MinorOf(step), verdict.Message)
			}
			return verdict
		}
		warnings = append(warnings, verdict.Warnings...)
		facts.Running = []semver.Version{step}
	}
	return Verdict{Warnings: warnings}
}
