package plan

import (
	"cmp"
	"slices"
	"time"
)

// first orders the side for which something holds before the side for which it does not.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func olderFirst(a, b Machine) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
}

// CertificatesExpiring reports whether rollout.before has come due for a Machine.
func (o Observation) CertificatesExpiring(m Machine) bool {
	return !m.CertificatesDue.IsZero() && !o.Now.Before(m.CertificatesDue)
}

// RestartDue reports whether rollout.after has come due for a Machine.
func (o Observation) RestartDue(m Machine) bool {
	return m.Created.Before(o.RolloutAfter) && !o.Now.Before(o.RolloutAfter)
}

// isDue reports whether a Machine is to be replaced at the admitted revision. One that matches a spec
// which still waits is not: its owner has taken the change back, and must not see it spread.
func (o Observation) isDue(m Machine) bool {
	return (!m.MatchesAdmitted && !m.MatchesSpec) || o.RestartDue(m) || o.CertificatesExpiring(m)
}

func (o Observation) awaitsReplacement(m Machine) bool { return !m.Deleting && o.isDue(m) }

func (o Observation) due() []Machine { return filter(o.Machines, o.awaitsReplacement) }

func (o Observation) countDue() int { return howMany(o.Machines, o.awaitsReplacement) }

// nextDue returns when the passing of time next makes a Machine due.
func (o Observation) nextDue() time.Time {
	next := o.earliest(o.RolloutAfter)
	for _, m := range o.Machines {
		next = o.earliest(next, m.CertificatesDue)
	}
	return next
}

func (o Observation) whyDue(m Machine) string {
	switch {
	case o.CertificatesExpiring(m):
		return "its certificates expire soon"
	case o.RestartDue(m):
		return "it is older than spec.rollout.after"
	case o.isDue(m):
		return "it does not match revision " + o.Admitted.Name
	}
	return "it has the delete-machine annotation"
}

// victim returns the Machine to go next. While any is due, a current one goes only at its owner's request:
// replacing a faulty current Machine with its like would never end.
func (o Observation) victim() Machine {
	candidates := o.Machines
	if o.countDue() > 0 {
		candidates = filter(o.Machines, func(m Machine) bool { return o.isDue(m) || m.DeleteRequested })
	}
	crowd := func(m Machine) int {
		return howMany(o.Machines, func(other Machine) bool { return other.FailureDomain == m.FailureDomain })
	}
	unready := func(m Machine) bool { return m.NodeReady != Healthy || len(m.UnmetGates) > 0 || m.FailedHealthCheck }
	return slices.MinFunc(candidates, func(a, b Machine) int {
		return cmp.Or(
			// No other Machine can go while a faulty one stays, so it comes before even the owner's choice.
			first(o.fault(a) != nil, o.fault(b) != nil),
			first(a.DeleteRequested, b.DeleteRequested),
			first(o.isDue(a), o.isDue(b)),
			first(o.CertificatesExpiring(a), o.CertificatesExpiring(b)),
			first(a.NodeReady != Healthy, b.NodeReady != Healthy),
			first(unready(a), unready(b)),
			first(!a.MatchesSpec, !b.MatchesSpec),
			first(!slices.Contains(o.FailureDomains, a.FailureDomain), !slices.Contains(o.FailureDomains, b.FailureDomain)),
			cmp.Compare(crowd(b), crowd(a)),
			olderFirst(a, b),
		)
	})
}

// emptiestDomain spreads the Machines that will stay, and then all of them.
func (o Observation) emptiestDomain() string {
	if len(o.FailureDomains) == 0 {
		return ""
	}
	count := func(domain string, stayingOnly bool) int {
		return howMany(o.Machines, func(m Machine) bool {
			return m.FailureDomain == domain && (!stayingOnly || (!m.Deleting && !o.isDue(m)))
		})
	}
	return slices.MinFunc(o.FailureDomains, func(a, b string) int {
		return cmp.Or(cmp.Compare(count(a, true), count(b, true)), cmp.Compare(count(a, false), count(b, false)), cmp.Compare(a, b))
	})
}
