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

// BuiltOn is the Cluster API release that Keelson imports. It stands in for a release that is not known.
var BuiltOn = semver.MustParse("1.14.2")

// ceilings lists, oldest first, each Cluster API release that changed the newest minor a management cluster may run.
var ceilings = []struct {
	from   semver.Version
	newest Minor
}{
	{semver.MustParse("1.8.0"), Minor{1, 30}},
	{semver.MustParse("1.8.1"), Minor{1, 31}},
	{semver.MustParse("1.9.1"), Minor{1, 32}},
	{semver.MustParse("1.10.1"), Minor{1, 33}},
	{semver.MustParse("1.11.1"), Minor{1, 34}},
	{semver.MustParse("1.12.1"), Minor{1, 35}},
	{semver.MustParse("1.12.8"), Minor{1, 36}},
	{semver.MustParse("1.13.0"), Minor{1, 35}},
	{semver.MustParse("1.13.1"), Minor{1, 36}},
	{semver.MustParse("1.13.6"), Minor{1, 37}},
	{semver.MustParse("1.14.0"), Minor{1, 36}},
	{semver.MustParse("1.14.1"), Minor{1, 37}},
}

// Ceiling returns the newest minor that a management cluster with this Cluster API release may run.
// The zero version means BuiltOn, and a release beyond either end of the table gets the ceiling of that end.
func Ceiling(release semver.Version) Minor {
	if isZero(release) {
		release = BuiltOn
	}
	release.Pre = nil
	newest := ceilings[0].newest
	for _, row := range ceilings {
		if release.GTE(row.from) {
			newest = row.newest
		}
	}
	return newest
}

func isZero(v semver.Version) bool {
	return v.Major == 0 && v.Minor == 0 && v.Patch == 0
}
