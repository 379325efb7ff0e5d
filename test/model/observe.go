package model

import (
	"fmt"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/versions"
)

// The clock stands still. Time passes by moving what has just happened into the past.
var (
	now     = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	justNow = now.Add(-20 * time.Second)
	longAgo = now.Add(-24 * time.Hour)
)

var (
	changeFreeze = []plan.ManualHold{{Reason: "change freeze"}}
	nightly      = nightlyWindow()
	blockedMinor = blockedRange()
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

func (r revision) planned() plan.Revision {
	return plan.Revision{Name: r.String(), Version: semver.Version{Major: 1, Minor: r.minor()}}
}

// observe returns what can be seen of the world. It cannot be seen whose member a nameless one is, nor that a join has failed.
func (s *setup) observe(w *world) plan.Observation {
	admitted := w.admitted()
	seen := plan.Observation{
		Now: now, Name: "default/model", Replicas: int(w.replicas), MaxSurge: s.maxSurge, ExternalEtcd: s.externalEtcd,
		Deleting: w.deleting, Initialized: w.initialized, Reachable: s.apiUp(w) && !w.unreachable,
		Spec: w.spec.planned(), Admitted: admitted.planned(), Running: w.newest().planned(),
		Approved: w.approved.String(), Fleet: s.fleet(w), Record: w.record.planned(),
		Machines: make([]plan.Machine, 0, len(w.all())),
	}
	if w.obstacles&onHold != 0 {
		seen.Holds = changeFreeze
	}
	if w.management {
		seen.VersionFacts.Role, seen.VersionFacts.Blocked = versions.Management, blockedMinor
	}
	for i, m := range w.all() {
		if !m.exists() {
			continue
		}
		planned := m.planned(i, seen.Reachable)
		planned.MatchesSpec, planned.MatchesAdmitted = m.revision == w.spec, m.revision == admitted
		if m.replaces {
			planned.Replaces = seen.Record.Remediation
		}
		if m.hasNode {
			seen.VersionFacts.Running = append(seen.VersionFacts.Running, planned.Version)
		}
		seen.Machines = append(seen.Machines, planned)
	}
	if !seen.Reachable {
		return seen
	}
	seen.KubeadmConfig = plan.ConfigDrifted
	if w.kubeadmConfig == admitted {
		seen.KubeadmConfig = plan.ConfigSynced
	}
	if !s.externalEtcd {
		seen.Etcd = w.etcd()
	}
	return seen
}

func (m machine) planned(place int, reachable bool) plan.Machine {
	planned := plan.Machine{
		Name: m.name(), Created: when(m.young).Add(time.Duration(place) * time.Second), Version: m.revision.planned().Version,
		FailedHealthCheck: m.flagged, NeedsRemediation: m.flagged, RemediationRequested: m.requested,
		Deleting: m.deleting(), Drained: m.life == drained, Hooked: m.life < released,
		HealthySince: now, UnhealthySince: now,
	}
	if m.hasNode {
		planned.Node = m.name()
	}
	if m.expiring {
		planned.CertificatesDue = longAgo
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
	return etcd
}

func (s *setup) fleet(w *world) plan.Fleet {
	if s.start == "" {
		return plan.Fleet{}
	}
	if w.obstacles&policyUnreadable != 0 {
		return plan.Fleet{Unreadable: "the policies cannot be read"}
	}
	p := policy.Policy{Name: "production", Start: s.start, MaxConcurrent: 1, Soak: 2 * time.Minute, ProgressDeadline: 30 * time.Minute}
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
	return fleet
}

func (r record) planned() (planned plan.Record) {
	if r.hasAdmitted {
		planned.Admitted = r.admitted.String()
	}
	if r.hasPending {
		planned.Pending = r.pending.String()
	}
	if r.waiting {
		planned.WaitingSince = justNow
	}
	if r.remediated != 0 {
		planned.Remediation = plan.Remediation{Machine: machineNames[r.remediated], At: justNow}
	}
	if r.slot.held {
		planned.Replacement = plan.Replacement{Started: when(!r.slot.overdue), Revision: r.slot.revision.String(), Due: int(r.slot.due), NodesReady: r.slot.nodesReady}
	}
	return planned
}
