package controlplane

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// tendSecrets puts back, or removes again, the Secrets that the Decision names.
func (r *reconciler) tendSecrets(ctx context.Context, state *observe.State, work plan.SecretWork) (err error) {
	secrets := r.keeper.Secrets(state)
	if work.RemoveRestored {
		return secrets.RemoveRestored(ctx)
	}
	for _, name := range work.Restore {
		failure := secrets.Restore(ctx, name)
		if err = errors.Join(err, failure); failure == nil {
			r.event(ctx, state.KCP, corev1.EventTypeNormal, "RestoredSecret", "Put back Secret "+name+" from Keelson's copy, because a new Machine needs it")
		}
	}
	return err
}
