package observe

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// cannotRead notes a failed read, and returns its cause for the Observation. The error's own text goes only to the
// log: it can differ at each try, and a status that followed it would be written without end.
func (s *State) cannotRead(ctx context.Context, what string, err error) string {
	s.ReadErrors = append(s.ReadErrors, err)
	log.FromContext(ctx).Error(err, "A read failed, and whatever needs its answer waits", "what", what)
	if apierrors.IsForbidden(err) {
		return fmt.Sprintf("%s cannot be read, for want of rights: grant them in RBAC", what)
	}
	return fmt.Sprintf("%s cannot be read: the manager's log has the cause", what)
}
