package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func withWindow(t *testing.T, schedule, duration, zone string) policy.Policy {
	t.Helper()
	p, errs := policy.Parse(&v1alpha1.RolloutPolicy{Spec: v1alpha1.RolloutPolicySpec{
		Windows: []v1alpha1.Window{{Schedule: schedule, Duration: v1alpha1.Duration(duration), TimeZone: zone}},
	}})
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return p
}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestWindowsAcrossMidnightAndClockChanges(t *testing.T) {
	for name, c := range map[string]struct{ schedule, duration, zone, from, opens, closes string }{
		"across midnight":           {"0 23 * * FRI", "3h", "", "2026-03-02T00:00:00Z", "2026-03-06T23:00:00Z", "2026-03-07T02:00:00Z"},
		"in winter":                 {"0 2 * * SAT", "4h", "Europe/Berlin", "2026-01-01T00:00:00Z", "2026-01-03T02:00:00+01:00", "2026-01-03T06:00:00+01:00"},
		"in summer":                 {"0 2 * * SAT", "4h", "Europe/Berlin", "2026-07-01T00:00:00Z", "2026-07-04T02:00:00+02:00", "2026-07-04T06:00:00+02:00"},
		"at a time that is skipped": {"30 2 * * SUN", "1h", "Europe/Berlin", "2026-03-28T00:00:00Z", "2026-03-29T03:30:00+02:00", "2026-03-29T04:30:00+02:00"},
		"at a time that repeats":    {"30 2 * * SUN", "1h", "Europe/Berlin", "2026-10-24T00:00:00Z", "2026-10-25T02:30:00+02:00", "2026-10-25T02:30:00+01:00"},
		"when midnight is skipped":  {"0 0 * * SUN", "1h", "America/Santiago", "2026-09-05T00:00:00Z", "2026-09-06T01:00:00-03:00", "2026-09-06T02:00:00-03:00"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			p, opens, closes := withWindow(t, c.schedule, c.duration, c.zone), at(t, c.opens), at(t, c.closes)
			g.Expect(p.NextOpening(at(t, c.from))).To(BeTemporally("==", opens))
			g.Expect([]bool{p.Open(opens.Add(-time.Second)), p.Open(opens), p.Open(closes.Add(-time.Second)), p.Open(closes)}).To(Equal([]bool{false, true, true, false}))
		})
	}
}

// The oracle knows no cron and no offsets: it reads the wall clock minute by minute.
func TestDailyWindowsAgreeWithTheWallClock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Africa/Cairo", "Europe/Dublin", "UTC"}
	for range 300 {
		zone, err := time.LoadLocation(zones[random.IntN(len(zones))])
		if err != nil {
			t.Fatal(err)
		}
		hour, minute, length := []int{0, 1, 2, 3, 23}[random.IntN(5)], 15*random.IntN(4), time.Duration(1+random.IntN(300))*time.Minute
		p := withWindow(t, fmt.Sprintf("%d %d * * *", minute, hour), length.String(), zone.String())
		middle := time.Date(2026, time.Month(1+random.IntN(12)), 1, 12, 0, 0, 0, zone)
		if _, change := middle.ZoneBounds(); !change.IsZero() && change.Year() < 2030 {
			middle = change
		}

		from, to := middle.Add(-96*time.Hour), middle.Add(72*time.Hour)
		openings := wallClockOpenings(from, to, zone, hour, minute)
		for range 40 {
			now := middle.Add(time.Duration(random.Int64N(int64(60*time.Hour))) - 30*time.Hour)
			next := slices.IndexFunc(openings, now.Before)
			if got := p.NextOpening(now); !got.Equal(openings[next]) {
				t.Fatalf("%02d:%02d in %s, from %s: next opening is %s, want %s", hour, minute, zone, now, got.In(zone), openings[next].In(zone))
			}
			if want := now.Before(openings[next-1].Add(length)); p.Open(now) != want {
				t.Fatalf("%02d:%02d in %s for %s, at %s: open is %t", hour, minute, zone, length, now, !want)
			}
		}
	}
}

// wallClockOpenings returns when the clock first reaches a time on each day. If it jumps over that time,
// the opening is as long after the jump as the time was after the last reading.
func wallClockOpenings(from, to time.Time, zone *time.Location, hour, minute int) (openings []time.Time) {
	reading := func(t time.Time) time.Time {
		t = t.In(zone)
		return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, time.UTC)
	}
	target := reading(from).Truncate(24*time.Hour).AddDate(0, 0, 1).Add(time.Duration(hour)*time.Hour + time.Duration(minute)*time.Minute)
	for t := from; t.Before(to); t = t.Add(time.Minute) {
		if !reading(t).Before(target) || reading(t.Add(time.Minute)).After(target) {
			openings = append(openings, t.Add(target.Sub(reading(t))))
			target = target.AddDate(0, 0, 1)
		}
	}
	return openings
}

func TestBadPoliciesNameTheFieldAndTheWayOut(t *testing.T) {
	window := func(schedule, duration, zone string) v1alpha1.RolloutPolicySpec {
		return v1alpha1.RolloutPolicySpec{Windows: []v1alpha1.Window{{Schedule: schedule, Duration: v1alpha1.Duration(duration), TimeZone: zone}}}
	}
	for _, c := range []struct {
		spec        v1alpha1.RolloutPolicySpec
		field, hint string
	}{
		{window("0 0 2 * * SAT", "1h", ""), "spec.windows[0].schedule", `such as "0 2 * * SAT"`},
		{window("@every 1h", "1h", ""), "spec.windows[0].schedule", "write minute"},
		{window("0 2 * * 7", "1h", ""), "spec.windows[0].schedule", "0 to 6"},
		{window("TZ=UTC", "1h", ""), "spec.windows[0].schedule", "put that in timeZone"},
		{window("0 2 30 2 *", "1h", ""), "spec.windows[0].schedule", "never comes"},
		{window("0 2 , * *", "1h", ""), "spec.windows[0].schedule", "never comes"},
		{window(", 2 * * *", "1h", ""), "spec.windows[0].schedule", "never comes"},
		{window("0 2 * * *", "1d", ""), "spec.windows[0].duration", "48h"},
		{window("0 2 * * *", "-1h", ""), "spec.windows[0].duration", "at least 1s"},
		{window("0 2 * * *", "1h", "Local"), "spec.windows[0].timeZone", "Europe/Berlin"},
		{window("0 2 * * *", "1h", "Berlin"), "spec.windows[0].timeZone", "Europe/Berlin"},
		{v1alpha1.RolloutPolicySpec{Soak: "2"}, "spec.soak", "90m"},
		{v1alpha1.RolloutPolicySpec{Soak: "1h", ProgressDeadline: "30m"}, "spec.progressDeadline", "longer than spec.soak"},
		{v1alpha1.RolloutPolicySpec{ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}}, "spec.clusterSelector", "use {}"},
		{v1alpha1.RolloutPolicySpec{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}}, "spec.namespaceSelector", "use {}"},
	} {
		p, errs := policy.Parse(&v1alpha1.RolloutPolicy{Spec: c.spec})
		g := NewWithT(t)
		g.Expect(errs).To(ConsistOf(And(HaveField("Field", c.field), HaveField("Detail", ContainSubstring(c.hint)))), "%+v", c.spec)
		g.Expect(p.Selects(policy.Subject{})).To(BeTrue(), "a policy that cannot be read still applies")
	}
}
