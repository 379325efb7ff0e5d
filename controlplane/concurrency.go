package controlplane

import "context"

// passesPerWorker is how many passes may be under way for each worker. The others wait for a workload cluster, or for a worker.
// More would weaken the queue's priorities, since passes get their workers in the order in which they ask.
const passesPerWorker = 5

// workers bounds the passes that are at work. A pass gives up its worker while it first asks its workload cluster, so
// that silent clusters, each of which takes ten seconds to give up on, do not starve the rest.
type workers chan struct{}

// take reports whether a worker came free before the context ended.
func (w workers) take(ctx context.Context) bool {
	select {
	case w <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (w workers) release() { <-w }

// without lends the caller's worker out for as long as wait takes.
func (w workers) without(wait func()) {
	w.release()
	// The caller releases a worker whatever happens, a panic included, so it must get one back.
	defer func() { w <- struct{}{} }()
	wait()
}
