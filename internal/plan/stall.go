package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/policy"
)

// progressDeadline returns when the replacement under way next passes a policy's progressDeadline.
func (o resizing) progressDeadline() time.Time {
	var next time.Time
	for _, p := range o.Fleet.Policies {
		if p.ProgressDeadline > 0 && o.holdsSlot() {
			next = o.earliest(next, o.Record.Replacement.Started.Add(p.ProgressDeadline))
		}
	}
	return next
}

func (o *Observation) overdue() bool {
	return slices.ContainsFunc(o.Fleet.Policies, func(p policy.Policy) bool { return p.Overdue(o.Record.Replacement.Started, o.Now) })
}

// stall says what a replacement that is past its deadline is stuck on. It is empty if none is.
func (o resizing) stall(cause string) string {
	if !o.overdue() {
		return ""
	}
	wayOut := "Fix that, or revert the spec"
	if o.workersHoldSlot() {
		const format = "The workers are not all replaced and available: %d are outdated, and MachineDeployment %s says why"
		cause = fmt.Sprintf(format, o.workersLeft(), o.rollingNames())
	}
	upgrading := slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Version.LT(o.Admitted.Version) })
	if o.FromClusterClass && upgrading && !o.admittedVersionUnstarted() {
		wayOut = "With a ClusterClass the version cannot be taken back " +
			"once a Machine has it: fix the cause, then delete the failed Machine"
	}
	began := utc(o.Record.Replacement.Started)
	return fmt.Sprintf("The replacement that began at %s is past its progressDeadline. %s. %s", began, cause, wayOut)
}

// specMayRescue reports whether a stall lets the spec past the policies. The deadline alone is not enough, since a
// pause or a manager's downtime can outlast it: a Machine that the spec would replace must be seen to fail.
func (o *Observation) specMayRescue() bool {
	if !o.overdue() || o.rescueRestricted() {
		return false
	}
	if len(o.Machines) < o.Replicas && o.Admitted.Unbuildable != "" {
		return true
	}
	return slices.ContainsFunc(o.Machines, func(m Machine) bool {
		from, failing := o.failsFrom(m)
		return failing && !o.Now.Before(from)
	})
}

// nextRescue returns when a Machine that is not working yet will count as failing.
func (o *Observation) nextRescue() (next time.Time) {
	if !o.overdue() {
		return next
	}
	for _, m := range o.Machines {
		if from, failing := o.failsFrom(m); failing {
			next = o.earliest(next, from)
		}
	}
	return next
}

// failsFrom reports whether a Machine that the spec would replace is seen not to work, and from when that is a failure.
// A Machine that is still coming up gets its time first, and the time of a pause does not count.
func (o *Observation) failsFrom(m Machine) (from time.Time, failing bool) {
	switch {
	case !o.inContact() || m.MatchesSpec || m.Deleting || m.UpdatingInPlace:
		return from, false
	case o.atWithdrawnVersion(m) && (!m.MatchesAdmitted || !o.admittedVersionJoined()):
		// Falling back removes this Machine, so the changes that rode with its version need not roll at the old one.
		return from, false
	case m.FailedHealthCheck:
		return from, true
	case !o.faulty(m) && !o.unready(m):
		return from, false
	}
	from = o.joinDeadline(m)
	for _, p := range o.Fleet.Policies {
		if due := latest(m.Created, o.Resumed).Add(p.ProgressDeadline); p.ProgressDeadline > 0 && due.Before(from) {
			from = due
		}
	}
	if !o.joining(m) && o.faulty(m) {
		// A Machine that has only just joined has been unhealthy all its life, so that time alone says nothing.
		from = latest(from, m.UnhealthySince.Add(brokenAfter))
	}
	return from, true
}
