package controlplane

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/plan"
)

func TestSilenceCountsFromTheFirstFailureNotTheLastAnswer(t *testing.T) {
	g, m, start := NewWithT(t), &memo{}, time.Now()
	g.Expect(m.silence(true, start)).To(BeZero())
	g.Expect(m.silence(false, start.Add(10*time.Minute))).To(BeZero())
	g.Expect(m.silence(false, start.Add(12*time.Minute))).To(Equal(2 * time.Minute))
	g.Expect(m.silence(true, start.Add(13*time.Minute))).To(BeZero())
	g.Expect(m.silence(false, start.Add(14*time.Minute))).To(BeZero())
}

func TestStatusIsPutOffForTenSecondsAtMost(t *testing.T) {
	g := NewWithT(t)
	var m memo
	first := time.Now()
	g.Expect(m.mayPutOffStatus(first)).To(BeTrue())
	g.Expect(m.mayPutOffStatus(first.Add(9 * time.Second))).To(BeTrue())
	g.Expect(m.mayPutOffStatus(first.Add(10 * time.Second))).To(BeFalse())
}

func TestARestartGivesNoEventWhileItsConnectionsComeUp(t *testing.T) {
	g := NewWithT(t)
	connecting := plan.Step{Action: plan.Wait, Reason: plan.WaitingForConnection}
	settled := plan.Step{Action: plan.UpdateAddons, Reason: plan.Settled}

	m := &memo{saidAt: time.Now()}
	g.Expect(m.foundAsLeft(connecting, "connecting")).To(BeTrue())
	g.Expect(m.foundAsLeft(settled, "settled")).To(BeTrue())
	g.Expect(m.foundAsLeft(connecting, "connecting")).To(BeFalse(), "a connection that is lost later is news")

	m = &memo{saidAt: time.Now().Add(-2 * time.Minute)}
	g.Expect(m.foundAsLeft(connecting, "connecting")).To(BeTrue())
	g.Expect(m.foundAsLeft(settled, "settled")).To(BeFalse(), "so is the end of an outage")

	g.Expect((&memo{}).foundAsLeft(plan.Step{Action: plan.CreateMachine}, "creating")).To(BeFalse())
}
