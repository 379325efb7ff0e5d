package adversary

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/test/twins"
)

// bounds are how many edits and approvals a story may have.
type bounds struct{ edits, approvals int }

// step is a state, and the shortest story that leads to it.
type step struct {
	world world
	story []string
}

// beginnings are a settled control plane in a freeze, and the same with a change that waits.
func beginnings(ctx context.Context) ([]step, error) {
	w := newControlPlane()
	for last := ""; last != w.key(); {
		last, w = w.key(), w.clone()
		if _, err := w.pass(ctx, func(*plan.Observation) {}); err != nil {
			return nil, err
		}
	}
	w.Frozen = true
	pending := w.clone()
	setFile(twins.Reviewed)(&pending)
	return []step{{w, []string{"there is a freeze"}}, {pending, []string{"there is a freeze, and the first twin waits"}}}, nil
}

// explore visits every order of Keelson's passes and people's moves within the bounds. Its error has the story.
func explore(ctx context.Context, limit bounds, distort distortion) (states int, _ error) {
	queue, err := beginnings(ctx)
	if err != nil {
		return 0, err
	}
	seen := map[[sha256.Size]byte]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		reach := func(what string, to world) {
			if key := sha256.Sum256([]byte(to.key())); !seen[key] {
				seen[key] = true
				queue = append(queue, step{to, append(slices.Clip(from.story), what)})
			}
		}
		if err := expand(ctx, from.world, limit, distort, reach); err != nil {
			return len(seen), fmt.Errorf("%s\n%w", strings.Join(from.story, "\n"), err)
		}
	}
	return len(seen), nil
}

func expand(ctx context.Context, from world, limit bounds, distort distortion, reach func(what string, to world)) error {
	next := from.clone()
	did, err := next.pass(ctx, distort)
	if err != nil {
		return fmt.Errorf("in the pass that says %q: %w", did, err)
	}
	reach("Keelson: "+did, next)

	unchanged := from.key()
	for _, happening := range happenings {
		next := from.clone()
		happening.do(&next)
		reach(happening.what, next)
	}
	for _, edit := range edits {
		if from.Edits == limit.edits {
			break
		}
		next := from.clone()
		if edit.do(&next); next.key() != unchanged {
			next.Edits++
			reach("EDIT: "+edit.what, next)
		}
	}
	for _, expedites := range []bool{false, true} {
		if from.Approvals == limit.approvals {
			break
		}
		next := from.clone()
		if err := next.approve(ctx, expedites); err != nil {
			return err
		}
		if next.key() != unchanged {
			next.Approvals++
			reach(fmt.Sprintf("an approver approves (expedited: %t)", expedites), next)
		}
	}
	return nil
}
