package policy

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/robfig/cron/v3"

	"github.com/keelson/keelson/api/v1alpha1"
)

// neverMeeting returns two policies that each have the most windows allowed, one in the morning and one in the afternoon.
func neverMeeting(zone string) []*v1alpha1.RolloutPolicy {
	var objects []*v1alpha1.RolloutPolicy
	for _, firstHour := range []int{0, 12} {
		object := &v1alpha1.RolloutPolicy{}
		for i := range 32 {
			schedule := fmt.Sprintf("%d %d * * *", 15*(i%4), firstHour+i/4)
			object.Spec.Windows = append(object.Spec.Windows, v1alpha1.Window{Schedule: schedule, Duration: "10m", TimeZone: zone})
		}
		objects = append(objects, object)
	}
	return objects
}

func parseAll(objects []*v1alpha1.RolloutPolicy) (policies []Policy) {
	for _, object := range objects {
		parsed, _ := Parse(object)
		policies = append(policies, parsed)
	}
	return policies
}

// askAsThePlannerDoes returns the next time at which every policy is open.
func askAsThePlannerDoes(policies []Policy, now time.Time) time.Time {
	for _, p := range policies {
		if !p.Open(now) {
			p.NextOpening(now)
			return NextOpenInAll(policies, now)
		}
	}
	return now
}

type countedSchedule struct {
	cron.Schedule
	searches *int
}

func (s countedSchedule) Next(t time.Time) time.Time {
	*s.searches++
	return s.Schedule.Next(t)
}

var evening = time.Date(2027, 1, 4, 21, 0, 0, 0, time.UTC)

func TestWindowsThatNeverMeetAreNotSearchedInEveryPass(t *testing.T) {
	g, searches := NewWithT(t), 0
	// No other test has windows in this zone, so none shares the schedules that are counted.
	policies := parseAll(neverMeeting("Atlantic/Reykjavik"))
	for _, p := range policies {
		for i := range p.Windows {
			p.Windows[i].schedule = countedSchedule{p.Windows[i].schedule, &searches}
		}
	}
	// The first pass searches the months ahead, and the second comes back to the present.
	for range 2 {
		g.Expect(askAsThePlannerDoes(policies, evening)).To(BeZero())
	}
	searches = 0
	for pass := range 10 {
		g.Expect(askAsThePlannerDoes(policies, evening.Add(time.Duration(pass)*time.Minute))).To(BeZero())
	}
	g.Expect(searches).To(BeZero())
}

func TestAWindowIsNotParsedInEveryPass(t *testing.T) {
	objects := neverMeeting("Europe/Lisbon")
	perWindow := testing.AllocsPerRun(10, func() { parseAll(objects) }) / 64
	NewWithT(t).Expect(perWindow).To(BeNumerically("<", 4), "allocations")
}

// BenchmarkPoliciesInAPass does to two policies what one pass of a control plane with a pending change does.
func BenchmarkPoliciesInAPass(b *testing.B) {
	cases := map[string][]*v1alpha1.RolloutPolicy{"no windows": {{}, {}}, "64 that never meet": neverMeeting("Europe/Berlin")}
	for name, objects := range cases {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			// A pass a second goes through openings too, after each of which the search is made anew.
			for now := evening; b.Loop(); now = now.Add(time.Second) {
				askAsThePlannerDoes(parseAll(objects), now)
			}
		})
	}
}
