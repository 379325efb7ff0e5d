package controlplane

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// cachePatience bounds the wait for the cache to show a write. After a restore of the management cluster's etcd it never would.
const cachePatience = time.Second

// ownWrites spares a pass the work that would only end in a conflict with the last pass's writes.
type ownWrites struct {
	// versions holds the newest resourceVersion seen of the control plane and of each Machine, as of seenAt.
	versions map[types.UID]string
	seenAt   time.Time
	// action is the last that was taken, at actionAt.
	action   plan.Action
	actionAt time.Time
	// conflicts counts the passes in a row that lost a race to write.
	conflicts int
}

func (w *ownWrites) saw(now time.Time, objects ...client.Object) {
	w.versions, w.seenAt = map[types.UID]string{}, now
	for _, object := range objects {
		w.versions[object.GetUID()] = object.GetResourceVersion()
	}
}

// aheadOf reports whether the cache has yet to catch up on an object.
func (w *ownWrites) aheadOf(cached client.Object, now time.Time) bool {
	order, err := resourceversion.CompareResourceVersion(w.versions[cached.GetUID()], cached.GetResourceVersion())
	return err == nil && order > 0 && now.Sub(w.seenAt) < cachePatience
}

// aheadOfMachines also knows that a create or a delete is missing, neither of which leaves a version to compare.
func (w *ownWrites) aheadOfMachines(cached []revision.Machine, now time.Time) bool {
	if slices.ContainsFunc(cached, func(m revision.Machine) bool { return w.aheadOf(m.Machine, now) }) {
		return true
	}
	var missing bool
	switch action := w.action.(type) {
	case plan.CreateMachine:
		missing = !slices.ContainsFunc(cached, func(m revision.Machine) bool { return m.Name == action.Machine })
	case plan.DeleteMachine:
		missing = slices.ContainsFunc(cached, func(m revision.Machine) bool { return m.Name == action.Machine && m.DeletionTimestamp.IsZero() })
	}
	return missing && now.Sub(w.actionAt) < cachePatience
}

// routineConflict reports whether an error only means that someone else wrote first. A conflict that keeps coming back is reported.
func (w *ownWrites) routineConflict(err error) bool {
	if !apierrors.IsConflict(err) {
		w.conflicts = 0
		return false
	}
	w.conflicts++
	return w.conflicts <= 10
}
