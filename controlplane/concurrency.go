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

// turn is one pass's use of a worker.
type turn struct {
	workers workers
	clock   clock.PassiveClock
	working bool
}

// begin waits until a worker is free.
func (t *turn) begin(ctx context.Context) error {
	select {
	case t.workers <- struct{}{}:
		t.working = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end frees the pass's worker, if the pass has one.
func (t *turn) end() {
	if t.working {
		t.working = false
		<-t.workers
	}
}

// awaitCluster frees the worker while ask waits for a workload cluster, so that silent clusters, each of which takes ten
// seconds to give up on, do not starve the rest. After a cluster that hangs, the pass goes on with no worker: the reading
// that confirms a step would hang as well, and a wait for a worker between that reading and the step would make it stale.
func (t *turn) awaitCluster(ctx context.Context, ask func() (answered bool)) error {
	t.end()
	asked := t.clock.Now()
	if !ask() && t.clock.Since(asked) >= hangsAfter {
		return nil
	}
	return t.begin(ctx)
}
