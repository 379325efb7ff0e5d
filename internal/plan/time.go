package plan

import "time"

// second is Now as it will read back from storage.
func (o *Observation) second() time.Time {
	return o.Now.UTC().Truncate(time.Second)
}

// earliest returns the first of the times that is still ahead, or zero.
func (o *Observation) earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if t.After(o.Now) && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// utc formats a time for messages, the same wherever the manager runs.
func utc(t time.Time) string {
	return t.UTC().Format(time.RFC3339)
}
