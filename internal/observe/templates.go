package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
)

const templateField = "spec.machineTemplate.spec.infrastructureRef"

// template reads an infrastructure machine template, or says why there is none to clone.
func (o *Observer) template(
	ctx context.Context, state *State, ref clusterv1.ContractVersionedObjectReference,
) (_ *unstructured.Unstructured, problem string) {
	apiVersion, err := upstream.APIVersion(ctx, o.Cached, ref.GroupKind())
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Sprintf("the kind %q is not installed: correct %s, or install its provider", ref.GroupKind(), templateField)
	case err != nil:
		return nil, state.cannotRead(ctx, fmt.Sprintf("the CRD of the kind %q in %s", ref.GroupKind(), templateField), err)
	}

	template, key := &unstructured.Unstructured{}, client.ObjectKey{Namespace: state.KCP.Namespace, Name: ref.Name}
	template.SetAPIVersion(apiVersion)
	template.SetKind(ref.Kind)
	if ref.APIGroup == clusterv1.GroupVersionInfrastructure.Group {
		err = o.get(ctx, key, template)
	} else {
		// Keelson may have no rights in another group, and a cache without them blocks instead of failing.
		err = o.Live.Get(ctx, key, template)
	}
	switch _, clonable, _ := unstructured.NestedFieldNoCopy(template.Object, "spec", "template"); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Sprintf("%s %s does not exist: create it, or name another in %s", ref.Kind, ref.Name, templateField)
	case err != nil:
		return nil, state.cannotRead(ctx, ref.Kind+" "+ref.Name, err)
	case !clonable:
		return nil, fmt.Sprintf("%s %s has no spec.template: name a machine template in %s", ref.Kind, ref.Name, templateField)
	}
	return template, ""
}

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
