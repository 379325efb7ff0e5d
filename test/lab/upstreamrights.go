package lab

import (
	"context"
	"fmt"
	"path/filepath"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab/manifests"
)

// GrantUpstreamRights binds upstream's own ClusterRole to a service account in a namespace, as installing upstream there does.
// The lab's upstream runs as another user, but Keelson heeds a Lease only in such a namespace.
func (l *Lab) GrantUpstreamRights(ctx context.Context, namespace string) error {
	file := filepath.Join(l.UpstreamDir(), "controlplane/kubeadm/config/rbac/role.yaml")
	roles, err := manifests.Read[rbacv1.ClusterRole](file, "ClusterRole")
	if err != nil {
		return err
	}
	if len(roles) != 1 {
		return fmt.Errorf("%s has %d ClusterRoles, and the lab expects one", file, len(roles))
	}
	role := roles[0]
	role.Name = namespace + "-upstream-manager"
	if err := l.Client.Create(ctx, role); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating upstream's ClusterRole: %w", err)
	}
	return client.IgnoreAlreadyExists(l.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "manager"}},
	}))
}
