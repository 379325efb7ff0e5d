package controlplane

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/upkeep"
)

// memory is what one pass leaves for the next, to save reads, writes and repeated events. No decision rests on it.
// One control plane is never reconciled twice at once, so only what the watches use too is guarded.
type memory struct {
	uid      types.UID
	results  observe.ResultCache
	upkeep   upkeep.Memory
	writes   ownWrites
	contact  contact
	event    lastEvent
	owed     owedStatus
	unstored failedStore
	// stagesUnlisted is true if the last try at reading the earlier stages past the cache failed.
	stagesUnlisted bool
	// announced is the last approval that has its event.
	announced approval.Approval
	// behind is true from the start of a pass until it finds the last pass's writes in the cache.
	behind atomic.Bool
	// departedNodes are those whose changes wake no pass. A pass that is still reading has none.
	departedNodes atomic.Pointer[[]string]
	// status is the last that was found stored, or sent to be.
	status atomic.Pointer[controlplanev1.KubeadmControlPlaneStatus]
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

// find returns nil for a control plane that has had no pass.
func (m *memories) find(key client.ObjectKey) *memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byKey[key]
}

// awaits reports whether a control plane's status is news to the loop, or a pass has stopped to let the cache catch up.
func (m *memories) awaits(kcp *controlplanev1.KubeadmControlPlane) bool {
	known := m.find(client.ObjectKeyFromObject(kcp))
	return known == nil || known.behind.Load() || !equality.Semantic.DeepEqual(known.status.Load(), &kcp.Status)
}

// hasDeparted reports whether a control plane's last pass found that a Node is of no more interest.
func (m *memories) hasDeparted(key client.ObjectKey, node string) bool {
	known := m.find(key)
	return known != nil && slices.Contains(ptr.Deref(known.departedNodes.Load(), nil), node)
}
