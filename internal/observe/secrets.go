package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/keptsecret"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// referencedSecrets finds out whether the Secrets that the spec and the admitted revision refer to are there, or can be put back.
// The copies may come from a cache: a stale answer only delays a restore, and nothing is built or deleted until the original exists.
func (o *Observer) referencedSecrets(ctx context.Context, state *State) {
	s := &state.Observation
	refers := func(r revision.Revision) bool { return len(keptsecret.References(&r.KubeadmConfigSpec)) > 0 }
	if !refers(state.Spec) && !refers(state.Admitted) && !slices.ContainsFunc(state.History, func(stored revision.Stored) bool { return refers(stored.Revision) }) {
		return
	}
	var err error
	// Only a user of the plugin lacks the right, and that says nothing of a Secret. A manager without it reads no CA, and so builds nothing.
	if state.Secrets, err = keptsecret.ReadCopies(ctx, o.Cached, state.KCP); err != nil && !apierrors.IsForbidden(err) {
		state.cannotRead(ctx, "The copies of referenced Secrets", err)
	}
	o.checkSecrets(ctx, state, state.Spec, &s.Spec)
	o.checkSecrets(ctx, state, state.Admitted, &s.Admitted)
	changed := state.Secrets.Changed(state.Machines)
	for i := range s.Machines {
		s.Machines[i].ChangedSecrets = changed[s.Machines[i].Name]
	}
}

func (o *Observer) checkSecrets(ctx context.Context, state *State, r revision.Revision, summary *plan.Revision) {
	for _, reference := range keptsecret.References(&r.KubeadmConfigSpec) {
		var problem string
		switch err := state.Secrets.ReadOriginal(ctx, o.Live, client.ObjectKey{Namespace: state.KCP.Namespace, Name: reference.Secret}); {
		case apierrors.IsForbidden(err):
			continue
		case err != nil:
			problem = state.cannotRead(ctx, "Secret "+reference.Secret, err)
		}
		summary.RefersToSecrets = true
		switch state.Secrets.Find(reference) {
		case keptsecret.Present, keptsecret.Unread:
		case keptsecret.OnlyKept:
			summary.LostSecrets = slices.Compact(append(summary.LostSecrets, reference.Secret))
		case keptsecret.NoSecret:
			problem = fmt.Sprintf("Secret %s does not exist: create it with the key %q, or correct the contentFrom or passwdFrom that names it", strings.Trim(strconv.Quote(reference.Secret), `"`), reference.Key)
		case keptsecret.NoKey:
			problem = fmt.Sprintf("Secret %s has no key %q: add it, or correct the contentFrom or passwdFrom that names it", reference.Secret, reference.Key)
		}
		summary.Unbuildable = cmp.Or(summary.Unbuildable, problem)
	}
}
