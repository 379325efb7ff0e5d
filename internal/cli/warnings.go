package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

type warningsKey struct{}

// collectWarnings returns a context whose requests, made one at a time, add the API server's warnings to a list.
func collectWarnings(ctx context.Context, into *[]string) context.Context {
	return context.WithValue(ctx, warningsKey{}, into)
}

// warningRouter keeps warnings off the terminal until they have been redacted and escaped.
type warningRouter struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (warningRouter) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if into, ok := ctx.Value(warningsKey{}).(*[]string); ok && !isPreview(text) && !slices.Contains(*into, text) {
		*into = append(*into, text)
	}
}

// isPreview recognizes the admission preview. The plugin says the same, and also knows the rest of its input, without
// which the preview can name the wrong revision to approve.
func isPreview(warning string) bool {
	return strings.HasPrefix(warning, "this edit ") || strings.HasPrefix(warning, "the rollout ") || strings.HasPrefix(warning, plan.WorkerNotePrefix) ||
		strings.Contains(warning, v1alpha1.ApprovedRevisionAnnotation+"=") || strings.Contains(warning, "--revision")
}
