package controlplane

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// lateWrite is how long a write that went unanswered may still land: the API server's request timeout.
const lateWrite = time.Minute

// slots makes taking a slot atomic. The slots themselves are annotations, and so outlast the process.
type slots struct {
	sync.Mutex
	// unanswered holds the time of each attempt whose outcome is not known.
	unanswered map[client.ObjectKey]time.Time
}

func (r *reconciler) updateRecord(ctx context.Context, state *observe.State, step plan.Step) (plan.Step, error) {
	none := plan.Replacement{}
	if state.Observation.Record.Replacement != none || step.Record.Replacement == none {
		return step, r.writeRecord(ctx, state, step.Record)
	}

	r.slots.Lock()
	defer r.slots.Unlock()
	maps.DeleteFunc(r.slots.unanswered, func(_ client.ObjectKey, at time.Time) bool { return time.Since(at) > lateWrite })
	r.observer.ConfirmSlots(ctx, state, slices.Collect(maps.Keys(r.slots.unanswered)))
	if step = plan.Next(state.Observation); step.Action != plan.UpdateRecord {
		// The slot went to another. Whatever is to be done instead is for the next pass, outside the lock.
		step.Action, step.Reason, step.Until = plan.Wait, plan.Bookkeeping, time.Now().Add(time.Second)
		return step, nil
	}
	err := r.writeRecord(ctx, state, step.Record)
	if err != nil && !refused(err) {
		r.slots.unanswered[client.ObjectKeyFromObject(state.KCP)] = time.Now()
	}
	return step, err
}

func (r *reconciler) writeRecord(ctx context.Context, state *observe.State, record plan.Record) error {
	// The Secret comes first, so that a crash cannot leave the annotation without it. But every step waits for
	// the record, so a Secret that cannot be written must not stop it: upkeep tries again, and reports the failure.
	if record.Admitted != state.Observation.Record.Admitted {
		if err := state.History.Save(ctx, r.client, state.KCP, state.Cluster.Name, state.Revision(record.Admitted)); err != nil {
			log.FromContext(ctx).Error(err, "Admitting a revision that is not stored yet")
		}
	}
	return r.patchControlPlane(ctx, state, func(kcp *controlplanev1.KubeadmControlPlane) { observe.WriteRecord(kcp, record) })
}

// refused reports whether an error proves that a write did not happen and never will.
func refused(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code >= http.StatusBadRequest && status.Status().Code < http.StatusInternalServerError
}
