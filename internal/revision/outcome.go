package revision

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
)

// outcomeAnnotation, on a revision's Secret, holds a plan.Outcome and its time. The Secret's data stays as it was written.
const outcomeAnnotation = "keelson.cluster.x-k8s.io/outcome"

// Outcome returns how the revision's rollout last fared, and when. Either may be unknown.
func (s Stored) Outcome() (plan.Outcome, time.Time) {
	if s.Secret == nil {
		return plan.NoOutcome, time.Time{}
	}
	word, when, _ := strings.Cut(s.Secret.Annotations[outcomeAnnotation], " ")
	at, _ := time.Parse(time.RFC3339, when)
	return plan.Outcome(word), at
}

// NoteOutcome stores a revision's outcome, if there is one and it has changed.
func (h History) NoteOutcome(ctx context.Context, writer client.Writer, name string, outcome plan.Outcome, at time.Time) error {
	stored, found := h.Find(name)
	if last, _ := stored.Outcome(); !found || outcome == plan.NoOutcome || outcome == last {
		return nil
	}
	noted := stored.Secret.DeepCopy()
	metav1.SetMetaDataAnnotation(&noted.ObjectMeta, outcomeAnnotation, string(outcome)+" "+at.UTC().Format(time.RFC3339))
	if err := writer.Patch(ctx, noted, client.MergeFrom(stored.Secret)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("noting the outcome of revision %s: %w", name, err)
	}
	return nil
}
