package lab

import (
	"context"
	"fmt"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Tenant returns the management cluster as the user tenant-NAMESPACE sees it. That user may do anything to Cluster API's
// objects in the namespace, and what the extra rules allow there. Secrets, events and RolloutPolicies are out of reach.
// A namespace has one tenant.
func (l *Lab) Tenant(ctx context.Context, namespace string, extra ...rbacv1.PolicyRule) (*Management, error) {
	if err := l.EnsureNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	user := "tenant-" + namespace
	name := metav1.ObjectMeta{Namespace: namespace, Name: user}
	role := &rbacv1.Role{ObjectMeta: name, Rules: append([]rbacv1.PolicyRule{{
		APIGroups: []string{clusterv1.GroupVersion.Group, controlplanev1.GroupVersion.Group, bootstrapv1.GroupVersion.Group, infrastructureGroup},
		Resources: []string{rbacv1.ResourceAll},
		Verbs:     []string{rbacv1.VerbAll},
	}}, extra...)}
	binding := &rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: user},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}
	for _, object := range []client.Object{role, binding} {
		if err := l.Client.Create(ctx, object); err != nil {
			return nil, fmt.Errorf("granting %s its rights: %w", user, err)
		}
	}

	// The API server reads its tokens only when it starts, so the tenant's kubeconfig impersonates.
	kubeconfig, err := clientcmd.LoadFromFile(l.Kubeconfig)
	if err != nil {
		return nil, err
	}
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	current.Namespace, kubeconfig.AuthInfos[current.AuthInfo].Impersonate = namespace, user
	if err := clientcmd.WriteToFile(*kubeconfig, l.kubeconfigOf(user)); err != nil {
		return nil, err
	}
	tenant, err := l.connect(l.kubeconfigOf(user))
	if err != nil {
		return nil, err
	}
	// The authorizer learns of new rights from a cache.
	return tenant, retry.OnError(wait.Backoff{Steps: 100, Duration: 100 * time.Millisecond}, apierrors.IsForbidden, func() error {
		return tenant.Client.List(ctx, &clusterv1.ClusterList{}, client.InNamespace(namespace))
	})
}
