package controlplane

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/upkeep"
)

// memory is what one pass leaves for the next, to save reads, writes and repeated events. No decision rests on it.
// One control plane is never reconciled twice at once, so it needs no lock.
type memory struct {
	uid      types.UID
	pacer    pacer
	results  observe.ResultCache
	upkeep   upkeep.Memory
	contact  contact
	event    lastEvent
	unstored failedStore
	// stagesUnlisted is true if the last try at reading the earlier stages past the cache failed.
	stagesUnlisted bool
	// announced is the last approval that has its event.
	announced approval.Approval
}

// memories holds the memory of each control plane. The zero value is ready for use.
type memories struct {
	mu    sync.Mutex
	byKey map[client.ObjectKey]*memory
}

func (m *memories) of(kcp client.Object, now time.Time) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byKey == nil {
		m.byKey = map[client.ObjectKey]*memory{}
	}
	key := client.ObjectKeyFromObject(kcp)
	if known := m.byKey[key]; known == nil || known.uid != kcp.GetUID() {
		m.byKey[key] = &memory{uid: kcp.GetUID(), contact: contact{firstSeen: now}, event: lastEvent{at: now}}
	}
	return m.byKey[key]
}

func (m *memories) forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byKey, key)
}

// pacerOf returns a control plane's pacer. One that has had no pass gets one that knows nothing, and so filters nothing out.
func (m *memories) pacerOf(key client.ObjectKey) *pacer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.byKey[key]; known != nil {
		return &known.pacer
	}
	return &pacer{}
}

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
