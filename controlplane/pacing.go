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

// nextLook returns how long the loop may sleep after a step, or a wait that began at since. Zero is until a watch wakes it.
func nextLook(d plan.Decision, machines []plan.Machine, since, now time.Time) (after time.Duration) {
	switch d.Action().(type) {
	case plan.UpdateRecord, plan.CreateMachine, plan.DeleteMachine, plan.ReleaseHook:
		// The write comes back through a watch. A pass before that would find the cache behind.
		return cachePatience
	}
	switch {
	case d.Changes():
		return soon
	case !d.Until.IsZero():
		after = max(soon, d.Until.Sub(now))
	}
	if !d.Poll {
		return after
	}
	least := 500 * time.Millisecond
	starting := func(m plan.Machine) bool { return !m.Deleting && m.Components != plan.Healthy }
	if (d.Why().Reason == plan.WaitingForJoin || d.Why().Reason == plan.WaitingForHealth) && slices.ContainsFunc(machines, starting) {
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
