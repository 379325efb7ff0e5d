package webhooks

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/webhooks/preview"
)

// Preview describes what an accepted change of a control plane's spec will do. Its lines become warnings.
type Preview func(context.Context, preview.Edit) []string

// addPreview never stands in an edit's way: a preview that fails or is late gives way to a warning that says so.
func (f *findings) addPreview(ctx context.Context, describe Preview, edit preview.Edit) {
	if len(f.refusals) > 0 || describe == nil {
		return
	}
	lines, err := limit.Time(ctx, func() ([]string, error) { return describe(ctx, edit), nil })
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Accepted an edit without its preview", "cause", err.Error())
		lines = preview.Unknown(edit.Before, edit.After)
	}
	f.warnings = append(f.warnings, lines...)
}
