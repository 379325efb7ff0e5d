package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Deferral says why a Machine that needs remediation does not get it.
type Deferral struct {
	Machine string
	Message string
	// Refused is true when waiting alone will not change the answer.
	Refused bool
	Until   time.Time
}

func (d *Deferral) until() time.Time {
	if d == nil {
		return time.Time{}
	}
	return d.Until
}

// remediation returns the step that remediates the most broken Machine, or why it must not. Both are nil if none needs it.
func (s Snapshot) remediation() (*Step, *Deferral) {
	unhealthy := filter(s.Machines, func(m Machine) bool { return m.NeedsRemediation && !m.Deleting })
	if len(unhealthy) == 0 {
		return nil, nil
	}
	m := slices.MinFunc(unhealthy, func(a, b Machine) int {
		return cmp.Or(
			// One that must stay cannot head the queue: what it waits for may be another's removal.
			first(s.unsafeToRemediate(a) == nil, s.unsafeToRemediate(b) == nil),
			first(a.RemediationRequested, b.RemediationRequested),
			first(a.Node == "", b.Node == ""),
			first(s.memberDown(a), s.memberDown(b)),
			first(a.Components != Healthy, b.Components != Healthy),
			olderFirst(a, b),
		)
	})
	try, deferral := s.nextTry(m)
	if deferral = cmp.Or(deferral, s.unsafeToRemediate(m)); deferral != nil {
		deferral.Machine = m.Name
		return nil, deferral
	}
	step := s.delete(m, Remediating, "it failed its health check")
	step.Record.Remediation = try
	return step, nil
}

func (s Snapshot) memberDown(m Machine) bool {
	member, _ := s.Etcd.MemberOn(m.Node)
	return !s.Etcd.Sound(member)
}

// nextTry applies the retry limits. A replacement that fails early continues the count of the Machine it replaced.
func (s Snapshot) nextTry(m Machine) (Remediation, *Deferral) {
	try := Remediation{Machine: m.Name, At: s.second()}
	last := m.Replaces
	if freshStart := last.At.Add(s.Retry.MinHealthy); last != (Remediation{}) && s.Now.Before(freshStart) {
		if next := last.At.Add(s.Retry.Period); s.Now.Before(next) {
			return try, &Deferral{Message: "The next try is at " + stamp(next) + " (remediation.retryPeriodSeconds)", Until: s.earliest(next, freshStart)}
		}
		if s.Retry.Max != nil && last.Retries >= *s.Retry.Max {
			message := fmt.Sprintf("Already retried %d times: raise remediation.maxRetry, or delete the Machine", last.Retries)
			return try, &Deferral{Message: message, Refused: true, Until: freshStart}
		}
		try.Retries = last.Retries + 1
	}
	if s.Record.Remediation.Machine == m.Name {
		return s.Record.Remediation, nil
	}
	return try, nil
}

func (s Snapshot) unsafeToRemediate(m Machine) *Deferral {
	later := func(message string) *Deferral { return &Deferral{Message: message} }
	if blocked := s.awaitingTopology(); blocked != nil {
		return later(blocked.Message)
	}
	// A deletion that is stuck for want of healthy Machines is freed by removing a faulty one.
	faulty := s.fault(m) != nil
	if other, ok := find(s.Machines, func(o Machine) bool { return o.Deleting && (!faulty || !s.stuck(o)) }); ok {
		return later("Waiting for Machine " + other.Name + " to be deleted")
	}
	switch {
	case !s.Initialized:
		return nil
	case len(s.Machines) == 1:
		return &Deferral{Message: "The only control-plane Machine cannot be remediated: repair it in place", Refused: true}
	case !s.Reachable || (!s.ExternalEtcd && !s.Etcd.Known):
		return later("Waiting for the cluster's API server and etcd to answer")
	}
	if other, ok := find(s.Machines, func(o Machine) bool { return s.stillComingUp(o) && !o.FailedHealthCheck }); ok {
		return &Deferral{Message: "Waiting for Machine " + other.Name + " to finish joining", Until: s.earliest(other.Created.Add(joinPatience))}
	}
	// One Machine is replaced before the next goes, unless this one is what keeps the replacement from joining.
	// etcd can refuse a new member for as long as a listed one is down.
	inTheWay := faulty && (slices.ContainsFunc(s.Machines, isDeleting) || s.cannotRepair() != nil || (!s.ExternalEtcd && s.memberDown(m)))
	if s.owesReplacement() && s.Record.Remediation.Machine != m.Name && !inTheWay {
		return later("Waiting for the replacement of Machine " + s.Record.Remediation.Machine)
	}
	if blocked := s.cannotSpare(m); blocked != nil {
		return &Deferral{Message: blocked.Message, Refused: true}
	}
	return nil
}

// stillComingUp is joining with a limit, for a Machine that has a Node: one that lost its member long ago
// looks the same, and must not keep every other Machine from being repaired.
func (s Snapshot) stillComingUp(m Machine) bool {
	return s.joining(m) && (m.Node == "" || s.Now.Before(m.Created.Add(joinPatience)))
}

func (s Snapshot) owesReplacement() bool {
	return s.Record.Remediation != Remediation{} && len(s.Machines) < s.Replicas
}

// cannotRepair returns what rules out adding a remediated Machine's replacement, or nil.
// It asks for less than full health, or two failed Machines would each block the other's repair.
func (s Snapshot) cannotRepair() *Step {
	blocked := s.unsteady(Machine{})
	tolerable := s.othersServe("") && !slices.ContainsFunc(s.Machines, s.joining) &&
		(s.ExternalEtcd || (s.Etcd.survivesDeadNewcomer() && len(s.StrayMembers()) == 0 && len(s.Etcd.Alarms) == 0))
	if tolerable {
		return nil
	}
	return blocked
}
