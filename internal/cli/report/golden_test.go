package report_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/record"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	awaiting = "RolloutPolicy production waits for the annotation keelson.cluster.x-k8s.io/approved-revision=8d41c07b2e"
	vip      = "files[/etc/kubernetes/manifests/kube-vip.yaml]"
	hostile  = "a\x1b[2Jb\r\nc\u009bd\u202ee\x7f"
)

var (
	held = report.Summary{
		Namespace: "fleet", Name: "prod-control-plane", State: record.Held, Version: "v1.34.3", Running: []string{"v1.34.3"}, Replicas: 3, Ready: 3,
		Revision: "3f9c2a71be", PendingRevision: "8d41c07b2e",
		Held: &report.Gate{Reason: "AwaitingApproval", Message: "Revision 8d41c07b2e would replace 3 Machines (" + vip + "). " + awaiting},
		Gates: []report.Gate{
			{Reason: "AwaitingApproval", Message: "Revision 8d41c07b2e would replace 3 Machines (" + vip + "). " + awaiting, Command: "kubectl keelson approve prod-control-plane -n fleet"},
			{Reason: "OutsideWindow", Message: "RolloutPolicy production has no window open; the next chance is at 2027-01-09T02:00:00Z"},
		},
		Cluster: "prod", Policies: []string{"production"},
	}
	rolling = report.Summary{
		Namespace: "fleet", Name: "staging", State: record.Rolling, Version: "v1.34.3", Running: []string{"v1.33.4", "v1.34.3"}, Replicas: 3, Ready: 3, UpToDate: 1,
		Revision: "8d41c07b2e", Progress: "3 Machines left to replace",
	}
	someday = time.Date(2027, time.January, 4, 3, 0, 0, 0, time.UTC)
	down    = report.Summary{
		Namespace: "fleet", Name: "shop", Cluster: "shop", State: record.NoQuorum, Version: "v1.34.3", Replicas: 3, Ready: 3, UpToDate: 3,
		Outage: &report.Outage{Reason: "QuorumLost", Message: "etcd has lost its quorum", Since: someday, Lasted: 750 * time.Second},
	}
	current = report.Summary{Namespace: "edge", Name: "shop-7", State: record.Current, Version: "v1.34.3", Replicas: 1, Ready: 1, UpToDate: 1}

	replacement = report.Outcome{
		Namespace: "fleet", Name: "prod-control-plane", Revision: "8d41c07b2e", Creates: 3,
		Deletes: []report.Departure{
			{Name: "prod-control-plane-x7k2p", Version: "v1.33.4", Why: "outdated"},
			{Name: "prod-control-plane-b9w4d", Version: "v1.33.4", Why: "outdated"},
			{Name: "prod-control-plane-m2q8z", Version: "v1.33.4", Why: "outdated"},
		},
		Causes: []string{"version v1.33.4 to v1.34.3", vip},
		When:   "the rollout is held (AwaitingApproval): " + awaiting, Held: &report.Gate{Reason: "AwaitingApproval", Message: awaiting},
	}
)

// upgraded returns a control plane of a class whose upgrade has two steps. Prod waits for approval.
func upgraded(name, revision string) report.Outcome {
	o := report.Outcome{
		Namespace: "fleet", Name: name, Revision: revision, Deletes: replacement.Deletes, Creates: 6, When: "the rollout starts now",
		Steps: []report.Step{
			{Version: "v1.33.4", Deletes: 3, Creates: 3, Causes: []string{"version v1.32.5 to v1.33.4", vip}},
			{Version: "v1.34.3", Deletes: 3, Creates: 3, Causes: []string{"version v1.33.4 to v1.34.3"}},
		},
	}
	if strings.HasPrefix(name, "prod") {
		message := strings.Replace(awaiting, replacement.Revision, revision, 1)
		o.Held, o.When = &report.Gate{Reason: "AwaitingApproval", Message: message}, "the rollout is held (AwaitingApproval): "+message
		o.Gates = []report.Gate{*o.Held, {Reason: "OutsideWindow", Message: "RolloutPolicy production has no window open"}}
	}
	return o
}

var reports = map[string]report.Report{
	"fleet":          report.Fleet{Controller: report.Keelson, Namespace: "fleet", ControlPlanes: []report.Summary{held, rolling, down}},
	"status-down":    report.Status{Controller: report.Keelson, Summary: down, TargetVersion: "v1.36.1"},
	"fleet-upstream": report.Fleet{Controller: report.Upstream, ControlPlanes: []report.Summary{current, rolling}},
	"wave": report.Wave{Stages: []report.Stage{
		{Policy: "dev", States: map[record.State]int{record.Current: 2, record.Rolling: 1}},
		{
			Policy: "production", After: "dev", Bake: "24h", States: map[record.State]int{record.Held: 2},
			Conditions: []report.Gate{{Reason: "Frozen", Message: "RolloutPolicy production is frozen until 2028-01-03T00:00:00Z"}},
			Waits:      []report.Wait{{Reason: "AwaitingApproval", ControlPlanes: []string{"fleet/prod-1", "fleet/prod-2"}, Message: awaiting}},
		},
		{States: map[record.State]int{record.Current: 1}},
	}},
	"fleet-empty": report.Fleet{Controller: report.Keelson, Namespace: "default"},
	"status-held": report.Status{Controller: report.Keelson, Summary: held, Machines: []report.Machine{
		{Name: "prod-control-plane-x7k2p", Version: "v1.34.3", Revision: "3f9c2a71be", Etcd: report.Leader, Health: report.Healthy, CertificatesExpire: someday},
		{Name: "prod-control-plane-b9w4d", Version: "v1.34.3", Revision: "3f9c2a71be", Etcd: report.Follower, Health: report.NotReady},
		{Name: "prod-control-plane-m2q8z", Version: "v1.34.3", Etcd: report.Down, Health: report.Unhealthy, Problems: []string{"Its member is not alive: there is no etcd Pod"}},
	}},
	"status-rolling": report.Status{
		Controller: report.Keelson, Summary: rolling, Waiting: "Waiting for Machine staging-t5n6c to become a voting member of etcd",
		Machines: []report.Machine{
			{Name: "staging-x7k2p", Version: "v1.33.4", Revision: "3f9c2a71be", Etcd: report.Leader, Health: report.Healthy},
			{Name: "staging-t5n6c", Version: "v1.34.3", Revision: "8d41c07b2e", UpToDate: true, Etcd: report.Learner, Health: report.Joining},
		},
	},
	"plan": report.Plan{Controller: report.Keelson, ControlPlanes: []report.Outcome{replacement}},
	"plan-many": report.Plan{Controller: report.Upstream, Unpredictable: []string{"ClusterClass fleet/standard would change."}, ControlPlanes: []report.Outcome{
		{Namespace: "fleet", Name: "harmless", Revision: "3f9c2a71be", Warnings: []string{"v1beta1 is deprecated"}},
		{Namespace: "fleet", Name: "new", New: true, Creates: 3},
		{Namespace: "fleet", Name: "grown", Revision: "3f9c2a71be", Creates: 2, Causes: []string{"replicas 1 to 3"}, When: "the rollout starts now"},
		{Namespace: "fleet", Name: "shrunk", Deletes: []report.Departure{{Name: "shrunk-x7k2p", Version: "v1.34.3", Why: "surplus"}}},
		{Namespace: "fleet", Name: "both", Deletes: replacement.Deletes[:1], Creates: 3},
		{Namespace: "fleet", Name: "from-class", Unpredictable: []string{"topology.variables[image]"}, Notes: []string{"Only the class can tell."}},
	}},
	"plan-class": report.Plan{Controller: report.Keelson, ControlPlanes: []report.Outcome{
		upgraded("dev", "c05e9912aa"), {Namespace: "fleet", Name: "edge"}, upgraded("prod-1", "8d41c07b2e"), upgraded("prod-2", "3f9c2a71be"),
	}, Refusals: []report.Refusal{{Clusters: []string{"fleet/a", "fleet/b"}, Message: "its variables do not fit the ClusterClass"}}},
	"history": report.History{Namespace: "fleet", Name: "prod", Revisions: []report.Revision{
		{Name: "8d41c07b2e", Version: "v1.34.3", Pending: true, Changes: replacement.Causes},
		{Name: "3f9c2a71be", Version: "v1.33.4", Admitted: true, Machines: 3, Started: someday, Outcome: "completed", OutcomeAt: someday.Add(time.Hour)},
		{Name: "c05e9912aa", Damage: "Secret prod-revision-c05e9912aa does not match its checksum"},
	}},
	"doctor": report.Diagnosis{Controller: report.Keelson, Checked: 2, Findings: []report.Finding{
		{Check: report.BlockedMinor, Problem: true, Affects: []report.Operation{report.Upgrade, report.Move}, Message: "Kubernetes 1.35 is blocked."},
		{ControlPlane: "fleet/prod", Check: report.HeldRollout, Problem: true, Affects: []report.Operation{report.SwapToUpstream}, Message: held.Held.Message},
		{ControlPlane: "fleet/prod", Check: report.NextMinor, Affects: []report.Operation{report.Upgrade}, Message: "Keelson would refuse 1.35."},
	}},
	"doctor-clean": report.Diagnosis{Controller: report.Keelson, Checked: 1},
	"hostile": report.Status{
		Summary:  report.Summary{Namespace: "fleet", Name: "prod", State: record.Held, Held: &report.Gate{Reason: "ManualHold", Message: hostile}, Gates: []report.Gate{{Reason: "ManualHold", Message: hostile, Command: hostile}}},
		Machines: []report.Machine{{Name: "prod-x7k2p", Revision: hostile, Health: report.Healthy}},
	},
}

func expectGolden(g *WithT, name, got string) {
	path := filepath.Join("testdata", name)
	if *update {
		g.Expect(os.WriteFile(path, []byte(got), 0o600)).To(Succeed())
	}
	want, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(got).To(Equal(string(want)), "if the change is meant, run this test with -update")
}

func TestTextMatchesItsGoldenFileAndWrapsAt80Columns(t *testing.T) {
	for name, r := range reports {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			text, err := report.Printer{}.Render(r)
			g.Expect(err).NotTo(HaveOccurred())
			expectGolden(g, name+".txt", text)
			for line := range strings.SplitSeq(text, "\n") {
				// Only a table, which has two spaces between its last columns, is not wrapped.
				isRow := strings.Contains(line[min(len(line), 20):], "  ")
				g.Expect(isRow || utf8.RuneCountInString(line) <= 80).To(BeTrue(), line)
			}
		})
	}
}

func TestStructuredOutputMatchesItsGoldenFile(t *testing.T) {
	g := NewWithT(t)
	for name, format := range map[string]report.Format{"plan": report.JSON, "plan-class": report.Markdown, "status-held": report.YAML, "wave": report.YAML, "fleet": report.JSON, "history": report.YAML, "doctor": report.YAML} {
		text, err := report.Printer{Format: format}.Render(reports[name])
		g.Expect(err).NotTo(HaveOccurred())
		expectGolden(g, name+"."+string(format), text)
	}
}

func TestMarkdownKeepsTextInCodeSpansAndFitsAComment(t *testing.T) {
	g := NewWithT(t)
	const markup = "`` @all\n# [a](b) | <img>"
	var plan report.Plan
	for i := range 2000 {
		plan.ControlPlanes = append(plan.ControlPlanes, report.Outcome{
			Name: markup, Creates: 1, Deletes: []report.Departure{{Name: markup}}, Causes: []string{markup + strconv.Itoa(i)},
		})
	}
	text, err := report.Printer{Format: report.Markdown}.Render(plan)
	g.Expect(text, err).To(And(ContainSubstring("@all"), ContainSubstring("The rest does not fit")))
	g.Expect(len(text)).To(BeNumerically("<", 65536))
	g.Expect(regexp.MustCompile("``` .*? ```").ReplaceAllString(text, "")).NotTo(MatchRegexp(`@all|\[a\]|<img`))
}

func TestColorChangesNothingElse(t *testing.T) {
	g := NewWithT(t)
	colored, err := report.Printer{Color: true}.Render(reports["status-held"])
	g.Expect(colored, err).To(ContainSubstring("\x1b[31munhealthy\x1b[0m"))
	g.Expect(report.Printer{}.Render(reports["status-held"])).To(Equal(regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(colored, "")))
}

func TestNoFormatPrintsAControlCharacter(t *testing.T) {
	g := NewWithT(t)
	for _, format := range []report.Format{report.Text, report.JSON, report.YAML} {
		text, err := report.Printer{Format: format}.Render(reports["hostile"])
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(strings.IndexFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })).To(Equal(-1), "%q", text)
		if format != report.Text {
			var decoded report.Status
			asJSON, err := yaml.YAMLToJSON([]byte(text))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(json.Unmarshal(asJSON, &decoded)).To(Succeed())
			g.Expect(decoded.Held.Message).To(Equal(hostile))
		}
	}
}
