package controlplane

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
)

var start = time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)

func TestSilenceCountsFromTheFirstFailureNotTheLastAnswer(t *testing.T) {
	g, c := NewWithT(t), &contact{}
	g.Expect(c.silence(true, start)).To(BeZero())
	g.Expect(c.silence(false, start.Add(10*time.Minute))).To(BeZero())
	g.Expect(c.silence(false, start.Add(12*time.Minute))).To(Equal(2 * time.Minute))
	g.Expect(c.silence(true, start.Add(13*time.Minute))).To(BeZero())
	g.Expect(c.silence(false, start.Add(14*time.Minute))).To(BeZero())
}

func TestReconnectingEndsWithAnAnswerOrAMinute(t *testing.T) {
	g, c := NewWithT(t), &contact{firstSeen: start}
	c.silence(false, start)
	g.Expect(c.reconnecting(start.Add(time.Minute))).To(BeTrue())
	g.Expect(c.reconnecting(start.Add(61 * time.Second))).To(BeFalse())
	c.silence(true, start)
	g.Expect(c.reconnecting(start)).To(BeFalse())
}

func TestStatusIsPutOffOnlyForAWhile(t *testing.T) {
	g, owed := NewWithT(t), &pacer{}
	g.Expect(owed.mayPutOff(start)).To(BeTrue())
	g.Expect(owed.mayPutOff(start.Add(9 * time.Second))).To(BeTrue())
	g.Expect(owed.mayPutOff(start.Add(10 * time.Second))).To(BeFalse())
	owed.isRoutine.Store(true)
	g.Expect(owed.mayPutOff(start.Add(27 * time.Second))).To(BeTrue())
	g.Expect(owed.mayPutOff(start.Add(28 * time.Second))).To(BeFalse())
}

func TestARestartGivesNoEventWhileItsConnectionsComeUp(t *testing.T) {
	g := NewWithT(t)
	connecting := plan.Decision{Step: &plan.Wait{Explanation: plan.Explanation{Reason: plan.WaitingForConnection}}}
	settled := plan.Decision{Step: &plan.Do{What: plan.UpdateAddons{}}}

	last := &lastEvent{}
	g.Expect(last.foundAsLeft(connecting, "connecting", true)).To(BeTrue())
	g.Expect(last.foundAsLeft(settled, "settled", true)).To(BeTrue())
	g.Expect(last.foundAsLeft(connecting, "connecting", false)).To(BeFalse(), "a connection that is lost later is news")

	last = &lastEvent{}
	g.Expect(last.foundAsLeft(connecting, "connecting", false)).To(BeTrue())
	g.Expect(last.foundAsLeft(settled, "settled", false)).To(BeFalse(), "so is the end of an outage")

	g.Expect((&lastEvent{}).foundAsLeft(plan.Decision{Step: &plan.Do{What: plan.CreateMachine{}}}, "creating", true)).To(BeFalse())
}

func TestNextLook(t *testing.T) {
	for name, c := range map[string]struct {
		step         plan.Decision
		waited, want time.Duration
	}{
		"after a change":           {plan.Decision{Step: &plan.Do{What: plan.MoveLeader{}}, Until: start.Add(time.Hour)}, 0, soon},
		"at rest":                  {plan.Decision{Step: &plan.Do{What: plan.UpdateAddons{}}}, 0, 0},
		"until a window":           {plan.Decision{Step: &plan.Wait{}, Until: start.Add(time.Hour)}, 0, time.Hour},
		"until a time that passed": {plan.Decision{Step: &plan.Wait{}, Until: start.Add(-time.Second)}, 0, soon},
		"a new poll":               {plan.Decision{Step: &plan.Wait{}, Poll: true}, 0, 500 * time.Millisecond},
		"a poll of a minute":       {plan.Decision{Step: &plan.Wait{}, Poll: true}, time.Minute, 6 * time.Second},
		"a poll of a day":          {plan.Decision{Step: &plan.Wait{}, Poll: true}, 24 * time.Hour, 30 * time.Second},
		"a poll with a nearer end": {plan.Decision{Step: &plan.Wait{}, Poll: true, Until: start.Add(time.Second)}, time.Hour, time.Second},
	} {
		NewWithT(t).Expect(nextLook(c.step, nil, start.Add(-c.waited), start)).To(Equal(c.want), name)
	}
}

func TestAJoinIsPolledSlowlyUntilItsPodsAreReady(t *testing.T) {
	g, join := NewWithT(t), plan.Decision{Step: &plan.Wait{Explanation: plan.Explanation{Reason: plan.WaitingForJoin}}, Poll: true}
	g.Expect(nextLook(join, []plan.Machine{{Components: plan.Unhealthy}}, start, start)).To(Equal(5 * time.Second))
	g.Expect(nextLook(join, []plan.Machine{{Components: plan.Healthy}}, start, start)).To(Equal(500 * time.Millisecond))
}

func TestARoutineWaitGetsOneEventAfterThirtySeconds(t *testing.T) {
	g, last := NewWithT(t), &lastEvent{}
	g.Expect(last.isDue("joining", true, start)).To(BeFalse())
	g.Expect(last.dueIn(start.Add(10 * time.Second))).To(Equal(20 * time.Second))
	g.Expect(last.isDue("joining", true, start.Add(29*time.Second))).To(BeFalse())
	g.Expect(last.isDue("joining", true, start.Add(30*time.Second))).To(BeTrue())
	g.Expect(last.isDue("joining", true, start.Add(time.Hour))).To(BeFalse())
	g.Expect(last.dueIn(start.Add(time.Hour))).To(BeZero())
	g.Expect(last.isDue("no quorum", false, start.Add(time.Hour))).To(BeTrue())
}

func TestAPassWaitsForTheCacheForASecondAtMost(t *testing.T) {
	at := func(resourceVersion string) client.Object {
		return &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{UID: "m", ResourceVersion: resourceVersion}}
	}
	g, writes := NewWithT(t), &pacer{}
	g.Expect(writes.isStale(at("9"), start)).To(BeFalse())
	writes.wrote(nil, start, at("10"))
	g.Expect(writes.isStale(at("9"), start)).To(BeTrue())
	g.Expect(writes.isStale(at("10"), start)).To(BeFalse())
	g.Expect(writes.isStale(at("9"), start.Add(time.Second))).To(BeFalse())
}

func TestOnlyTenConflictsInARowAreRoutine(t *testing.T) {
	g, writes, conflict := NewWithT(t), &pacer{}, apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("changed"))
	for range 10 {
		g.Expect(writes.routineConflict(conflict)).To(BeTrue())
	}
	g.Expect(writes.routineConflict(conflict)).To(BeFalse())
	g.Expect(writes.routineConflict(nil)).To(BeFalse())
	g.Expect(writes.routineConflict(conflict)).To(BeTrue())
}
