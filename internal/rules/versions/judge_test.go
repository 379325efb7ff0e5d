package versions_test

import (
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/rules/versions"
)

func list(texts ...string) []semver.Version {
	parsed := make([]semver.Version, len(texts))
	for i, text := range texts {
		parsed[i] = semver.MustParse(text)
	}
	return parsed
}

func minor(n uint64) versions.Minor { return versions.Minor{Major: 1, Minor: n} }

func worker(name, version string) versions.Worker {
	return versions.Worker{Kind: "MachineDeployment", Name: name, Version: semver.MustParse(version)}
}

// want is a verdict with a part of its message and of one warning. An empty part means that there is none.
type want struct {
	refusal          versions.Refusal
	message, warning string
}

func (w want) check(t *testing.T, got versions.Verdict) {
	t.Helper()
	g := NewWithT(t)
	g.Expect(got.Refusal).To(Equal(w.refusal), got.Message)
	g.Expect(got.Message).To(ContainSubstring(w.message))
	g.Expect(got.Message == "").To(Equal(w.refusal == versions.None))
	if w.warning == "" {
		g.Expect(got.Warnings).To(BeEmpty())
	} else {
		g.Expect(got.Warnings).To(ContainElement(ContainSubstring(w.warning)))
	}
}

func TestSkewIsJudgedAgainstRunningMachines(t *testing.T) {
	old := []versions.Worker{worker("old", "1.30.1")}
	for name, tc := range map[string]struct {
		target string
		facts  versions.Facts
		want   want
	}{
		"no facts":            {"2.99.0", versions.Facts{}, want{}},
		"next minor":          {"1.34.0", versions.Facts{Running: list("1.33.4")}, want{}},
		"patch downgrade":     {"1.33.1", versions.Facts{Running: list("1.33.4")}, want{}},
		"finishing a rollout": {"1.34.3", versions.Facts{Running: list("1.34.0", "1.33.4")}, want{}},
		"skipped minor":       {"1.35.0", versions.Facts{Running: list("1.33.4")}, want{versions.Skew, "go to 1.34 first", ""}},
		"skip to pre-release": {"1.35.0-rc.0", versions.Facts{Running: list("1.33.4")}, want{versions.Skew, "skip a minor", ""}},
		"skip during rollout": {"1.35.0", versions.Facts{Running: list("1.34.0", "1.33.4")}, want{versions.Skew, "still runs 1.33", ""}},
		"next major":          {"2.0.0", versions.Facts{Running: list("1.33.4")}, want{versions.Skew, "skip a minor", ""}},
		"no override of a skip": {"1.35.0", versions.Facts{Running: list("1.33.4"), Allowed: []versions.Minor{minor(35)}},
			want{versions.Skew, "skip a minor", ""}},
		"downgrade":       {"1.33.4", versions.Facts{Running: list("1.34.0")}, want{versions.Skew, "allow-version=1.33", ""}},
		"late take-back":  {"1.33.4", versions.Facts{Running: list("1.33.4", "1.34.0")}, want{versions.Skew, "has joined at 1.34", ""}},
		"allowed":         {"1.33.4", versions.Facts{Running: list("1.34.0"), Allowed: []versions.Minor{minor(33)}}, want{warning: "downgrade from 1.34 to 1.33"}},
		"another allowed": {"1.33.4", versions.Facts{Running: list("1.34.0"), Allowed: []versions.Minor{minor(34)}}, want{versions.Skew, "minor downgrade", ""}},
		"deep downgrade":  {"1.31.0", versions.Facts{Running: list("1.34.0"), Allowed: []versions.Minor{minor(31)}}, want{versions.Skew, "one minor at a time", ""}},
		"downgrade below workers": {"1.29.0", versions.Facts{Running: list("1.30.0"), Allowed: []versions.Minor{minor(29)}, Workers: old},
			want{warning: `MachineDeployment "old" at v1.30.1`}},
		"worker three behind":   {"1.33.0", versions.Facts{Running: list("1.32.0"), Workers: old}, want{}},
		"worker four behind":    {"1.34.0", versions.Facts{Running: list("1.33.0"), Workers: old}, want{versions.Skew, `MachineDeployment "old" at v1.30.1`, ""}},
		"worker already behind": {"1.34.1", versions.Facts{Running: list("1.34.0"), Workers: old}, want{}},
		"many workers behind": {"1.34.0", versions.Facts{Workers: []versions.Worker{
			worker("a", "1.30.0"), worker("b", "1.30.0"), worker("c", "1.30.0"), worker("d", "1.30.0"), worker("e", "1.29.0"),
		}}, want{versions.Skew, `"c" at v1.30.0, and 2 more`, ""}},
	} {
		t.Run(name, func(t *testing.T) { tc.want.check(t, versions.Judge(semver.MustParse(tc.target), tc.facts)) })
	}
}

func TestManagementClustersStayOutOfBlockedMinors(t *testing.T) {
	blocked, err := versions.ParseRanges("1.35")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for name, tc := range map[string]struct {
		role                     versions.Role
		running, target, release string
		allowed                  []versions.Minor
		want                     want
	}{
		"workload":             {role: versions.Workload, running: "1.34.0", target: "1.35.0"},
		"self-hosted":          {role: versions.SelfHosted, running: "1.34.0", target: "1.35.0", want: want{versions.Blocked, "self-hosted", ""}},
		"managed manager":      {role: versions.Management, running: "1.34.0", target: "1.35.0", want: want{versions.Blocked, "--blocked-management-versions=1.35", ""}},
		"patch while there":    {role: versions.SelfHosted, running: "1.35.0", target: "1.35.1"},
		"moving out":           {role: versions.SelfHosted, running: "1.35.0", target: "1.36.0"},
		"override":             {role: versions.SelfHosted, running: "1.34.0", target: "1.35.0", allowed: []versions.Minor{minor(35)}, want: want{warning: "allowed by"}},
		"override of another":  {role: versions.SelfHosted, running: "1.34.0", target: "1.35.0", allowed: []versions.Minor{minor(36)}, want: want{versions.Blocked, "allow-version=1.35", ""}},
		"at built-in ceiling":  {role: versions.Management, running: "1.36.0", target: "1.37.0"},
		"over built-in":        {role: versions.Management, running: "1.37.0", target: "1.38.0", want: want{versions.Blocked, "Keelson is built on", ""}},
		"over its own ceiling": {role: versions.Management, running: "1.33.0", target: "1.34.0", release: "1.11.0", want: want{versions.Blocked, "v1.11.0 supports up to 1.33", ""}},
		"widened by a patch":   {role: versions.Management, running: "1.33.0", target: "1.34.0", release: "1.11.1"},
		"newer than the table": {role: versions.Management, running: "1.37.0", target: "1.38.0", release: "1.15.1", want: want{versions.Blocked, "Keelson is built on", ""}},
		"unreachable, flagged": {role: versions.Unknown, running: "1.34.0", target: "1.35.0", want: want{versions.Blocked, "could not be reached", ""}},
		"unreachable, too new": {role: versions.Unknown, running: "1.37.0", target: "1.38.0", want: want{versions.Blocked, "could not be reached", ""}},
		"unreachable, other":   {role: versions.Unknown, running: "1.33.0", target: "1.34.0", want: want{warning: "did not answer"}},
	} {
		t.Run(name, func(t *testing.T) {
			facts := versions.Facts{Role: tc.role, Running: list(tc.running), Blocked: blocked, Allowed: tc.allowed}
			if tc.release != "" {
				facts.ClusterAPI = semver.MustParse(tc.release)
			}
			tc.want.check(t, versions.Judge(semver.MustParse(tc.target), facts))
		})
	}
}

func TestCeilingFollowsPatchReleases(t *testing.T) {
	for release, newest := range map[string]uint64{
		"0.0.0": 37, "1.7.4": 30, "1.8.0": 30, "1.8.1": 31, "1.9.0": 31, "1.9.1": 32, "1.10.0": 32, "1.10.9": 33,
		"1.12.0": 34, "1.12.7": 35, "1.12.8": 36, "1.13.0-rc.1": 35, "1.13.0": 35, "1.13.5": 36, "1.13.6": 37,
		"1.14.0": 36, "1.14.1": 37, "1.20.0": 37,
	} {
		NewWithT(t).Expect(versions.Ceiling(semver.MustParse(release))).To(Equal(minor(newest)), release)
	}
}

func TestChainedUpgradeIsJudgedAtEveryStep(t *testing.T) {
	blocked, err := versions.ParseRanges("1.35")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	follower := worker("in-topology", "1.31.0")
	follower.FollowsTopology = true
	for name, tc := range map[string]struct {
		target string
		facts  versions.Facts
		want   want
	}{
		"workload":          {"1.36.0", versions.Facts{Blocked: blocked}, want{}},
		"through a block":   {"1.36.0", versions.Facts{Blocked: blocked, Role: versions.SelfHosted}, want{versions.Blocked, "passes through 1.35", ""}},
		"short of a block":  {"1.34.0", versions.Facts{Blocked: blocked, Role: versions.SelfHosted}, want{}},
		"through, allowed":  {"1.36.0", versions.Facts{Blocked: blocked, Role: versions.SelfHosted, Allowed: []versions.Minor{minor(35)}}, want{warning: "allowed by"}},
		"topology's worker": {"1.36.0", versions.Facts{Workers: []versions.Worker{follower}}, want{}},
		"another worker":    {"1.36.0", versions.Facts{Workers: []versions.Worker{worker("apart", "1.31.0")}}, want{versions.Skew, "passes through 1.35", ""}},
		"downgrade":         {"1.31.0", versions.Facts{}, want{versions.Skew, "minor downgrade", ""}},
		"absurd target":     {"1.4000000000.0", versions.Facts{}, want{versions.Skew, "skip a minor", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.facts.Running = list("1.32.3")
			tc.want.check(t, versions.JudgeSteps(versions.Steps(semver.MustParse(tc.target), tc.facts.Running), tc.facts))
		})
	}
}

func TestEditBeforeAnyMachineSkipsNoMinor(t *testing.T) {
	previous := semver.MustParse("1.33.0")
	want{}.check(t, versions.JudgeEdit(previous, semver.MustParse("1.34.9")))
	want{}.check(t, versions.JudgeEdit(previous, semver.MustParse("1.30.0")))
	want{versions.Skew, "go to 1.34 first", ""}.check(t, versions.JudgeEdit(previous, semver.MustParse("1.35.0")))
}

func TestKubeletIsNeverNewerThanAnAPIServer(t *testing.T) {
	kubelet := semver.MustParse("1.34.3")
	want{}.check(t, versions.JudgeWorker(kubelet, nil))
	want{}.check(t, versions.JudgeWorker(kubelet, list("1.34.0", "1.35.0")))
	want{versions.Skew, "apply this again", ""}.check(t, versions.JudgeWorker(kubelet, list("1.34.3", "1.33.4")))
}
