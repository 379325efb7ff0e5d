package observe

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The names of the two managers' leader-election Leases.
const (
	UpstreamLease = "kubeadm-control-plane-manager-leader-election-capi"
	KeelsonLease  = "keelson-control-plane-manager-leader-election"
)

// Lease is a Lease that is being renewed.
type Lease struct {
	Key     client.ObjectKey
	Expires time.Time
}

// ActiveLease is LeaseFinder.Active for a caller that asks once.
func ActiveLease(ctx context.Context, reader client.Reader, name string) (Lease, bool, error) {
	return (&LeaseFinder{Live: reader}).Active(ctx, reader, name)
}

// namespacesFreshFor is less than a manager takes from being given its rights to its first step.
const namespacesFreshFor = 5 * time.Second

// LeaseFinder tells the Lease of a control-plane manager from one of the same name that a tenant has made.
type LeaseFinder struct {
	// Live reads the cluster's RBAC, which no cache holds.
	Live client.Reader

	// The namespaces are kept for a moment, or a tenant's Lease would add two lists to every pass of every control plane.
	mutex      sync.Mutex
	namespaces sets.Set[string]
	readAt     time.Time
}

// Active finds a Lease with this name that has not run out, in any namespace that has a manager. Upstream never releases its own.
func (f *LeaseFinder) Active(ctx context.Context, reader client.Reader, name string) (Lease, bool, error) {
	var leases coordinationv1.LeaseList
	if err := reader.List(ctx, &leases, client.MatchingFields{"metadata.name": name}); err != nil {
		return Lease{}, false, fmt.Errorf("looking for the Lease %s: %w", name, err)
	}
	for _, lease := range leases.Items {
		key, expires := client.ObjectKeyFromObject(&lease), Expiry(&lease)
		if !time.Now().Before(expires) {
			continue
		}
		counts, err := f.hasManager(ctx, lease.Namespace)
		if err != nil {
			return Lease{}, false, fmt.Errorf("finding out whether a control-plane manager can have written the Lease %s: %w", key, err)
		}
		if counts {
			return Lease{Key: key, Expires: expires}, true, nil
		}
	}
	return Lease{}, false, nil
}

func (f *LeaseFinder) hasManager(ctx context.Context, namespace string) (bool, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if time.Since(f.readAt) >= namespacesFreshFor {
		namespaces, err := managerNamespaces(ctx, f.Live)
		if err != nil {
			return false, err
		}
		f.namespaces, f.readAt = namespaces, time.Now()
	}
	return f.namespaces.Has(namespace), nil
}

// Expiry returns when a Lease runs out, or zero if nobody holds it.
func Expiry(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
}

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
