package observe

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/upstream"
)

const templateField = "spec.machineTemplate.spec.infrastructureRef"

// template reads an infrastructure machine template, or says why there is none to clone.
func (o *Observer) template(ctx context.Context, state *State, ref clusterv1.ContractVersionedObjectReference) (_ *unstructured.Unstructured, problem string) {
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
