package observe

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=clusterroles;clusterrolebindings,verbs=list

// managerNamespaces returns the namespaces in which a control-plane manager can be running: those with a service account
// that may write the status of every control plane. A manager keeps its Lease in its service account's namespace.
//
// Only a cluster administrator can grant that right, and every installer must, whatever names and labels it uses.
func managerNamespaces(ctx context.Context, live client.Reader) (sets.Set[string], error) {
	var roles rbacv1.ClusterRoleList
	if err := live.List(ctx, &roles); err != nil {
		return nil, fmt.Errorf("listing ClusterRoles: %w", err)
	}
	var bindings rbacv1.ClusterRoleBindingList
	if err := live.List(ctx, &bindings); err != nil {
		return nil, fmt.Errorf("listing ClusterRoleBindings: %w", err)
	}
	managerRoles, namespaces := sets.New[string](), sets.New[string]()
	for _, role := range roles.Items {
		if slices.ContainsFunc(role.Rules, writesControlPlaneStatus) {
			managerRoles.Insert(role.Name)
		}
	}
	for _, binding := range bindings.Items {
		for _, subject := range binding.Subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && managerRoles.Has(binding.RoleRef.Name) {
				namespaces.Insert(subject.Namespace)
			}
		}
	}
	return namespaces, nil
}

func writesControlPlaneStatus(rule rbacv1.PolicyRule) bool {
	return len(rule.ResourceNames) == 0 &&
		sets.New(rule.APIGroups...).HasAny(rbacv1.APIGroupAll, controlplanev1.GroupVersion.Group) &&
		sets.New(rule.Resources...).HasAny(rbacv1.ResourceAll, "*/status", "kubeadmcontrolplanes/status") &&
		sets.New(rule.Verbs...).HasAny(rbacv1.VerbAll, "patch")
}
