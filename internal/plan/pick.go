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
func (s Snapshot) CertificatesExpiring(m Machine) bool {
	return !m.CertificatesDue.IsZero() && !s.Now.Before(m.CertificatesDue)
}

// RestartDue reports whether rollout.after has come due for a Machine.
func (s Snapshot) RestartDue(m Machine) bool {
	return m.Created.Before(s.RolloutAfter) && !s.Now.Before(s.RolloutAfter)
}

// isDue reports whether a Machine is to be replaced at the admitted revision. One that matches a spec
// which still waits is not: its owner has taken the change back, and must not see it spread.
func (s Snapshot) isDue(m Machine) bool {
	return (!m.MatchesAdmitted && !m.MatchesSpec) || s.RestartDue(m) || s.CertificatesExpiring(m)
}

func (s Snapshot) awaitsReplacement(m Machine) bool { return !m.Deleting && s.isDue(m) }

func (s Snapshot) due() []Machine { return filter(s.Machines, s.awaitsReplacement) }

func (s Snapshot) countDue() int { return howMany(s.Machines, s.awaitsReplacement) }

// nextDue returns when the passing of time next makes a Machine due.
func (s Snapshot) nextDue() time.Time {
	next := s.earliest(s.RolloutAfter)
	for _, m := range s.Machines {
		next = s.earliest(next, m.CertificatesDue)
	}
	return next
}

func (s Snapshot) whyDue(m Machine) string {
	switch {
	case s.CertificatesExpiring(m):
		return "its certificates expire soon"
	case s.RestartDue(m):
		return "it is older than spec.rollout.after"
	case s.isDue(m):
		return "it does not match revision " + s.Admitted.Name
	}
	return "it has the delete-machine annotation"
}

// victim returns the Machine to go next. While any is due, a current one goes only at its owner's request:
// replacing a faulty current Machine with its like would never end.
func (s Snapshot) victim() Machine {
	candidates := s.Machines
	if s.countDue() > 0 {
		candidates = filter(s.Machines, func(m Machine) bool { return s.isDue(m) || m.DeleteRequested })
	}
	crowd := func(m Machine) int {
		return howMany(s.Machines, func(o Machine) bool { return o.FailureDomain == m.FailureDomain })
	}
	unready := func(m Machine) bool { return m.NodeReady != Healthy || len(m.UnmetGates) > 0 || m.FailedHealthCheck }
	return slices.MinFunc(candidates, func(a, b Machine) int {
		return cmp.Or(
			// No other Machine can go while a faulty one stays, so it comes before even the owner's choice.
			first(s.fault(a) != nil, s.fault(b) != nil),
			first(a.DeleteRequested, b.DeleteRequested),
			first(s.isDue(a), s.isDue(b)),
			first(s.CertificatesExpiring(a), s.CertificatesExpiring(b)),
			first(a.NodeReady != Healthy, b.NodeReady != Healthy),
			first(unready(a), unready(b)),
			first(!a.MatchesSpec, !b.MatchesSpec),
			first(!slices.Contains(s.FailureDomains, a.FailureDomain), !slices.Contains(s.FailureDomains, b.FailureDomain)),
			cmp.Compare(crowd(b), crowd(a)),
			olderFirst(a, b),
		)
	})
}

// emptiestDomain spreads the Machines that will stay, and then all of them.
func (s Snapshot) emptiestDomain() string {
	if len(s.FailureDomains) == 0 {
		return ""
	}
	count := func(domain string, stayingOnly bool) int {
		return howMany(s.Machines, func(m Machine) bool {
			return m.FailureDomain == domain && (!stayingOnly || (!m.Deleting && !s.isDue(m)))
		})
	}
	return slices.MinFunc(s.FailureDomains, func(a, b string) int {
		return cmp.Or(cmp.Compare(count(a, true), count(b, true)), cmp.Compare(count(a, false), count(b, false)), cmp.Compare(a, b))
	})
}
