package controlplane

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// memo is what one pass leaves for the next, to save writes and repeated events. No decision rests on it.
// One control plane is never reconciled twice at once, so it needs no lock.
type memo struct {
	uid types.UID
	// versions holds the newest resourceVersion seen of the control plane and of each Machine.
	versions map[types.UID]string
	sawAt    time.Time
	results  observe.ResultCache
	// upkept holds, for each Machine, what its last upkeep went by.
	upkept map[types.UID]upkeepBasis
	// kubeconfigVersion is the resourceVersion of the kubeconfig that was found far from expiry at kubeconfigChecked.
	kubeconfigVersion string
	kubeconfigChecked time.Time
	// status is the last that was computed. The watch reads it too.
	status atomic.Pointer[controlplanev1.KubeadmControlPlaneStatus]
	// yielded is true if the last pass left the status to the next.
	yielded bool
	// statusOwedSince is the first of the passes in a row that computed no status.
	statusOwedSince time.Time
	// said is the message of the last event, and saidAt its time.
	said   string
	saidAt time.Time
	// silentSince is the first of the passes in a row in which the workload cluster did not answer.
	silentSince time.Time
	// unanswered is a Machine whose create may yet land.
	unanswered *clusterv1.Machine
	// expiryRetry is when to try again for a certificate that could not be read.
	expiryRetry time.Time
	// conflicts counts the passes in a row that lost a race to write.
	conflicts int
}

type memos struct {
	mu    sync.Mutex
	byKey map[client.ObjectKey]*memo
}

// reported returns whether a control plane's status is the one that its last pass computed.
func (m *memos) reported(kcp *controlplanev1.KubeadmControlPlane) bool {
	m.mu.Lock()
	known := m.byKey[client.ObjectKeyFromObject(kcp)]
	m.mu.Unlock()
	return known != nil && equality.Semantic.DeepEqual(known.status.Load(), &kcp.Status)
}

func (m *memos) of(kcp client.Object) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := client.ObjectKeyFromObject(kcp)
	if known := m.byKey[key]; known == nil || known.uid != kcp.GetUID() {
		m.byKey[key] = &memo{uid: kcp.GetUID(), saidAt: time.Now()}
	}
	return m.byKey[key]
}

func (m *memos) forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byKey, key)
}

func (m *memo) saw(objects ...client.Object) {
	m.versions, m.sawAt = map[types.UID]string{}, time.Now()
	for _, object := range objects {
		m.versions[object.GetUID()] = object.GetResourceVersion()
	}
}

// aheadOf reports whether the cache has yet to catch up on an object. It says so for a second at most, since after
// a restore of the management cluster's etcd the cache never would.
func (m *memo) aheadOf(cached client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(m.versions[cached.GetUID()], cached.GetResourceVersion())
	return err == nil && order > 0 && time.Since(m.sawAt) < time.Second
}

// noteMachines forgets an unanswered create that has landed.
func (m *memo) noteMachines(machines []revision.Machine) {
	if m.unanswered != nil && slices.ContainsFunc(machines, func(machine revision.Machine) bool { return machine.Name == m.unanswered.Name }) {
		m.unanswered = nil
	}
}

// foundAsLeft reports whether a wait is the first that a new process sees, and so no news. A large fleet takes a while
// to connect to, and until then the wait that its control planes are really in cannot be seen.
func (m *memo) foundAsLeft(step plan.Step, message string) bool {
	if m.said != "" || step.Changes() {
		return false
	}
	if step.Reason != plan.WaitingForConnection || time.Since(m.saidAt) > time.Minute {
		m.said = message
	}
	return true
}

// silence returns how long the workload cluster has failed to answer. Time in which nobody asked does not count.
func (m *memo) silence(answered bool, now time.Time) time.Duration {
	if answered {
		m.silentSince = time.Time{}
		return 0
	}
	m.silentSince = cmp.Or(m.silentSince, now)
	return now.Sub(m.silentSince)
}

// mayPutOffStatus reports whether a pass may leave the status to the next. With more work than workers that one is
// long in coming and has a step to take too, so a whole rollout could go by unreported.
func (m *memo) mayPutOffStatus(now time.Time) bool {
	const patience = 10 * time.Second
	m.statusOwedSince = cmp.Or(m.statusOwedSince, now)
	return now.Sub(m.statusOwedSince) < patience
}

// routineConflict reports whether an error only means that someone else wrote first. One that keeps coming back means more.
func (m *memo) routineConflict(err error) bool {
	if !apierrors.IsConflict(err) {
		m.conflicts = 0
		return false
	}
	m.conflicts++
	return m.conflicts <= 10
}

// nextLook returns how long the loop may sleep if no watch wakes it. Zero is until one does.
func (m *memo) nextLook(step plan.Step) time.Duration {
	if step.Changes() {
		return soon
	}
	var after time.Duration
	if !step.Until.IsZero() {
		after = max(soon, time.Until(step.Until))
	}
	if step.Poll {
		// The longer a wait has lasted, the less a prompt end to it matters.
		interval := min(max(time.Since(m.saidAt)/10, 500*time.Millisecond), 30*time.Second)
		if after == 0 || interval < after {
			after = interval
		}
	}
	return after
}
