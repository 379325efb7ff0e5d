package controlplane

import (
	"slices"
	"time"

	"github.com/keelson/keelson/internal/plan"
)

const (
	// soon is a requeue that waits for nothing. Zero would mean never.
	soon = time.Millisecond
	// raceRetry is the pause after a write that lost a race, in which the cache gets the winner's.
	raceRetry = 200 * time.Millisecond
)

// echoed are the actions whose write comes back through a watch. A pass before that would find the cache behind.
var echoed = []plan.Action{plan.UpdateRecord, plan.CreateMachine, plan.DeleteMachine, plan.ReleaseHook}

// nextLook returns how long the loop may sleep after a step, or a wait that began at since. Zero is until a watch wakes it.
func nextLook(step plan.Step, machines []plan.Machine, since, now time.Time) (after time.Duration) {
	switch {
	case slices.Contains(echoed, step.Action):
		return cachePatience
	case step.Changes():
		return soon
	case !step.Until.IsZero():
		after = max(soon, step.Until.Sub(now))
	}
	if !step.Poll {
		return after
	}
	least := 500 * time.Millisecond
	starting := func(m plan.Machine) bool { return !m.Deleting && m.Components != plan.Healthy }
	if (step.Reason == plan.WaitingForJoin || step.Reason == plan.WaitingForHealth) && slices.ContainsFunc(machines, starting) {
		// The wait for etcd would only give way to a wait for the Pods, and those are watched.
		least = 5 * time.Second
	}
	// The longer a wait has lasted, the less a prompt end to it matters.
	return sooner(after, min(max(now.Sub(since)/10, least), 30*time.Second))
}

// sooner returns the shorter of two sleeps, of which zero is the longest.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
