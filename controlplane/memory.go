package controlplane

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/approval"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/upkeep"
)

// memory is what one pass leaves for the next, to save reads, writes and repeated events. No decision rests on it.
// One control plane is never reconciled twice at once, so only the status, which the watch reads too, is guarded.
type memory struct {
	uid      types.UID
	results  observe.ResultCache
	upkeep   upkeep.Memory
	writes   ownWrites
	contact  contact
	event    lastEvent
	owed     owedStatus
	unstored failedStore
	// announced is the last approval that has its event.
	announced approval.Approval
	// status is the last that was computed.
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

// reported returns whether a control plane's status is the one that its last pass computed.
func (m *memories) reported(kcp *controlplanev1.KubeadmControlPlane) bool {
	m.mu.Lock()
	known := m.byKey[client.ObjectKeyFromObject(kcp)]
	m.mu.Unlock()
	return known != nil && equality.Semantic.DeepEqual(known.status.Load(), &kcp.Status)
}
