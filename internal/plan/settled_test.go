package plan_test

import (
	"testing"
	"time"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

func stageMember(t *testing.T, body string, settings ...string) plan.Observation {
	p := &parser{t: t}
	p.parse(append([]string{"replicas=1"}, settings...), body)
	return p.s
}

func TestWorkersStartAndStopTheClockOfAStage(t *testing.T) {
	older := semver.MustParse("1.32.0")
	for name, test := range map[string]struct {
		deployment    plan.Deployment
		report        plan.WorkersReport
		starts, stops bool
	}{
		"current and ready":         {starts: true},
		"outdated":                  {deployment: plan.Deployment{Outdated: 1}, stops: true},
		"not yet raised":            {deployment: plan.Deployment{FromTopology: true, Version: older}, stops: true},
		"scaling up":                {deployment: plan.Deployment{Unavailable: 1}},
		"an outdated pool":          {report: plan.WorkersReport{Outdated: true}, stops: true},
		"a pool that scales up":     {report: plan.WorkersReport{UnavailableSince: noon.Add(-time.Minute)}},
		"long without some of them": {report: plan.WorkersReport{UnavailableSince: noon.Add(-time.Hour)}, stops: true},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			decide := func(settings ...string) plan.Decision {
				o := stageMember(t, "a\npolicy p", append(settings, "is-stage")...)
				o.Deployments.All, o.WorkersReport = []plan.Deployment{test.deployment}, test.report
				return plan.Next(o)
			}
			fresh := decide()
			g.Expect(fresh.Record.Settled.Time.Equal(noon)).To(Equal(test.starts))
			g.Expect(fresh.Until.IsZero()).To(Equal(test.starts), "it looks again until its clock has started")
			g.Expect(decide("settled=-1h").Record.Settled.Time.IsZero()).To(Equal(test.stops))
		})
	}
}

func TestAStageRemembersHowLongItWasSettledOnAVersion(t *testing.T) {
	for name, test := range map[string]struct {
		settings      []string
		before, after plan.SettledOn
	}{
		"nothing changes":    {[]string{"settled=-5h"}, "", ""},
		"it moves on":        {[]string{"settled=-5h", "spec=B@1.34"}, "1.32.0=1h0m0s", "1.33.0=5h0m0s 1.32.0=1h0m0s"},
		"it was longer once": {[]string{"settled=-5h", "spec=B"}, "1.33.0=9h0m0s", "1.33.0=9h0m0s"},
		"it never settled":   {[]string{"spec=B@1.34"}, "", "1.33.0=0s"},
		"it fails":           {[]string{"settled=-5h", "long-silent"}, "1.33.0=9h0m0s", "1.33.0=0s"},
		"the oldest goes":    {[]string{"spec=B"}, "a= b= c= d= e= f= g= h=", "1.33.0=0s a= b= c= d= e= f= g="},
	} {
		t.Run(name, func(t *testing.T) {
			o := stageMember(t, "a\npolicy p", append(test.settings, "is-stage")...)
			o.Record.SettledOn = test.before
			NewWithT(t).Expect(plan.Next(o).Record.SettledOn).To(Equal(test.after))
		})
	}
}

func TestAFailedProbeOfEtcdStopsNoClockButALostQuorumDoes(t *testing.T) {
	for _, leaderless := range []bool{false, true} {
		o := stageMember(t, "a\npolicy p", "settled=-5h", "is-stage")
		o.Etcd = plan.Etcd{Silent: []plan.Silence{{Node: "a", Leaderless: leaderless}}}
		NewWithT(t).Expect(plan.Next(o).Record.Settled.Time.IsZero()).To(Equal(leaderless))
	}
}

func TestAChangeOfWorkersWaitsForTheEarlierStage(t *testing.T) {
	for name, runs := range map[string]string{"a new template": "1.33.0", "a new version": "1.32.0"} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			held := func(earlier string, arrived time.Duration) *plan.ShutGate {
				o := stageMember(t, "a\npolicy p bake=24h\nearlier x "+earlier)
				o.Fleet.Policies[0].Workers, o.Fleet.Stages[0].Later.Workers = true, true
				o.Deployments.All = []plan.Deployment{{
					Name: "d", Template: "new", Release: plan.Release{Template: "old"}, Replicas: 1, Outdated: 1,
					Version: o.Admitted.Version, Runs: semver.MustParse(runs),
				}}
				o.Record.WorkersArrived = plan.Since{Revision: o.WorkerChange(), Time: noon.Add(arrived)}
				return plan.Next(o).Held
			}
			waits := HaveField("Reason", v1alpha1.AwaitingPromotionReason)
			g.Expect(held("", -time.Hour)).To(waits)
			g.Expect(held("no-clock", -50*time.Hour)).To(waits)
			g.Expect(held("settled=-1h", -50*time.Hour)).To(waits)
			g.Expect(held("", -50*time.Hour)).To(BeNil())
		})
	}
}
