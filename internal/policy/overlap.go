package policy

import (
	"slices"
	"time"
)

// mostTries bounds the search for a time at which several policies are open, since there may be none.
const mostTries = 500

// NextOpenInAll returns the first time from now at which every policy is open and none is frozen,
// or zero if their next 500 openings hold none.
func NextOpenInAll(policies []Policy, now time.Time) time.Time {
	// Every pass until the next opening finds the same first chance, so those passes can share the search from there on.
	chance, allOpen := nextChance(policies, now)
	if allOpen || chance.IsZero() {
		return chance
	}
	key := overlapKey(policies, chance)
	if overlap, found := overlaps.Get(key); found {
		return overlap.(time.Time)
	}
	overlap := searchOverlap(policies, chance)
	overlaps.Add(key, overlap)
	return overlap
}

// searchOverlap goes on from the first chance, which has used up one try.
func searchOverlap(policies []Policy, from time.Time) time.Time {
	for range mostTries - 1 {
		chance, allOpen := nextChance(policies, from)
		if allOpen || chance.IsZero() {
			return chance
		}
		from = chance
	}
	return time.Time{}
}

// nextChance returns t if every policy is open then. Otherwise it returns when the first obstacle ends, or zero if that never does.
func nextChance(policies []Policy, t time.Time) (chance time.Time, allOpen bool) {
	if thaw := lastThaw(policies, t); thaw.After(t) {
		return thaw, false
	}
	closed := slices.IndexFunc(policies, func(p Policy) bool { return !p.Open(t) })
	if closed < 0 {
		return t, true
	}
	return policies[closed].NextOpening(t), false
}
