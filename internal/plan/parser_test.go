package plan_test

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

const year = 365 * 24 * time.Hour

// parser reads a scenario into an Observation.
type parser struct {
	t        *testing.T
	s        plan.Observation
	policies map[string]policy.Policy
}

// words says what each word of a line does with the value after its "=".
type words map[string]func(value string)

func (p *parser) apply(line []string, known words) {
	for _, word := range line {
		key, value, _ := strings.Cut(word, "=")
		do, ok := known[key]
		if !ok {
			p.t.Fatalf("unknown word %q; use one of %v", word, slices.Sorted(maps.Keys(known)))
		}
		do(value)
	}
}

func (p *parser) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

func (p *parser) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		p.t.Fatal(err)
	}
	return d
}

// at reads a time as its distance from noon.
func (p *parser) at(text string) time.Time { return noon.Add(p.duration(text)) }

func (p *parser) revision(text string) plan.Revision {
	name, minor, _ := strings.Cut(text, "@")
	version, err := semver.ParseTolerant(cmp.Or(minor, "1.33"))
	if err != nil {
		p.t.Fatal(err)
	}
	return plan.Revision{Name: name, Digest: "content-" + name, Version: version, CertificateValidity: year}
}

// approval reads NAME, or NAME:OTHER for an approval that was given while the content of OTHER had that name.
func (p *parser) approval(text string) plan.Approval {
	name, content, _ := strings.Cut(text, ":")
	if content != "" {
		content = p.revision(content).Digest
	}
	return plan.Approval{Revision: name, Digest: content}
}

func (p *parser) parse(settings []string, body string) (steps int) {
	s := &p.s
	*s = plan.Observation{
		Now: noon, Name: "ns/this", Replicas: 3, MaxSurge: 1, Reachable: true, KubeadmConfig: plan.ConfigSynced,
		Etcd: plan.Etcd{Known: true, Leader: 1}, Admitted: p.revision("A"), Retry: plan.RetryLimits{MinHealthy: time.Hour},
		Past:        plan.Past{UID: "this", Reported: plan.InitDone, ClusterInitialized: true},
		Record:      plan.Record{Origin: plan.Origin{UID: "this", Initialized: true}},
		RenewBefore: 7 * 24 * time.Hour, UnusedName: "new1", HasNodeHelper: true,
	}
	p.policies, steps = map[string]policy.Policy{}, 60
	var noTemplate, noNewTemplate, refused, justEdited, unstorable, olderRecord bool
	var annotation *string
	p.apply(settings, words{
		"steps":     func(v string) { steps = p.number(v) },
		"replicas":  func(v string) { s.Replicas = p.number(v) },
		"surge":     func(v string) { s.MaxSurge = p.number(v) },
		"spec":      func(v string) { s.Spec = p.revision(v) },
		"admitted":  func(v string) { s.Admitted = p.revision(v) },
		"domains":   func(v string) { s.FailureDomains = strings.Split(v, "") },
		"after":     func(v string) { s.RolloutAfter = p.at(v) },
		"hold":      func(v string) { s.Holds = []plan.Hold{{Reason: v}} },
		"approved":  func(v string) { s.Approved = p.approval(v) },
		"expedited": func(v string) { s.Expedited = p.approval(v) },
		"chain": func(v string) {
			from, through, _ := strings.Cut(v, "..")
			s.ApprovedChain = plan.UpgradeChain{FirstStep: p.revision("first@" + from), Through: p.revision("@" + through).Version, Approved: "first"}
			s.Approved = p.approval("first")
		},
		"spent": func(string) {
			s.Record.Approved, s.Record.Expedited = s.Approved, s.Expedited
			s.Record.Approved.Spent, s.Record.Expedited.Spent = s.Approved.Revision != "", s.Expedited.Revision != ""
		},
		"put-back": func(string) {
			s.Expedited.Given, s.Record.Expedited = noon.Add(-time.Hour), plan.Approval{Revision: "later", Given: noon, Spent: true}
		},
		"without-snapshot": func(string) { s.Expedited.WithoutSnapshot = true },
		"version-only":     func(string) { s.Expedited.VersionOnly = true },
		"part-of":          func(v string) { s.Spec.PartOf = new(p.revision(v)) },
		"given-again":      func(string) { s.Approved.Given, s.Expedited.Given = noon, noon },
		"older-record":     func(string) { olderRecord = true },
		"changes":          func(v string) { s.Changes = []string{v} },
		"had-policy":       func(v string) { s.Record.Policies = plan.Names(v) },
		"ran":              func(v string) { s.Record.PastRestores = plan.Names(v + "/s") },
		"wrong-ca":         func(string) { s.Certificates.Wrong = []string{"this-ca"} },
		"ca-lasts": func(days string) {
			expires := noon.Add(time.Duration(p.number(days)) * 24 * time.Hour)
			s.Certificates.Authorities = []plan.Authority{{Secret: "this-ca", Issued: expires.Add(-10 * year), Expires: expires}}
		},
		"stopping": func(v string) {
			name, since, _ := strings.Cut(v, "@")
			s.Record.Stop = plan.Stop{Machine: name, Started: p.at(since)}
		},
		"before-upgrade": func(string) {
			s.EtcdPolicy.Snapshots, s.EtcdPolicy.SnapshotsBy = &v1alpha1.Snapshots{BeforeUpgrade: true}, "p"
		},
		"defragment": func(string) {
			s.EtcdPolicy.Defragment, s.Etcd.Quota = policy.Defragment{FreePercent: 45, MinSize: 100 << 20}, 2<<30
		},
		"etcd-tag":   func(v string) { s.Spec.EtcdTag = v },
		"inputs":     func(v string) { s.Admitted.Inputs = v },
		"extensions": func(string) { s.AsksExtensions = true },
		"failed": func(v string) {
			s.Record.Failure = plan.Failure{Order: "old", Revision: v, At: p.at("-1h"), What: "It did not work"}
		},
		"no-helper":    func(string) { s.HasNodeHelper = false },
		"only-version": func(string) { s.ChangesOnlyVersion = true },
		"is-stage":     func(string) { s.Fleet.IsStage = true },
		"long-silent": func(string) {
			s.Reachable, s.LastOutage = false, plan.Outage{Reason: v1alpha1.ClusterUnreachableReason, Since: s.Now.Add(-time.Hour)}
		},
		"arrived":       func(v string) { s.Record.Arrived = plan.Since{Revision: s.Spec.Name, Time: p.at(v)} },
		"settled":       func(v string) { s.Record.Settled = plan.Since{Revision: s.Admitted.Name, Time: p.at(v)} },
		"max-retry":     func(v string) { s.Retry.Max = new(p.number(v)) },
		"retry-period":  func(v string) { s.Retry.Period = p.duration(v) },
		"topology":      func(v string) { s.TopologyVersion = v },
		"workers":       func(v string) { s.Workers = []string{v} },
		"alarm":         func(v string) { s.Etcd.Alarms = []plan.Alarm{{Member: 1, Kind: v}} },
		"queued":        func(v string) { s.Record.WaitingSince = p.at(v) },
		"remediating":   func(v string) { s.Record.Remediation = plan.Remediation{Machine: v, At: noon} },
		"slot":          func(v string) { s.Record.Replacement = plan.Replacement{Started: p.at(v), Due: 3, NodesReady: true} },
		"blocked":       func(v string) { s.VersionFacts.Role, _ = versions.SelfHosted, s.VersionFacts.Blocked.Set(v) },
		"class":         func(string) { s.FromClusterClass = true },
		"external-etcd": func(string) { s.ExternalEtcd, s.Etcd = true, plan.Etcd{} },
		"uninitialized": func(string) {
			s.Past.Reported, s.Record.Origin.Initialized, s.Reachable, s.Etcd = plan.InitPending, false, false, plan.Etcd{}
			s.Past.ClusterInitialized = false
		},
		"no-origin":        func(string) { s.Record.Origin = plan.Origin{} },
		"restored":         func(v string) { s.Past = plan.Past{UID: "copy", LastArrival: p.at(cmp.Or(v, "-5s"))} },
		"leftover":         func(v string) { s.Past.Leftovers = []string{v} },
		"resumed":          func(v string) { s.Resumed = p.at(v) },
		"renew-days":       func(v string) { s.RenewBefore = time.Duration(p.number(v)) * 24 * time.Hour },
		"claimed":          func(string) { s.Record.Claim = true },
		"creating":         func(v string) { s.Record.NextMachine = plan.NextMachine{Name: "late", Revision: v} },
		"abandoned":        func(v string) { s.Record.NextMachine.Abandoned = p.at(v) },
		"annotation":       func(v string) { annotation = &v },
		"history":          func(v string) { s.History = strings.Split(v, "") },
		"unknown-role":     func(string) { s.VersionFacts.Role = versions.Unknown },
		"unstorable":       func(string) { unstorable = true },
		"incomparable":     func(string) { s.Incomparable = "A KubeadmConfig cannot be read" },
		"cluster-gone":     func(string) { s.ClusterGone = true },
		"blank-config":     func(string) { s.KubeadmConfig = plan.ConfigBlank },
		"unreachable":      func(string) { s.Reachable = false },
		"leaderless":       func(string) { s.Etcd.Silent = []plan.Silence{{Node: "a", Cause: "it has no leader", Leaderless: true}} },
		"no-quorum":        func(string) { s.Etcd.Known = false },
		"deleting":         func(v string) { s.Deleting, s.Deleted = true, p.at(cmp.Or(v, "0s")) },
		"cluster-deleting": func(string) { s.ClusterDeleting = true },
		"snapshots": func(v string) {
			s.EtcdPolicy.Snapshots, s.EtcdPolicy.SnapshotsBy = &v1alpha1.Snapshots{}, "p"
			s.Survey = map[string]plan.Survey{
				"none": {Done: true}, "down": {Done: true, Problem: "the store is down"}, "closed": {Closed: true},
				"earlier": {Done: true, Predecessor: plan.Predecessor{ID: "0123456789abcdef", Snapshot: "s"}},
			}[v]
		},
		"no-etcd-policies": func(string) { s.EtcdPolicyUnreadable = "EtcdPolicies cannot be read" },
		"drifted":          func(string) { s.KubeadmConfig = plan.ConfigDrifted },
		"no-config":        func(string) { s.KubeadmConfig = plan.ConfigUnreadable },
		"no-ca": func(string) {
			s.Certificates = plan.Certificates{Wanted: true, Generable: true, Missing: []string{"this-ca"}}
		},
		"no-policies":     func(string) { s.Fleet.Unreadable = "The policies cannot be read" },
		"damaged":         func(string) { s.Admitted.Damage = "The revision Secret is damaged" },
		"just-edited":     func(string) { justEdited = true },
		"no-template":     func(string) { noTemplate = true },
		"refused":         func(string) { refused = true },
		"no-new-template": func(string) { noNewTemplate = true },
	})
	if noTemplate {
		s.Admitted.Unbuildable = "the template is missing"
	}
	if s.Spec.Name == "" {
		s.Spec = s.Admitted
	}
	if unstorable {
		s.Spec.Unstorable = "the Secret cannot be written"
	}
	if refused {
		s.Spec.Refused = "a flag was removed"
	}
	if noNewTemplate {
		s.Spec.Unbuildable = "the new template is missing"
	}
	if s.Record.Admitted = s.Admitted.Name; s.Spec.Name != s.Admitted.Name && !justEdited {
		s.Record.Pending = s.Spec.Name
	}
	if !s.Record.Replacement.Started.IsZero() {
		s.Record.Replacement.Revision = s.Admitted.Name
	}
	if !olderRecord {
		s.Record.Digest = s.Admitted.Digest
	}
	if annotation != nil {
		s.Record.Admitted = *annotation
		if !s.Record.Replacement.Started.IsZero() {
			s.Record.Replacement.Revision = *annotation
		}
	}

	for line := range strings.Lines(body) {
		switch fields := strings.Fields(line); fields[0] {
		case "policy":
			p.policy(fields[1], fields[2:])
		case "peer":
			p.peer(fields[1], fields[2:])
		case "earlier":
			p.stageMember(fields[1], fields[2:])
		case "restore":
			p.restore(fields[1], fields[2:])
		case "staged":
			p.staged(fields[1], fields[2:])
		case "order":
			p.order(fields[1], fields[2:])
		case "worker":
			p.worker(fields[1], fields[2:])
		case "snapshot":
			p.snapshot(fields[1:])
		case "member":
			p.stray(fields[1:])
		default:
			p.machine(fields[0], fields[1:])
		}
	}
	if source, ok := s.FallbackSource(); ok {
		s.Fallback = p.sourced(source)
	}
	return steps
}

// sourced returns the revision that AdmittedSource or FallbackSource has chosen.
func (p *parser) sourced(source int) plan.Revision {
	if source == plan.FromSpec {
		return p.s.Spec
	}
	m := p.s.Machines[source]
	return plan.Revision{Name: m.Revision, Digest: "content-" + m.Revision, Version: m.Version, CertificateValidity: year}
}

func (p *parser) machine(name string, line []string) {
	s, built := &p.s, p.s.Admitted
	dayOld := noon.Add(-24*time.Hour + time.Duration(len(s.Machines))*time.Minute)
	m := plan.Machine{Name: name, Node: name, Created: dayOld, Provisioned: dayOld, Components: plan.Healthy, NodeReady: plan.Healthy, HealthySince: dayOld, UnhealthySince: noon, Hooked: true}
	member := plan.Member{ID: plan.MemberID(len(s.Etcd.Members) + 1), Name: name, Alive: true}
	isMember := !s.ExternalEtcd && s.Past.Reported != plan.InitPending
	stamped, matches, reach := true, false, plan.Reach{Covered: true}
	failing := func(since string) { m.Components, m.UnhealthySince = plan.Unhealthy, p.at(cmp.Or(since, "-1h")) }
	p.apply(line, words{
		"rev":         func(v string) { built = p.revision(v) },
		"in":          func(v string) { m.FailureDomain = v },
		"created":     func(v string) { m.Created, m.Provisioned = p.at(v), p.at(v) },
		"provisioned": func(v string) { m.Provisioned = p.at(v) },
		"no-host":     func(string) { m.Provisioned = time.Time{} },
		"hostless":    func(string) { m.Provisioned, m.Hostless = time.Time{}, true },
		"lacks":       func(v string) { m.Lacks = []string{v} },
		"untainted":   func(string) { m.Untainted = true },
		"matches":     func(string) { matches = true },
		"in-place":    func(string) { m.UpdatingInPlace = true },
		"half-handed": func(string) { m.UpdatingInPlace, m.HalfHandedOver = true, true },
		"uncovered":   func(v string) { reach.Covered, reach.Uncovered = false, []string{v} },
		"stale":       func(string) { reach.Refreshes = true },
		"extension": func(v string) {
			reach.Extension = map[string]plan.ExtensionAnswer{"covers": plan.ExtensionCovers, "fails": plan.ExtensionFails}[v]
		},
		"update":    func(v string) { m.Update = p.update(name, v) },
		"missed":    func(string) { m.Update.Misses = 1 },
		"unstamped": func(string) { stamped = false },
		"certs-last": func(days string) {
			m.CertificatesExpire = m.Created.Add(time.Duration(p.number(days))*24*time.Hour + 5*time.Minute)
		},
		"healthy":     func(v string) { m.HealthySince = p.at(v) },
		"certs-due":   func(v string) { m.CertificatesExpire = p.at(v).Add(s.RenewBefore) },
		"gate":        func(v string) { m.UnmetGates = []string{v} },
		"retried":     func(v string) { m.Replaces = plan.Remediation{Machine: "gone", At: p.at("-10m"), Retries: p.number(v)} },
		"long-ago":    func(string) { m.Replaces.At = p.at("-2h") },
		"was-healthy": func(string) { m.WasHealthy = true },
		"failing":     failing,
		"dead":        func(v string) { member.Alive = false; failing(v) },
		"silent":      func(string) { member.Alive = false },
		"leader":      func(string) { s.Etcd.Leader = member.ID },
		"learner":     func(string) { member.Learner = true },
		"no-member":   func(string) { isMember = false },
		"no-node":     func(string) { m.Node, m.Components, m.NodeReady, isMember = "", plan.Unhealthy, plan.Unhealthy, false },
		"not-ready":   func(string) { m.NodeReady = plan.Unhealthy },
		"unhealthy":   func(string) { m.FailedHealthCheck, m.NeedsRemediation = true, true },
		"delete-next": func(string) { m.DeleteRequested = true },
		"draining":    func(string) { m.Deleting = true },
		"drained":     func(string) { m.Deleting, m.Drained = true, true },
		"deleted":     func(v string) { m.Deleting, m.Drained, m.DeletingSince = true, true, p.at(v) },
		"api-answers": func(string) { m.APIServer = plan.Healthy },
		"api-refuses": func(string) { m.APIServer = plan.Unhealthy },
		"stop-pod":    func(v string) { m.StopPod = plan.StopPod{Exists: true, Problem: v} },
		"restored":    func(string) { m.Restored = true },
		"uses": func(v string) {
			used, size, _ := strings.Cut(v, "/")
			member.InUse, member.Size = int64(p.number(used))<<20, int64(p.number(size))<<20
		},
		"no-hook": func(string) { m.Hooked = false },
	})
	m.Version, m.MatchesSpec, m.MatchesAdmitted = built.Version, matches || built.Name == s.Spec.Name, built.Name == s.Admitted.Name
	m.ToSpec, m.ToAdmitted = reach, reach
	if m.Complete, m.Recovered = true, built.Name; stamped {
		m.Revision = built.Name
	}
	s.Machines = append(s.Machines, m)
	if m.Node != "" {
		s.VersionFacts.Running = append(s.VersionFacts.Running, m.Version)
	}
	if isMember {
		s.Etcd.Members = append(s.Etcd.Members, member)
	}
}

func (p *parser) snapshot(line []string) {
	snapshot := plan.Snapshot{TakenFor: plan.UpgradeSnapshotPrefix + p.s.Spec.Name}
	p.apply(line, words{
		"ready": func(v string) { snapshot.Phase, snapshot.Finished = v1alpha1.SnapshotReady, p.at(v) },
		"failed": func(v string) {
			snapshot.Phase, snapshot.Finished, snapshot.Message = v1alpha1.SnapshotFailed, p.at(v), "the store is down"
		},
		"for":     func(v string) { snapshot.TakenFor = "restore " + v },
		"last":    func(string) { snapshot.TakenFor = plan.DeletionSnapshotPrefix + p.s.Past.UID },
		"running": func(string) { snapshot.Phase = v1alpha1.SnapshotRunning },
	})
	p.s.Snapshots = append(p.s.Snapshots, snapshot)
}

func (p *parser) stray(line []string) {
	member := plan.Member{ID: plan.MemberID(len(p.s.Etcd.Members) + 1)}
	p.apply(line, words{
		"name":    func(v string) { member.Name = v },
		"alive":   func(string) { member.Alive = true },
		"learner": func(string) { member.Learner = true },
	})
	p.s.Etcd.Members = append(p.s.Etcd.Members, member)
}

func (p *parser) policy(name string, line []string) {
	object := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	spec, selects, stage := &object.Spec, true, plan.Stage{}
	p.apply(line, words{
		"start":    func(v string) { spec.Start = v1alpha1.Start(v) },
		"max":      func(v string) { spec.MaxConcurrent = new(int32(p.number(v))) },
		"soak":     func(v string) { spec.Soak = v1alpha1.Duration(v) },
		"deadline": func(v string) { spec.ProgressDeadline = v1alpha1.Duration(v) },
		"opens": func(hour string) {
			spec.Windows = []v1alpha1.Window{{Schedule: "0 " + hour + " * * *", Duration: "2h"}}
		},
		"frozen": func(v string) {
			from, until, _ := strings.Cut(v, "..")
			at := func(text string) v1alpha1.Timestamp { return v1alpha1.Timestamp(p.at(text).Format(time.RFC3339)) }
			spec.Freezes = append(spec.Freezes, v1alpha1.Freeze{From: at(from), Until: at(until), Reason: "year end"})
		},
		"bake":           func(v string) { spec.After = &v1alpha1.Promotion{Policy: "staging", Bake: v1alpha1.Duration(v)} },
		"delay":          func(v string) { spec.Removal.Delay = v1alpha1.Duration(v) },
		"stop":           func(string) { spec.Removal.StopAPIServer = true },
		"tolerate":       func(v string) { spec.After.Tolerate = int32(p.number(v)) },
		"through":        func(v string) { stage.Through = p.revision("@" + v).Version },
		"no-stage":       func(string) { stage.Problem = "is missing" },
		"within":         func(string) { stage.Within = true },
		"within-earlier": func(string) { stage.WithinEarlier = true },
		"restricted":     func(string) { spec.Restricted = true },
		"workers":        func(string) { spec.Workers = true },
		"in-place":       func(v string) { spec.InPlace = v1alpha1.InPlace(v) },
		"others":         func(string) { selects = false },
	})
	parsed, errs := policy.Parse(object)
	if len(errs) > 0 {
		p.t.Fatal(errs)
	}
	if p.policies[name] = parsed; selects {
		p.s.Fleet.Policies = append(p.s.Fleet.Policies, parsed)
	}
	if stage.Later = parsed; parsed.After != "" {
		p.s.Fleet.Stages = append(p.s.Fleet.Stages, stage)
	}
}

// stageMember adds a control plane to the stage that the last policy comes after.
func (p *parser) stageMember(name string, line []string) {
	member := plan.StageMember{Name: "ns/" + name, Version: p.revision("").Version, SettledSince: p.at("-100h")}
	p.apply(line, words{
		"runs":       func(v string) { member.Version = p.revision("@" + v).Version },
		"settled":    func(v string) { member.SettledSince = p.at(v) },
		"no-clock":   func(string) { member.SettledSince = time.Time{} },
		"is":         func(v string) { member.Trouble = "is " + v },
		"tolerable":  func(string) { member.Tolerable = true },
		"had":        func(v string) { member.SettledOn = plan.SettledOn(v) },
		"also-later": func(string) { member.AlsoLater = true },
	})
	stage := &p.s.Fleet.Stages[len(p.s.Fleet.Stages)-1]
	stage.Members = append(stage.Members, member)
}

func (p *parser) peer(name string, line []string) {
	peer := plan.Peer{Name: "ns/" + name}
	p.apply(line, words{
		"in":     func(v string) { peer.Policies = append(peer.Policies, p.policies[v]) },
		"slot":   func(v string) { peer.Started = p.at(v) },
		"paused": func(string) { peer.Unwatched = true },
		"failed": func(string) { peer.Failed = true },
		"claims": func(string) { peer.Claims = true },
		"queued": func(v string) { peer.WaitingSince = p.at(v) },
	})
	p.s.Fleet.Peers = append(p.s.Fleet.Peers, peer)
}
