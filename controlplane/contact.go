package controlplane

import (
	"cmp"
	"time"
)

// contact is how this process has fared in reaching one workload cluster.
type contact struct {
	firstSeen    time.Time
	everAnswered bool
	// silentSince is the first of the passes in a row in which the cluster did not answer.
	silentSince time.Time
}

// silence notes a pass, and returns how long the cluster has failed to answer. Time in which nobody asked does not count.
func (c *contact) silence(answered bool, now time.Time) time.Duration {
	if answered {
		c.everAnswered, c.silentSince = true, time.Time{}
		return 0
	}
	c.silentSince = cmp.Or(c.silentSince, now)
	return now.Sub(c.silentSince)
}

// reconnecting reports whether a silence may only be that of a new process. A large fleet takes a while to connect to,
// and until then the wait that a control plane is really in cannot be seen.
func (c *contact) reconnecting(now time.Time) bool {
	return !c.everAnswered && now.Sub(c.firstSeen) <= time.Minute
}
