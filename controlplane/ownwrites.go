package controlplane

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownWrites spares a pass the work that would only end in a conflict with the last pass's writes.
type ownWrites struct {
	// versions holds the newest resourceVersion seen of the control plane and of each Machine, as of seenAt.
	versions map[types.UID]string
	seenAt   time.Time
	// conflicts counts the passes in a row that lost a race to write.
	conflicts int
}

func (w *ownWrites) saw(now time.Time, objects ...client.Object) {
	w.versions, w.seenAt = map[types.UID]string{}, now
	for _, object := range objects {
		w.versions[object.GetUID()] = object.GetResourceVersion()
	}
}

// aheadOf reports whether the cache has yet to catch up on an object. It says so for a second at most, since after
// a restore of the management cluster's etcd the cache never would.
func (w *ownWrites) aheadOf(cached client.Object, now time.Time) bool {
	order, err := resourceversion.CompareResourceVersion(w.versions[cached.GetUID()], cached.GetResourceVersion())
	return err == nil && order > 0 && now.Sub(w.seenAt) < time.Second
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
