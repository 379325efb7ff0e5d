package observe

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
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
