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

func (o *Observation) remediate() *Step {
	step, _ := o.remediation()
	return step
}

// remediation returns the step that remediates the most broken Machine, or why it must not. Both are nil if none needs it.
func (o *Observation) remediation() (*Step, *Deferral) {
	unhealthy := filter(o.Machines, func(m Machine) bool { return m.NeedsRemediation && !m.Deleting })
	if len(unhealthy) == 0 {
		return nil, nil
	}
	m := slices.MinFunc(unhealthy, func(a, b Machine) int {
		return cmp.Or(
			// A Machine that must stay cannot head the queue, since it may be waiting for another Machine's removal.
			first(o.unsafeToRemediate(a) == nil, o.unsafeToRemediate(b) == nil),
			first(a.RemediationRequested, b.RemediationRequested),
			first(a.Node == "", b.Node == ""),
			first(o.memberDown(a), o.memberDown(b)),
			first(a.Components != Healthy, b.Components != Healthy),
			olderFirst(a, b),
		)
	})
	try, deferral := o.nextTry(m)
	if deferral = cmp.Or(deferral, o.unsafeToRemediate(m)); deferral != nil {
		deferral.Machine = m.Name
		return nil, deferral
	}
	step := o.delete(m, Remediating, "it failed its health check")
	step.remediation = &try
	return step, nil
}

func (o *Observation) memberDown(m Machine) bool {
	member, _ := o.Etcd.MemberOn(m.Node)
	return !o.Etcd.Sound(member)
}

// nextTry applies the retry limits. A replacement that fails early, or never worked, continues the count of the Machine it replaced.
func (o *Observation) nextTry(m Machine) (Remediation, *Deferral) {
	try := Remediation{Machine: m.Name, At: o.second()}
	last := m.Replaces
	var freshStart time.Time
	if m.WasHealthy {
		freshStart = last.At.Add(o.Retry.MinHealthy)
	}
	if last != (Remediation{}) && (freshStart.IsZero() || o.Now.Before(freshStart)) {
		if next := last.At.Add(o.Retry.Period); o.Now.Before(next) {
			return try, &Deferral{Message: "The next try is at " + utc(next) + " (remediation.retryPeriodSeconds)", Until: o.earliest(next, freshStart)}
		}
		if o.Retry.Max != nil && last.Retries >= *o.Retry.Max {
			message := fmt.Sprintf("Already retried %d times: raise remediation.maxRetry, or delete the Machine", last.Retries)
			return try, &Deferral{Message: message, Refused: true, Until: freshStart}
		}
		try.Retries = last.Retries + 1
	}
	if o.Record.Remediation.Machine == m.Name {
		return o.Record.Remediation, nil
	}
	return try, nil
}

func (o *Observation) unsafeToRemediate(m Machine) *Deferral {
	later := func(message string) *Deferral { return &Deferral{Message: message} }
	if blocked := o.awaitingTopology(); blocked != nil {
		return later(blocked.Message)
	}
	if o.defragmenting(m.Node) {
		return &Deferral{Message: "Its etcd member may only be busy with a defragmentation", Until: o.Record.Defragmentation.Started.Add(defragmentBusy)}
	}
	// A deletion that is stuck for want of healthy Machines is freed by removing a faulty one.
	faulty := o.faulty(m)
	if other, ok := find(o.Machines, func(other Machine) bool { return other.Deleting && (!faulty || !o.stuck(other)) }); ok {
		return later("Waiting for Machine " + other.Name + " to be deleted")
	}
	switch {
	case !o.Initialized():
		return nil
	case len(o.Machines) == 1:
		return &Deferral{Message: "The only control-plane Machine cannot be remediated: repair it in place", Refused: true}
	case !o.Reachable || (!o.ExternalEtcd && !o.Etcd.Known):
		return later("Waiting for the cluster's API server and etcd to answer")
	}
	if blocked := o.lacksCertificates(); blocked != nil && !faulty {
		return later(blocked.Message)
	}
	if other, ok := find(o.Machines, func(other Machine) bool { return o.stillComingUp(other) && !other.FailedHealthCheck }); ok {
		return &Deferral{Message: "Waiting for Machine " + other.Name + " to finish joining", Until: o.earliest(o.joinDeadline(other))}
	}
	// One Machine is replaced before the next goes, unless this one is what keeps the replacement from joining.
	// etcd can refuse a new member for as long as a listed one is down.
	inTheWay := faulty && (slices.ContainsFunc(o.Machines, isDeleting) || o.cannotRepair() != nil || (!o.ExternalEtcd && o.memberDown(m)))
	if o.owesReplacement() && o.Record.Remediation.Machine != m.Name && !inTheWay {
		return later("Waiting for the replacement of Machine " + o.Record.Remediation.Machine)
	}
	if blocked := o.cannotSpare(m); blocked != nil {
		return &Deferral{Message: blocked.Message, Refused: true}
	}
	return nil
}

// stillComingUp reports whether a Machine is joining, but puts a limit on that once it has a Node. A Machine that lost
// its member long ago looks the same, and must not keep every other Machine from being repaired.
func (o *Observation) stillComingUp(m Machine) bool {
	return o.joining(m) && (m.Node == "" || o.Now.Before(o.joinDeadline(m)))
}

func (o *Observation) owesReplacement() bool {
	return o.Record.Remediation != Remediation{} && len(o.Machines) < o.Replicas
}

// cannotRepair returns what rules out adding a remediated Machine's replacement, or nil.
// It asks for less than full health, or two failed Machines would each block the other's repair.
func (o *Observation) cannotRepair() *Step {
	blocked := o.unsteady(Machine{})
	tolerable := o.othersServe("") && !slices.ContainsFunc(o.Machines, o.joining) &&
		(o.ExternalEtcd || (o.Etcd.survivesDeadNewcomer() && len(o.StrayMembers()) == 0 && len(o.Etcd.Alarms) == 0))
	if tolerable {
		return nil
	}
	return blocked
}
