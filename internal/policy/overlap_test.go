package policy_test

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/policy"
)

func TestAnEditedPolicyGetsNoRememberedAnswer(t *testing.T) {
	g, monday := NewWithT(t), at(t, "2027-01-04T12:00:00Z")
	nightly := withWindow(t, "0 2 * * *", "2h", "")
	overlapWith := func(other policy.Policy) time.Time {
		return policy.NextOpenInAll([]policy.Policy{nightly, other}, monday)
	}
	saturdays := withWindow(t, "0 3 * * SAT", "4h", "")
	g.Expect(overlapWith(saturdays)).To(BeTemporally("==", at(t, "2027-01-09T03:00:00Z")))
	g.Expect(overlapWith(withWindow(t, "0 3 * * SUN", "4h", ""))).To(BeTemporally("==", at(t, "2027-01-10T03:00:00Z")))
	g.Expect(overlapWith(withWindow(t, "0 3 * * SAT", "4h", "Europe/Berlin"))).To(BeTemporally("==", at(t, "2027-01-09T02:00:00Z")))
	g.Expect(overlapWith(withWindow(t, "0 5 * * SAT", "4h", ""))).To(BeZero())
	g.Expect(overlapWith(withWindow(t, "0 5 * * SAT", "24h", ""))).To(BeTemporally("==", at(t, "2027-01-10T02:00:00Z")))

	saturdays.Freezes = []policy.Freeze{{From: at(t, "2027-01-08T00:00:00Z"), Until: at(t, "2027-01-11T00:00:00Z")}}
	g.Expect(overlapWith(saturdays)).To(BeTemporally("==", at(t, "2027-01-16T03:00:00Z")))
}

func TestTheOverlapDoesNotDependOnWhatWasAskedBefore(t *testing.T) {
	random, monday := rand.New(rand.NewPCG(1, 2)), at(t, "2027-01-04T00:00:00Z")
	// The first opens again before it has closed, and is open from 01:00 to 04:30.
	policies := []policy.Policy{withWindow(t, "0 1-3 * * *", "90m", ""), withWindow(t, "0 3 * * SAT", "4h", "")}
	allOpen := func(t time.Time) bool {
		minutes := t.Hour()*60 + t.Minute()
		return t.Weekday() == time.Saturday && minutes >= 180 && minutes < 270
	}
	for range 2000 {
		now := monday.Add(time.Duration(random.IntN(14*48)) * 30 * time.Minute)
		want := now
		for !allOpen(want) {
			want = want.Add(30 * time.Minute)
		}
		if got := policy.NextOpenInAll(policies, now); !got.Equal(want) {
			t.Fatalf("from %s, both are open at %s, want %s", now, got, want)
		}
	}
}
