package controlplane

import (
	"context"
	"time"

	"k8s.io/utils/clock"
)

// passesPerWorker is how many passes may be under way for each worker. The others wait for a workload cluster, or for a worker.
// More would weaken the queue's priorities, since passes get their workers in the order in which they ask.
const passesPerWorker = 5

// hangsAfter tells a cluster whose connections hang from one that refuses them, or that has no Machine to ask.
const hangsAfter = time.Second

// workers bounds the passes that are at work.
type workers chan struct{}

// shift is one pass's use of a worker.
type shift struct {
	workers workers
	clock   clock.PassiveClock
	working bool
}

// begin waits until a worker is free.
func (s *shift) begin(ctx context.Context) error {
	select {
	case s.workers <- struct{}{}:
		s.working = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end frees the pass's worker, if the pass has one.
func (s *shift) end() {
	if s.working {
		s.working = false
		<-s.workers
	}
}

// awaitCluster frees the worker while ask waits for a workload cluster, so that silent clusters, each of which takes ten
// seconds to give up on, do not starve the rest. After a cluster that hangs, the pass goes on with no worker: the reading
// that confirms a step would hang as well, and a wait for a worker between that reading and the step would make it stale.
func (s *shift) awaitCluster(ctx context.Context, ask func() (answered bool)) error {
	s.end()
	asked := s.clock.Now()
	if !ask() && s.clock.Since(asked) >= hangsAfter {
		return nil
	}
	return s.begin(ctx)
}
