package plan

import (
	"slices"
	"time"
)

// isDue reports whether a Machine is to be replaced or updated at the admitted revision. A Machine that has what a waiting spec
// asks for, or only its version, is not due: the owner has taken that change back, and must not see it spread.
func (o *Observation) isDue(m Machine) bool {
	differs := !m.MatchesAdmitted && !m.MatchesSpec && !o.keepsWantedVersion(m)
	return differs || o.restartDue(m) || o.certificatesExpiring(m) || o.refreshDue(m)
}

// keepsWantedVersion reports whether replacing a Machine at the admitted revision would move it to a version that the spec has withdrawn.
func (o *Observation) keepsWantedVersion(m Machine) bool {
	spec, admitted := o.Spec.Version, o.Admitted.Version
	return !spec.Equals(admitted) && (m.Version.Equals(spec) || (spec.LT(admitted) && m.Version.LT(admitted)))
}

// versionWithdrawn reports whether the spec has taken the admitted version back before every Machine had it.
func (o *Observation) versionWithdrawn() bool {
	return !o.Spec.Version.Equals(o.Admitted.Version) && slices.ContainsFunc(o.Machines, o.keepsWantedVersion)
}

// atWithdrawnVersion reports whether a Machine has a version that the spec has taken back, while another still has the one before.
// A spec that came before that Machine had joined is no downgrade yet, and so may be the admitted revision by now.
func (o *Observation) atWithdrawnVersion(m Machine) bool {
	if !o.Spec.Version.Equals(o.Admitted.Version) {
		return m.Version.Equals(o.Admitted.Version) && o.versionWithdrawn()
	}
	return m.Version.GT(o.Spec.Version) && !o.admittedVersionUnstarted()
}

// isWayBack reports whether a Machine keeps the cluster at the version that its owner wants, against a withdrawn one.
func (o *Observation) isWayBack(m Machine) bool {
	return o.keepsWantedVersion(m) || (m.Version.Equals(o.Spec.Version) && slices.ContainsFunc(o.Machines, o.atWithdrawnVersion))
}

func (o *Observation) restartDue(m Machine) bool {
	return m.Restored || m.Update.State == UpdateLost || (m.Created.Before(o.RolloutAfter) && !o.Now.Before(o.RolloutAfter))
}

func (o *Observation) awaitsReplacement(m Machine) bool { return !m.Deleting && o.isDue(m) }

func (o *Observation) countDue() int { return howMany(o.Machines, o.awaitsReplacement) }

// nextDue returns when the passing of time next makes a Machine due.
func (o *Observation) nextDue() time.Time {
	next := o.earliest(o.RolloutAfter)
	for _, m := range o.Machines {
		next = o.earliest(next, o.renewalTime(m))
	}
	return next
}

func (o *Observation) whyDue(m Machine) string {
	switch {
	case o.certificatesExpiring(m):
		return "its certificates expire soon"
	case m.Restored:
		return "it was made for a restore"
	case m.Update.State == UpdateLost:
		return "its node has not said how its update ended"
	case o.restartDue(m):
		return "it is older than spec.rollout.after"
	case o.refreshDue(m):
		return "the Secret of one of its files has changed"
	case o.isDue(m):
		return "it does not match revision " + o.Admitted.Name
	case o.atWithdrawnVersion(m):
		return "spec.version no longer asks for v" + m.Version.String()
	}
	return "it has the delete-machine annotation"
}
