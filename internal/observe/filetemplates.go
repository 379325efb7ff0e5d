package observe

import (
	"cmp"
	"context"
	"errors"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
)

// fileTemplates finds out whether the templated files of the spec and of the admitted revision can be rendered.
// It comes after referencedSecrets, and takes a Secret that was not read for empty.
func (s *State) fileTemplates(ctx context.Context) {
	s.checkFileTemplates(ctx, s.Spec, &s.Observation.Spec)
	s.checkFileTemplates(ctx, s.Admitted, &s.Observation.Admitted)
}

func (s *State) checkFileTemplates(ctx context.Context, r revision.Revision, summary *plan.Revision) {
	secretContent := func(from bootstrapv1.SecretFileSource) ([]byte, error) {
		return s.Secrets.Content(keptsecret.Reference{Secret: from.Name, Key: from.Key}), nil
	}
	err := filetemplate.Check(ctx, s.KCP.Namespace, r.KubeadmConfigSpec.Files, secretContent, summary.Version)
	// Which templates are valid is for the bootstrap provider to say, unless Keelson renders them in its place.
	renderedHere := r.Version != s.Spec.Version
	switch fault, faulty := errors.AsType[*filetemplate.Fault](err); {
	case faulty && (fault.OverLimit || renderedHere):
		summary.Unbuildable = cmp.Or(summary.Unbuildable, fault.Text)
	case !faulty && err != nil:
		summary.Unbuildable = cmp.Or(summary.Unbuildable, s.cannotRead(ctx, "The output of the templated files", err))
	}
}
