package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
)

// election is this process's part in leader election. controller-runtime would keep its identity to itself.
type election struct {
	lease    client.ObjectKey
	identity string
}

// newElection returns nil without --leader-elect.
func newElection(o *options) (*election, error) {
	if !o.leaderElect {
		return nil, nil
	}
	namespace := os.Getenv("POD_NAMESPACE")
	if namespace == "" {
		return nil, errors.New("--leader-elect has no namespace for its Lease: set POD_NAMESPACE")
	}
	host, err := os.Hostname()
	lease := client.ObjectKey{Namespace: namespace, Name: observe.KeelsonLease}
	return &election{lease: lease, identity: host + "_" + string(uuid.NewUUID())}, err
}

func (e *election) lock(config *rest.Config, o *options) (resourcelock.Interface, error) {
	if e == nil {
		return nil, nil
	}
	return resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, e.lease.Namespace, e.lease.Name,
		resourcelock.ResourceLockConfig{Identity: e.identity}, config, o.renewDeadline)
}

// check fails if the Lease names another, or another may take it.
// A leader that was frozen and replaced runs on for the whole renew deadline.
func (e *election) check(ctx context.Context, live client.Reader) error {
	if e == nil {
		return nil
	}
	lease := &coordinationv1.Lease{}
	if err := live.Get(ctx, e.lease, lease); err != nil {
		return fmt.Errorf("confirming that this manager still leads: %w", err)
	}
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != e.identity {
		return fmt.Errorf("this manager no longer leads: the Lease %s is held by %q", e.lease, holder)
	}
	if !observe.Expiry(lease).After(time.Now()) {
		return fmt.Errorf("this manager no longer leads: the Lease %s has run out", e.lease)
	}
	return nil
}
