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

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
)

// referencedSecrets finds out whether the Secrets that the spec and the admitted revision refer to are there, or can be put back.
// The copies may come from a cache: a stale answer only delays a restore, and nothing is built or deleted until the original exists.
func (o *Observer) referencedSecrets(ctx context.Context, state *State) {
	s := &state.Observation
	// The copies are read even if nothing refers to a Secret, since some may be left of an edit that was reverted.
	var err error
	state.Secrets, err = keptsecret.ReadCopies(ctx, o.Cached, state.KCP, state.secretKeysInUse())
	// Only a user of the plugin lacks the right, and that says nothing of a Secret. A manager without it reads no CA, and so builds nothing.
	if err != nil && !apierrors.IsForbidden(err) {
		state.cannotRead(ctx, "The copies of referenced Secrets", err)
	}
	o.checkSecrets(ctx, state, state.Spec, &s.Spec)
	o.checkSecrets(ctx, state, state.Admitted, &s.Admitted)
	changed := state.Secrets.Changed(state.Machines)
	for i := range s.Machines {
		s.Machines[i].ChangedSecrets = changed[s.Machines[i].Name]
	}
}

// secretKeysInUse includes what the stored revisions refer to, so that undo works, and what the Machines booted with.
func (s *State) secretKeysInUse() (references []keptsecret.Reference) {
	revisions := []revision.Revision{s.Spec, s.Admitted, s.Fallback}
	for _, stored := range s.History {
		revisions = append(revisions, stored.Revision)
	}
	for i := range revisions {
		references = append(references, keptsecret.References(&revisions[i].KubeadmConfigSpec)...)
	}
	for _, m := range s.Machines {
		if m.Config != nil {
			references = append(references, keptsecret.References(&m.Config.Spec)...)
		}
	}
	return references
}

func (o *Observer) checkSecrets(ctx context.Context, state *State, r revision.Revision, summary *plan.Revision) {
	const orCorrect = ", or correct the contentFrom or passwdFrom that names it"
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
			escaped := strings.Trim(strconv.Quote(reference.Secret), `"`)
			problem = fmt.Sprintf("Secret %s does not exist: create it with the key %q"+orCorrect, escaped, reference.Key)
		case keptsecret.NoKey:
			problem = fmt.Sprintf("Secret %s has no key %q: add it"+orCorrect, reference.Secret, reference.Key)
		}
		summary.Unbuildable = cmp.Or(summary.Unbuildable, problem)
	}
}
