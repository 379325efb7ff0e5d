package model

import (
	"fmt"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

const day = 24 * time.Hour

// The clock stands still. Time passes by moving what has just happened into the past.
var (
	now     = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	justNow = now.Add(-20 * time.Second)
	longAgo = now.Add(-day)
)

const (
	renewBefore = 7 * day
	maxRetries  = 1
	policyName  = "production"
)

var (
	changeFreeze = []plan.Hold{{Reason: "change freeze"}}
	nightly      = nightlyWindow()
	blockedMinor = blockedRange()
	missingCA    = []string{"model-ca"}
	// No replacement lasts long enough to start a new count.
	retryLimits = plan.RetryLimits{Max: new(maxRetries), Period: 5 * time.Minute, MinHealthy: 2 * day}
)

func nightlyWindow() []policy.Window {
	p, errs := policy.Parse(&v1alpha1.RolloutPolicy{Spec: v1alpha1.RolloutPolicySpec{
		Windows: []v1alpha1.Window{{Schedule: "0 0 * * *", Duration: "1h"}},
	}})
	if len(errs) > 0 {
		panic(errs)
	}
	return p.Windows
}

func blockedRange() versions.Ranges {
	ranges, err := versions.ParseRanges(fmt.Sprintf("1.%d", upgraded.minor()))
	if err != nil {
		panic(err)
	}
	return ranges
}

func when(recent bool) time.Time {
	if recent {
		return justNow
	}
	return longAgo
}

// observe returns what can be seen of the world. It cannot be seen whose member a nameless one is, nor that a join has failed.
func (s *setup) observe(w *world) plan.Observation {
	seen := plan.Observation{
		Now: now, Name: ownName, Replicas: int(w.replicas), MaxSurge: s.maxSurge, ExternalEtcd: s.externalEtcd, RenewBefore: renewBefore,
		Deleting: w.deleting, Reachable: s.apiUp(w) && !w.unreachable, Past: w.past(), Certificates: plan.Certificates{Wanted: true},
		Spec: w.planned(w.spec), Fleet: s.fleet(w), Record: w.record.planned(), UnusedName: machineNames[unused],
		Machines: make([]plan.Machine, 0, len(w.all())), History: make([]string, 0, w.history.length),
	}
	// A name here always means one content, and the policy never goes. Package adversary checks the rest of the record.
	seen.Approved, seen.Expedited = w.approved.approval(), w.expedited.approval()
	seen.Record.Approved, seen.Record.Expedited = seen.Approved, seen.Expedited
	if s.start != "" {
		seen.Record.Policies = policyName
	}
	if w.obstacles&onHold != 0 {
		seen.Holds = changeFreeze
	}
	if w.justResumed {
		seen.Resumed = justNow
	}
	if w.noCA {
		seen.Certificates.Missing, seen.Certificates.Generable = missingCA, true
	}
	if s.limitsRetries {
		seen.Retry = retryLimits
	}
	switch {
	case w.roleUnknown:
		// What blocks a minor can be the cluster's own release of Cluster API, which only its answer shows.
		seen.VersionFacts.Role = versions.Unknown
	case w.management:
		seen.VersionFacts.Role, seen.VersionFacts.Blocked = versions.Management, blockedMinor
	}
	for r := range w.history.all() {
		seen.History = append(seen.History, r.String())
	}
	w.observeMachines(&seen)
	admitted := s.observeRevisions(w, &seen)
	if s.staged {
		w.observeStages(&seen, admitted)
	}
	if s.hasWorkers {
		w.observeWorkers(&seen)
	}
	if s.hasTopology {
		w.observeTopology(&seen)
	}
	if s.graceful {
		w.observeDepartures(&seen)
	}
	if !seen.Reachable {
		return seen
	}
	seen.KubeadmConfig = plan.ConfigDrifted
	if w.kubeadmConfig == admitted {
		seen.KubeadmConfig = plan.ConfigSynced
	}
	if !s.externalEtcd && !w.etcdUnknown {
		seen.Etcd = w.etcd()
	}
	return seen
}

func (w *world) observeMachines(seen *plan.Observation) {
	seen.VersionFacts.Running = make([]semver.Version, 0, len(w.all()))
	for i, m := range w.all() {
		if !m.exists() || m.presence == absent {
			continue
		}
		planned := m.planned(i, seen.Reachable)
		planned.MatchesSpec = m.revision == w.spec
		if m.replaces {
			planned.Replaces = seen.Record.Remediation
		}
		if planned.Node != "" {
			seen.VersionFacts.Running = append(seen.VersionFacts.Running, planned.Version)
		}
		seen.Machines = append(seen.Machines, planned)
	}
}

// observeRevisions has the planner choose the admitted revision and the one to fall back on, and returns the first.
func (s *setup) observeRevisions(w *world, seen *plan.Observation) revision {
	revisionAt := func(source int) revision {
		if source == plan.FromSpec {
			return w.spec
		}
		return w.byID(idOf(seen.Machines[source].Name)).revision
	}
	admitted := revisionAt(s.admittedSource(seen))
	seen.Admitted = w.planned(admitted)
	for i := range seen.Machines {
		seen.Machines[i].MatchesAdmitted = seen.Machines[i].Recovered == seen.Admitted.Name
	}
	if source, ok := seen.FallbackSource(); ok {
		seen.Fallback = w.planned(revisionAt(source))
	}
	return admitted
}

func (m machine) planned(place int, reachable bool) plan.Machine {
	created := when(m.young).Add(time.Duration(place) * time.Second)
	planned := plan.Machine{
		Name: m.name(), Created: created, Provisioned: created, Version: m.revision.version(), ShowsInit: !m.first,
		Recovered: m.revision.String(), Complete: true,
		FailedHealthCheck: m.flagged, NeedsRemediation: m.flagged, RemediationRequested: m.requested,
		Deleting: m.deleting(), Drained: m.life == drained, Hooked: m.life < released,
		HealthySince: now, UnhealthySince: now,
	}
	if !m.unstamped {
		planned.Revision = planned.Recovered
	}
	if m.ailment == noHost || (m.unreported && !m.hasNode) {
		planned.Provisioned, planned.Hostless = time.Time{}, true
	}
	if m.slowHost {
		planned.Created = now.Add(-50 * time.Minute)
	}
	if m.expiring {
		planned.CertificatesExpire = justNow.Add(renewBefore)
	}
	if m.tries > 0 {
		planned.Replaces = plan.Remediation{Machine: "an earlier one", At: when(m.justTried), Retries: int(m.tries - 1)}
	}
	if m.presence == withoutStatus {
		m.hasNode = false
	}
	if m.hasNode {
		planned.Node = m.name()
	}
	if !reachable {
		return planned
	}
	planned.Components, planned.NodeReady = health(m.podsReady()), health(m.nodeReady())
	if m.serves() {
		planned.HealthySince = when(m.fresh)
	} else {
		planned.UnhealthySince = when(m.fresh || m.young)
	}
	return planned
}

func health(healthy bool) plan.Health {
	if healthy {
		return plan.Healthy
	}
	return plan.Unhealthy
}

func (w *world) etcd() plan.Etcd {
	etcd := plan.Etcd{Known: true, Members: make([]plan.Member, 0, len(w.all()))}
	for _, m := range w.all() {
		if !m.listed() {
			continue
		}
		member := plan.Member{ID: plan.MemberID(m.id), Learner: m.member != voter, Alive: m.answers()}
		if m.member != nameless {
			member.Name = m.name()
		}
		if m.leader {
			etcd.Leader = member.ID
		}
		etcd.Members = append(etcd.Members, member)
	}
	if w.joinsBlocked {
		etcd.Members = append(etcd.Members, plan.Member{ID: blockerID, Learner: true, BlocksJoins: true})
	}
	return etcd
}

func (s *setup) fleet(w *world) plan.Fleet {
	if s.start == "" {
		return plan.Fleet{}
	}
	if w.obstacles&policyUnreadable != 0 {
		return plan.Fleet{Unreadable: "the policies cannot be read"}
	}
	p := policy.Policy{Name: policyName, Start: s.start, MaxConcurrent: 1, Soak: 2 * time.Minute, ProgressDeadline: 30 * time.Minute}
	if w.obstacles&windowClosed != 0 {
		p.Windows = nightly
	}
	if w.obstacles&peerStalled != 0 {
		// With a slot to spare, the halt is all that is in the way.
		p.MaxConcurrent = 2
	}
	fleet := plan.Fleet{Policies: []policy.Policy{p}}
	if w.obstacles&(peerHasSlot|peerStalled) != 0 {
		fleet.Peers = []plan.Peer{{Name: "default/peer", Policies: fleet.Policies, Started: when(w.obstacles&peerStalled == 0)}}
	}
	if w.rival.wants {
		fleet.Peers = append(fleet.Peers, w.rival.record.asPeer(w.rival.name(), fleet.Policies, true))
	}
	return fleet
}
