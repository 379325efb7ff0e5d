package plugin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// Rights is a client for a user who may see only one namespace's Cluster API objects. It does without CRDs, and
// notes what else the user was denied, so that the plugin can say what it cannot tell.
type Rights struct {
	client.WithWatch
	// PoliciesHidden is set once the RolloutPolicies were denied, and peersHidden once other control planes or Clusters were.
	PoliciesHidden, peersHidden atomic.Bool
	// namespaceHidden is set once a namespace was denied. That matters only if some policy SelectsByNamespace.
	namespaceHidden, SelectsByNamespace atomic.Bool
	// secrets holds a func() bool for each namespace.
	secrets sync.Map
}

// Get implements client.Reader.
func (r *Rights) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	// A denied read of a Secret is what audit rules raise alarms on.
	if _, isSecret := into.(*corev1.Secret); isSecret && !r.ReadsSecrets(ctx, key.Namespace) {
		return apierrors.NewForbidden(corev1.Resource("secrets"), key.Name, errors.New("you may not read Secrets"))
	}
	err := r.WithWatch.Get(ctx, key, into, options...)
	if namespace, ok := into.(*corev1.Namespace); ok && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) {
		// The API server gives this one label to every namespace, and so to one that a plan's input has yet to create.
		namespace.Name, namespace.Labels = key.Name, map[string]string{corev1.LabelMetadataName: key.Name}
		r.namespaceHidden.CompareAndSwap(false, apierrors.IsForbidden(err))
		return nil
	}
	if !apierrors.IsForbidden(err) {
		return err
	}
	if _, isCluster := into.(*clusterv1.Cluster); isCluster {
		r.peersHidden.Store(true)
	}
	if into.GetObjectKind().GroupVersionKind().Kind == "CustomResourceDefinition" {
		return r.describeCRD(key.Name, into)
	}
	return err
}

// List implements client.Reader.
func (r *Rights) List(ctx context.Context, into client.ObjectList, options ...client.ListOption) error {
	err := r.WithWatch.List(ctx, into, options...)
	byNamespace := func(p v1alpha1.RolloutPolicy) bool { return p.Spec.NamespaceSelector != nil }
	if policies, ok := into.(*v1alpha1.RolloutPolicyList); ok && slices.ContainsFunc(policies.Items, byNamespace) {
		r.SelectsByNamespace.Store(true)
	}
	if apierrors.IsForbidden(err) {
		switch into.(type) {
		case *v1alpha1.RolloutPolicyList:
			r.PoliciesHidden.Store(true)
		case *controlplanev1.KubeadmControlPlaneList, *clusterv1.ClusterList:
			r.peersHidden.Store(true)
		}
	}
	return err
}

// describeCRD gives a CRD that this user may not read the labels that Cluster API wants from it: which API version
// speaks which contract. Discovery is open to everyone, and its preferred version stands in for the newest contract's.
func (r *Rights) describeCRD(name string, crd client.Object) error {
	resource, group, _ := strings.Cut(name, ".")
	kind, err := r.RESTMapper().KindFor(schema.GroupVersionResource{Group: group, Resource: resource})
	if meta.IsNoMatchError(err) {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "customresourcedefinitions"}, name)
	}
	contracts := map[string]string{clusterv1.GroupVersion.String(): kind.Version}
	if group == ControlPlaneKind.Group {
		contracts = map[string]string{ClusterKind.Group + "/v1beta1": "v1beta1", ClusterKind.Group + "/v1beta2": "v1beta2"}
	}
	crd.SetName(name)
	crd.SetLabels(contracts)
	return err
}

// ReadsSecrets reports whether the user may list a namespace's Secrets. If the question fails, the read itself will tell.
func (r *Rights) ReadsSecrets(ctx context.Context, namespace string) bool {
	if namespace != "" && r.ReadsSecrets(ctx, "") {
		return true
	}
	first, _ := r.secrets.LoadOrStore(namespace, sync.OnceValue(func() bool {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "list", Resource: "secrets"}
		return r.Create(ctx, review, client.DryRunAll) != nil || review.Status.Allowed
	}))
	allowed, ok := first.(func() bool)
	return ok && allowed()
}

// HiddenGates says why this user cannot tell all the gates of a control plane. It is empty if they can.
func (r *Rights) HiddenGates(fleet plan.Fleet) string {
	sharedWithPeers := func(p policy.Policy) bool { return p.MaxConcurrent > 0 || p.ProgressDeadline > 0 || p.After != "" }
	switch {
	case r.PoliciesHidden.Load():
		return "you may not read RolloutPolicies"
	case r.namespaceHidden.Load() && r.SelectsByNamespace.Load():
		return "you may not read the labels of its namespace, which a RolloutPolicy selects by"
	case r.peersHidden.Load() && slices.ContainsFunc(fleet.Policies, sharedWithPeers):
		return "you may not read the other control planes that share its RolloutPolicies"
	}
	return ""
}
