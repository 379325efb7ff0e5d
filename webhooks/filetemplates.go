package webhooks

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/repair/filetemplate"
)

// checkFileTemplates refuses templated files that pass a limit. It takes a nil before on a create.
func (f *findings) checkFileTemplates(ctx context.Context, before, after *controlplanev1.KubeadmControlPlane) error {
	fault, err := newTemplateFault(ctx, before, after)
	if fault != nil {
		f.refuse(field.Forbidden(specPath.Child("kubeadmConfigSpec", "files"), fault.Text))
	}
	return err
}

// checkFileTemplatesOfSteps refuses an upgrade that would stop at a step for which checkFileTemplates refuses the control plane.
func (f *findings) checkFileTemplatesOfSteps(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane,
	steps []*controlplanev1.KubeadmControlPlane) error {
	for _, step := range steps {
		fault, err := newTemplateFault(ctx, kcp, step)
		if fault != nil {
			f.refuse(field.Forbidden(topologyVersionPath, fmt.Sprintf("at %s, in what the ClusterClass gives, %s", step.Spec.Version, fault)))
		}
		if fault != nil || err != nil {
			return err
		}
	}
	return nil
}

// newTemplateFault leaves out the fault of files that are stored already, so that it blocks no other edit.
func newTemplateFault(ctx context.Context, before, after *controlplanev1.KubeadmControlPlane) (*filetemplate.Fault, error) {
	if before != nil && equality.Semantic.DeepEqual(before.Spec.KubeadmConfigSpec.Files, after.Spec.KubeadmConfigSpec.Files) {
		if before.Spec.Version == after.Spec.Version {
			return nil, nil
		}
		if stored, err := templateFault(ctx, before); stored != nil || err != nil {
			return nil, err
		}
	}
	return templateFault(ctx, after)
}

// templateFault leaves a template in a Secret to the controller, since that can change with no edit of the control plane.
func templateFault(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (*filetemplate.Fault, error) {
	version, _ := parseVersion(kcp.Spec.Version) // The stock check refuses one that does not parse.
	err := filetemplate.Check(ctx, kcp.Namespace, kcp.Spec.KubeadmConfigSpec.Files, nil, version)
	fault, faulty := errors.AsType[*filetemplate.Fault](err)
	switch {
	case !faulty:
		return nil, err
	case fault.OverLimit:
		return fault, nil
	}
	// Which templates are valid is for the bootstrap provider to say.
	return nil, nil
}
