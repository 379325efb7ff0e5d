package controlplane

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestAPassThatWaitsForItsClusterHoldsNoWorker(t *testing.T) {
	for name, cluster := range map[string]struct {
		takes       time.Duration
		answers     bool
		busyWorkers int
	}{
		"answers":        {answers: true, busyWorkers: 1},
		"answers slowly": {takes: 9 * time.Second, answers: true, busyWorkers: 1},
		"refuses":        {busyWorkers: 1},
		"hangs":          {takes: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			g, one, clock := NewWithT(t), make(workers, 1), clocktesting.NewFakePassiveClock(start)
			s := &turn{workers: one, clock: clock}
			g.Expect(s.begin(t.Context())).To(Succeed())
			g.Expect(s.awaitCluster(t.Context(), func() bool {
				g.Expect(one).To(BeEmpty())
				clock.SetTime(start.Add(cluster.takes))
				return cluster.answers
			})).To(Succeed())
			g.Expect(one).To(HaveLen(cluster.busyWorkers))
			s.end()
			g.Expect(one).To(BeEmpty())
		})
	}
}

func TestAPassWithNoWorkerFreesNoOtherPassesWorker(t *testing.T) {
	g, one := NewWithT(t), make(workers, 1)
	first, second := &turn{workers: one}, &turn{workers: one}
	g.Expect(first.begin(t.Context())).To(Succeed())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	g.Expect(second.begin(ended)).To(MatchError(context.Canceled))
	second.end()
	g.Expect(one).To(HaveLen(1))
}
