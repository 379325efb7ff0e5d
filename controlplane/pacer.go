package controlplane

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

const (
	// soon is a requeue that waits for nothing. Zero would mean never.
	soon = time.Millisecond
	// raceRetry is the pause after a write that lost a race, in which the cache gets the winner's.
	raceRetry = 200 * time.Millisecond
	// cachePatience bounds the wait for the cache to show a write. After a restore of the management cluster's etcd it never would.
	cachePatience = time.Second
	// mergeFor is how long a passing state may go unreported, so that the next can share its write.
	mergeFor = 2 * time.Second
	// mergeInRollout takes its place in a sound rollout, where one such state follows another until the end.
	mergeInRollout = 20 * time.Second
	// statusPatience bounds how much longer passes may leave the status to one another. With more work than workers each pass has
	// a step to take, so a whole rollout could otherwise go by unreported.
	statusPatience = 8 * time.Second
)

// pacer decides when one control plane's next pass and next status write are worth their cost. No safety rule rests on it.
// Its atomic fields are those that the watches use too.
type pacer struct {
	// versions has the newest resourceVersion seen of the control plane and of each Machine, as of seenAt.
	versions map[types.UID]string
	seenAt   time.Time
	// action is the last pass's.
	action plan.Action
	// conflicts counts the passes in a row that lost a race to write.
	conflicts int
	// departedNodes are those whose changes wake no pass.
	departedNodes atomic.Pointer[[]string]

	// status is the last that was found stored, or sent to be.
	status atomic.Pointer[controlplanev1.KubeadmControlPlaneStatus]
	// unreportedSince is when the oldest news came that no stored status shows, and heardAt when a watch brought some without waking a pass.
	unreportedSince time.Time
	heardAt         atomic.Pointer[time.Time]
	// isRoutine is true while the stored status says that a rollout is under way, and the last pass has found it sound.
	isRoutine atomic.Bool
	// yielded is true if a pass has left this status to the next, because a Machine changed under it.
	yielded bool
}

// begin must come before a pass reads anything, so that a change which comes after the reading wakes another pass.
func (p *pacer) begin() {
	p.departedNodes.Store(nil)
	if heard := p.heardAt.Swap(nil); heard != nil {
		p.unreportedSince = cmp.Or(p.unreportedSince, *heard)
	}
}

// wrote notes a pass's action, and the objects as that pass left them.
func (p *pacer) wrote(action plan.Action, now time.Time, objects ...client.Object) {
	p.action, p.versions, p.seenAt = action, map[types.UID]string{}, now
	for _, object := range objects {
		p.versions[object.GetUID()] = object.GetResourceVersion()
	}
}

// isStale reports whether the cache lacks a write to an object, so that a pass would only end in a conflict.
func (p *pacer) isStale(cached client.Object, now time.Time) bool {
	order, err := resourceversion.CompareResourceVersion(p.versions[cached.GetUID()], cached.GetResourceVersion())
	return err == nil && order > 0 && now.Sub(p.seenAt) < cachePatience
}

// areStale is isStale for the Machines. It also knows of a create or a delete, neither of which leaves a version to compare.
func (p *pacer) areStale(cached []revision.Machine, now time.Time) bool {
	stale := slices.ContainsFunc(cached, func(m revision.Machine) bool {
		deletion, _ := p.action.(plan.DeleteMachine)
		return p.isStale(m.Machine, now) || (m.Name == deletion.Machine && m.DeletionTimestamp.IsZero())
	})
	if create, created := p.action.(plan.CreateMachine); created {
		stale = stale || !slices.ContainsFunc(cached, func(m revision.Machine) bool { return m.Name == create.Machine })
	}
	return stale && now.Sub(p.seenAt) < cachePatience
}

// routineConflict reports whether an error only means that someone else wrote first. A conflict that keeps coming back is reported.
func (p *pacer) routineConflict(err error) bool {
	if !apierrors.IsConflict(err) {
		p.conflicts = 0
		return false
	}
	p.conflicts++
	return p.conflicts <= 10
}

// mergeWindow returns how long news that nothing waits on may go unreported.
func (p *pacer) mergeWindow() time.Duration {
	if p.isRoutine.Load() {
		return mergeInRollout
	}
	return mergeFor
}

// mayPutOff reports whether a pass may leave the status to the next.
func (p *pacer) mayPutOff(now time.Time) bool {
	p.unreportedSince = cmp.Or(p.unreportedSince, now)
	return now.Sub(p.unreportedSince) < p.mergeWindow()+statusPatience
}

// reported notes the status that a pass has found stored, or is about to write.
func (p *pacer) reported(latest *controlplanev1.KubeadmControlPlaneStatus) {
	p.unreportedSince, p.yielded = time.Time{}, false
	p.status.Store(latest.DeepCopy())
}

// hasDeparted reports whether the last pass found that a Node is of no more interest.
func (p *pacer) hasDeparted(node string) bool {
	return slices.Contains(ptr.Deref(p.departedNodes.Load(), nil), node)
}

// nextLook returns how long the loop may sleep after a step, or a wait that began at since. Zero is until a watch wakes it.
func nextLook(d plan.Decision, machines []plan.Machine, since, now time.Time) (after time.Duration) {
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

// sooner returns the shortest of some sleeps, of which zero is the longest.
func sooner(sleeps ...time.Duration) (shortest time.Duration) {
	for _, sleep := range sleeps {
		if shortest == 0 || (sleep != 0 && sleep < shortest) {
			shortest = sleep
		}
	}
	return shortest
}
