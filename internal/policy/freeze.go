package policy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
)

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
