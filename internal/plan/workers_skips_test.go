package plan_test

import (
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

// observed reads a scenario, for a test to add to it what the scenarios have no word for.
func observed(t *testing.T, machines string, settings ...string) plan.Observation {
	p := &parser{t: t}
	p.parse(settings, machines)
	return p.s
}

func TestOnlyWorkersThatFitTheRunningVersionGetASkip(t *testing.T) {
	for _, c := range []struct {
		name, spec, workers  string
		class, otherProvider bool
		lent                 bool
	}{
		{name: "at the running version", spec: "1.34.3", workers: "1.33.4", lent: true},
		{name: "a patch release behind", spec: "1.34.3", workers: "1.33.1", lent: true},
		{name: "a patch release behind, under a class", spec: "1.34.3", workers: "1.33.1", class: true},
		{name: "at the running version, under a class", spec: "1.34.3", workers: "1.33.4", class: true, lent: true},
		{name: "raised with the control plane", spec: "1.34.3", workers: "1.34.3"},
		{name: "raised with it by a patch release", spec: "1.33.9", workers: "1.33.9"},
		{name: "raised with it by a build", spec: "1.33.4+vendor.2", workers: "1.33.4+vendor.2"},
		{name: "left at the running build", spec: "1.33.4+vendor.2", workers: "1.33.4", lent: true},
		{name: "a minor behind, which kubeadm cannot join", spec: "1.34.3", workers: "1.32.0"},
		{name: "three minors behind, with another bootstrap provider", spec: "1.33.9", workers: "1.30.0", otherProvider: true, lent: true},
		{name: "four minors behind", spec: "1.33.9", workers: "1.29.0", otherProvider: true},
		{name: "ahead, with another bootstrap provider", spec: "1.34.3", workers: "1.34.0", otherProvider: true},
		{name: "of no stated version", spec: "1.34.3", workers: "0.0.0", otherProvider: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := observed(t, "a\nb\nc\n", "admitted=A@1.33.4", "spec=B@"+c.spec, "hold=freeze")
			o.FromClusterClass = c.class
			o.MachineSets.Sets = []plan.MachineSet{{Name: "w", Version: semver.MustParse(c.workers), Replicas: 1, Kubeadm: !c.otherProvider}}
			g := NewWithT(t)
			g.Expect(plan.Next(o).Skips.Changes()).To(Equal(c.lent))
			g.Expect(len(o.WorkerNotes()) == 0).To(Equal(c.lent), "a note must say that the others wait")
		})
	}
}

func TestNoSkipIsLentInTheMiddleOfAnUpgradeOrForAnotherChange(t *testing.T) {
	g := NewWithT(t)
	for _, o := range []plan.Observation{
		observed(t, "a rev=A\nb rev=A\nc\n", "admitted=B@1.34", "hold=freeze"),
		observed(t, "a\nb\nc\n", "spec=B", "hold=freeze"),
	} {
		o.MachineSets.Sets = []plan.MachineSet{
			{Name: "plain", Version: semver.MustParse("1.33.0"), Replicas: 1, Kubeadm: true},
			{Name: "lent", Version: semver.MustParse("1.33.0"), Replicas: 1, Kubeadm: true, Skip: plan.SkipLent},
		}
		g.Expect(plan.Next(o).Skips).To(Equal(plan.SkipWork{TakeBack: []string{"lent"}}))
	}
}
