package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// remediation deletes the Machines that a MachineHealthCheck has marked, the most broken first. Resizing makes their replacements.
type remediation struct{ base }

// Deferral says why a Machine that needs remediation does not get it.
type Deferral struct {
	Machine string
	Message string
	// Refused is true when waiting alone will not change the answer.
	Refused bool
	Until   time.Time
}

func (o remediation) step() Step {
	m, needed := o.mostBroken()
	if !needed {
		return nil
	}
	if _, deferral := o.judge(m); deferral != nil {
		return nil
	}
	return o.delete(m, Remediating, "it failed its health check")
}

func (o remediation) keep(p *pass) {
	// A remediation is over once its replacement exists, or when none is needed.
	if p.atRest || slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Replaces == p.Record.Remediation }) {
		p.Record.Remediation = Remediation{}
	}
	m, needed := o.mostBroken()
	if !needed {
		return
	}
	try, deferral := o.judge(m)
	p.Deferred = deferral
	// The try is stored before the delete, so that a crash between the two cannot reset the retry count.
	if Does[DeleteMachine](p.Step) && p.Why().Reason == Remediating {
		p.Record.Remediation = try
	}
}

func (remediation) nextTime(p *pass) time.Time {
	if p.Deferred == nil {
		return time.Time{}
	}
	return p.Deferred.Until
}

func (o remediation) mostBroken() (_ Machine, found bool) {
	unhealthy := filter(o.Machines, func(m Machine) bool { return m.NeedsRemediation && !m.Deleting })
	if len(unhealthy) == 0 {
		return Machine{}, false
	}
	return slices.MinFunc(unhealthy, func(a, b Machine) int {
		return cmp.Or(
			// A Machine that must stay cannot head the queue, since it may be waiting for another Machine's removal.
			first(o.unsafeToRemediate(a) == nil, o.unsafeToRemediate(b) == nil),
			first(a.RemediationRequested, b.RemediationRequested),
			first(a.Node == "", b.Node == ""),
			first(o.memberDown(a), o.memberDown(b)),
			first(a.Components != Healthy, b.Components != Healthy),
			olderFirst(a, b),
		)
	}), true
}

// judge returns the try that remediating a Machine would be, and why that must wait if it must.
func (o remediation) judge(m Machine) (Remediation, *Deferral) {
	try, deferral := o.nextTry(m)
	if deferral = cmp.Or(deferral, o.unsafeToRemediate(m)); deferral != nil {
		deferral.Machine = m.Name
	}
	return try, deferral
}

func (o remediation) memberDown(m Machine) bool {
	member, _ := o.Etcd.MemberOn(m.Node)
	return !o.Etcd.Sound(member)
}

// nextTry applies the retry limits. A replacement that fails early, or never worked, continues the count of the Machine it replaced.
func (o remediation) nextTry(m Machine) (Remediation, *Deferral) {
	try := Remediation{Machine: m.Name, At: o.second()}
	last := m.Replaces
	var freshStart time.Time
	if m.WasHealthy {
		freshStart = last.At.Add(o.Retry.MinHealthy)
	}
	if last != (Remediation{}) && (freshStart.IsZero() || o.Now.Before(freshStart)) {
		if next := last.At.Add(o.Retry.Period); o.Now.Before(next) {
			message := "The next try is at " + utc(next) + " (remediation.retryPeriodSeconds)"
			return try, &Deferral{Message: message, Until: o.earliest(next, freshStart)}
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

func later(message string) *Deferral { return &Deferral{Message: message} }

func (o remediation) unsafeToRemediate(m Machine) *Deferral {
	if blocked := o.awaitingTopology(); blocked != nil {
		return later(blocked.Message)
	}
	if o.defragmenting(m.Node) {
		until := o.Record.Defragmentation.Started.Add(defragmentBusy)
		return &Deferral{Message: "Its etcd member may only be busy with a defragmentation", Until: until}
	}
	// A deletion that is stuck for want of healthy Machines is freed by removing a faulty one.
	faulty := o.faulty(m)
	comesFirst := func(other Machine) bool { return other.Deleting && (!faulty || !deletion(o).stuck(other)) }
	if other, ok := find(o.Machines, comesFirst); ok {
		return later("Waiting for Machine " + other.Name + " to be deleted")
	}
	switch {
	case !o.Initialized():
		return nil
	case len(o.Machines) == 1:
		return &Deferral{Message: "The only control-plane Machine cannot be remediated: repair it in place", Refused: true}
	case !o.inContact():
		return later("Waiting for the cluster's API server and etcd to answer")
	}
	return o.unsafeForOthers(m)
}

// unsafeForOthers is the part of unsafeToRemediate that needs a cluster which answers.
func (o remediation) unsafeForOthers(m Machine) *Deferral {
	faulty := o.faulty(m)
	// A Machine that works goes only if it can be replaced, or need not be.
	if blocked := o.lacksCertificates(); blocked != nil && !faulty && len(o.Machines) <= o.Replicas {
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
func (o remediation) stillComingUp(m Machine) bool {
	return o.joining(m) && (m.Node == "" || o.Now.Before(o.joinDeadline(m)))
}

func (o *Observation) owesReplacement() bool {
	return o.Record.Remediation != Remediation{} && len(o.Machines) < o.Replicas
}

// cannotRepair returns what rules out adding a remediated Machine's replacement, or nil.
// It asks for less than full health, or two failed Machines would each block the other's repair.
func (o *Observation) cannotRepair() *Wait {
	blocked := o.unsteady(Machine{})
	tolerable := o.othersServe("") && !slices.ContainsFunc(o.Machines, o.joining) &&
		(o.ExternalEtcd || (o.Etcd.survivesDeadNewcomer() && len(o.StrayMembers()) == 0 && len(o.Etcd.Alarms) == 0))
	if tolerable {
		return nil
	}
	return blocked
}
