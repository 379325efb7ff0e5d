package observe

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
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

// ActiveLease finds a Lease with this name, in any namespace, that has not run out. Upstream never releases its own.
func ActiveLease(ctx context.Context, reader client.Reader, name string) (Lease, bool, error) {
	var leases coordinationv1.LeaseList
	if err := reader.List(ctx, &leases, client.MatchingFields{"metadata.name": name}); err != nil {
		return Lease{}, false, fmt.Errorf("looking for the Lease %s: %w", name, err)
	}
	for _, lease := range leases.Items {
		if expires := Expiry(&lease); time.Now().Before(expires) {
			return Lease{Key: client.ObjectKeyFromObject(&lease), Expires: expires}, true, nil
		}
	}
	return Lease{}, false, nil
}

// Expiry returns when a Lease runs out, or zero if nobody holds it.
func Expiry(lease *coordinationv1.Lease) time.Time {
	if lease.Spec.RenewTime == nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
}
