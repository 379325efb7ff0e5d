package policy

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	_ "time/tzdata" // The manager's image has no zone files.

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Window is a recurring span of time. Windows with the same spec share one recurrence, and so what is known of it.
type Window struct{ *recurrence }

type recurrence struct {
	// schedule runs on wall-clock readings written as UTC, so that the cron library never meets a clock change.
	schedule cron.Schedule
	zone     *time.Location
	duration time.Duration
	// id is a number that no other recurrence in this process has.
	id uint64
	// lastState is the state that was last worked out.
	lastState atomic.Pointer[windowState]
}

// windowState is what a window is at every moment of a span of time. From is part of that span, and until is not.
type windowState struct {
	from, until time.Time
	open        bool
	nextOpening time.Time
}

var cronParser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

func (in *parser) newWindow(spec v1alpha1.Window, path *field.Path) Window {
	duration := in.duration(spec.Duration, time.Second, path.Child("duration"))
	zone, err := time.LoadLocation(spec.TimeZone)
	if err != nil || spec.TimeZone == "Local" {
		in.refuse(path.Child("timeZone"), spec.TimeZone, "is not an IANA time zone; use a name such as Europe/Berlin, or leave it out for UTC")
	}
	window := Window{&recurrence{duration: duration, zone: zone, id: lastWindowID.Add(1)}}
	refuse := func(cause string) { in.refuse(path.Child("schedule"), spec.Schedule, cause) }
	if strings.Contains(spec.Schedule, "TZ=") {
		refuse("names a time zone; put that in timeZone")
		return window
	}
	if window.schedule, err = cronParser.Parse(strings.TrimSpace(spec.Schedule)); err != nil {
		refuse(strconv.Quote(err.Error()) + `; write minute, hour, day of month, month and day of week (0 to 6, or SUN to SAT), ` +
			`such as "0 2 * * SAT"`)
	} else if window.schedule.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		refuse("names a date that never comes; check the day of month")
	}
	return window
}

// openingAfter returns the window's first opening after t, or zero. A wall-clock time that daylight saving
// skips opens as much later as the clocks jumped, and one that comes twice opens the first time.
func (w Window) openingAfter(t time.Time) time.Time {
	// Openings can be out of wall-clock order only within one clock change.
	offsets := w.offsetsAround(t)
	var first time.Time
	for wall := w.schedule.Next(t.UTC().Add(min(offsets[0], offsets[1]))); !wall.IsZero(); wall = w.schedule.Next(wall) {
		opening := w.instant(wall)
		if opening.After(t) && (first.IsZero() || opening.Before(first)) {
			first = opening
		}
		if around := w.offsetsAround(opening); !first.IsZero() && !wall.Add(-max(around[0], around[1])).Before(first) {
			break
		}
	}
	return first
}

// offsetsAround returns the zone's offsets from UTC a day before and a day after t.
func (w Window) offsetsAround(t time.Time) [2]time.Duration {
	return [2]time.Duration{w.offset(t.Add(-24 * time.Hour)), w.offset(t.Add(24 * time.Hour))}
}

func (w Window) offset(t time.Time) time.Duration {
	_, seconds := t.In(w.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (w Window) instant(wall time.Time) time.Time {
	offsets := w.offsetsAround(wall)
	for _, offset := range offsets {
		if t := wall.Add(-offset); w.offset(t) == offset {
			return t
		}
	}
	return wall.Add(-offsets[0])
}

// stateAt searches the schedule only if the window has opened or closed since it was last asked.
func (w Window) stateAt(now time.Time) *windowState {
	if last := w.lastState.Load(); last != nil && !now.Before(last.from) && now.Before(last.until) {
		return last
	}
	// Round drops the monotonic reading, since windows follow the wall clock even when that is set back.
	state := &windowState{from: now.Round(0), nextOpening: w.openingAfter(now.Add(-w.duration))}
	state.until = state.nextOpening
	if opened := state.nextOpening; !opened.IsZero() && !opened.After(now) {
		state.open = true
		state.nextOpening = w.openingAfter(now)
		state.until = opened.Add(w.duration)
		if state.nextOpening.Before(state.until) {
			state.until = state.nextOpening
		}
	}
	w.lastState.Store(state)
	return state
}

// Open reports whether the windows let a replacement start now.
func (p Policy) Open(now time.Time) bool {
	return len(p.Windows) == 0 || slices.ContainsFunc(p.Windows, func(w Window) bool { return w.stateAt(now).open })
}

// NextOpening returns when a window next opens after now, or zero if there is none.
func (p Policy) NextOpening(now time.Time) (first time.Time) {
	for _, w := range p.Windows {
		if opening := w.stateAt(now).nextOpening; !opening.IsZero() && (first.IsZero() || opening.Before(first)) {
			first = opening
		}
	}
	return first
}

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

// Freeze is a span of time in which no replacement starts. From is part of it, and Until is not.
type Freeze struct {
	From, Until time.Time
	Reason      string
}

func (in *parser) freeze(spec v1alpha1.Freeze, path *field.Path) Freeze {
	parse := func(name string, text v1alpha1.Timestamp) time.Time {
		t, err := time.Parse(time.RFC3339, string(text))
		if err != nil {
			in.refuse(path.Child(name), text, "is not a time with a zone; write one such as 2027-12-20T00:00:00Z or 2027-12-20T18:00:00+01:00")
		}
		return t
	}
	before := len(in.errs)
	freeze := Freeze{From: parse("from", spec.From), Until: parse("until", spec.Until), Reason: spec.Reason}
	if len(in.errs) == before && !freeze.Until.After(freeze.From) {
		in.refuse(path.Child("until"), spec.Until, "is not after from, so nothing would be frozen; check the year")
	}
	return freeze
}

// FreezeAt returns the freeze that is in force. Its Until is the end of all the freezes that follow it without a gap.
func (p Policy) FreezeAt(now time.Time) (freeze Freeze, frozen bool) {
	for {
		i := slices.IndexFunc(p.Freezes, func(f Freeze) bool { return !now.Before(f.From) && now.Before(f.Until) })
		if i < 0 {
			return freeze, frozen
		}
		if !frozen {
			freeze, frozen = p.Freezes[i], true
		}
		now = p.Freezes[i].Until
		freeze.Until = now
	}
}

// NextFreeze returns when a freeze next begins after now, or zero.
func (p Policy) NextFreeze(now time.Time) (first time.Time) {
	for _, f := range p.Freezes {
		if f.From.After(now) && (first.IsZero() || f.From.Before(first)) {
			first = f.From
		}
	}
	return first
}

// lastThaw returns the end of the freeze that lasts longest, of those in force now.
func lastThaw(policies []Policy, now time.Time) (last time.Time) {
	for _, p := range policies {
		if freeze, frozen := p.FreezeAt(now); frozen && freeze.Until.After(last) {
			last = freeze.Until
		}
	}
	return last
}
