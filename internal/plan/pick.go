package plan

import (
	"cmp"
	"slices"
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

// victim returns the Machine to go next. While any is due, a current one goes only at its owner's request:
// replacing a faulty current Machine with its like would never end.
func (o *Observation) victim() Machine {
	candidates := o.Machines
	if o.countDue() > 0 {
		// If one surplus Machine is all there is of a withdrawn version, the cluster gets back to one version by losing it.
		wayBack := len(o.Machines) > o.Replicas && howMany(o.Machines, o.atWithdrawnVersion) == 1
		mayGo := func(m Machine) bool { return o.isDue(m) || m.DeleteRequested || (wayBack && o.atWithdrawnVersion(m)) }
		candidates = filter(o.Machines, mayGo)
	}
	crowd := func(m Machine) int {
		return howMany(o.Machines, func(other Machine) bool { return other.FailureDomain == m.FailureDomain })
	}
	return slices.MinFunc(candidates, func(a, b Machine) int {
		return cmp.Or(
			// No other Machine can go while a faulty one stays, so a faulty one comes before even the owner's choice.
			first(o.faulty(a), o.faulty(b)),
			first(a.Restored, b.Restored),
			first(a.Update.State == UpdateLost, b.Update.State == UpdateLost),
			first(a.DeleteRequested, b.DeleteRequested),
			first(o.atWithdrawnVersion(a), o.atWithdrawnVersion(b)),
			first(o.isDue(a), o.isDue(b)),
			first(o.regressed(a), o.regressed(b)),
			first(o.certificatesExpiring(a), o.certificatesExpiring(b)),
			o.orderOfUpdates(a, b),
			first(a.NodeReady != Healthy, b.NodeReady != Healthy),
			first(shortfallOf(a, true) != noShortfall, shortfallOf(b, true) != noShortfall),
			first(!a.MatchesSpec, !b.MatchesSpec),
			first(!slices.Contains(o.FailureDomains, a.FailureDomain), !slices.Contains(o.FailureDomains, b.FailureDomain)),
			cmp.Compare(crowd(b), crowd(a)),
			olderFirst(a, b),
		)
	})
}

// orderOfUpdates puts the Machines that must be replaced first, since a new Machine shows whether the revision can boot.
// Of the others it stays with one whose update is ordered, and leaves etcd's leader to the last.
func (o *Observation) orderOfUpdates(a, b Machine) int {
	if !o.inPlace(a) || !o.inPlace(b) {
		return first(!o.inPlace(a), !o.inPlace(b))
	}
	memberOfA, _ := o.Etcd.MemberOn(a.Node)
	memberOfB, _ := o.Etcd.MemberOn(b.Node)
	return cmp.Or(first(a.Update.IsOpen(), b.Update.IsOpen()), o.Etcd.leaderLast(memberOfA, memberOfB))
}

// emptiestDomain spreads the Machines that will stay, and then all of them.
func (o *Observation) emptiestDomain() string {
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

// Stranded returns the Machines in a failure domain that the Cluster no longer offers. None is replaced for that
// alone, but each goes before its peers.
func (o *Observation) Stranded() []Machine {
	// Until its infrastructure is provisioned, as after a move, a Cluster offers no domain at all.
	if o.Unmanageable != "" || o.Deleting {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.Machines), func(m Machine) bool {
		return m.Deleting || m.FailureDomain == "" || slices.Contains(o.FailureDomains, m.FailureDomain)
	})
}
