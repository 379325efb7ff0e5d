package plan

import (
	"slices"
	"time"
)

// Outcome is how the rollout of a revision has fared. It is kept for people, and no decision reads it.
type Outcome string

// The values of Outcome.
const (
	NoOutcome Outcome = ""
	Completed Outcome = "completed"
	Stalled   Outcome = "stalled"
)

// Outcome returns that of the admitted revision, with the start of the replacement that stalled or the creation of the last Machine.
func (o *Observation) Outcome(d Decision) (Outcome, time.Time) {
	unfinished := func(m Machine) bool { return m.Deleting || !m.MatchesAdmitted || o.faulty(m) }
	switch {
	case !o.RecordStands():
	case d.Stalled != "":
		return Stalled, o.Record.Replacement.Started
	case len(o.Machines) == o.Replicas && !o.holdsSlot() && !slices.ContainsFunc(o.Machines, unfinished):
		return Completed, o.Machines[len(o.Machines)-1].Created
	}
	return NoOutcome, time.Time{}
}
