package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// defaultWait bounds a wait whose context has no deadline.
const defaultWait = 10 * time.Minute

// Cluster is a handle on a workload cluster. Each method reads the live objects.
type Cluster struct {
	// Namespace and Name are those of the Cluster object.
	Namespace, Name string

	lab  *Lab
	home *Management
}

// Cluster returns a handle on a Cluster however it was made: from a ClusterClass, say.
func (m *Management) Cluster(namespace, name string) *Cluster {
	return &Cluster{Namespace: namespace, Name: name, lab: m.lab, home: m}
}

// Home returns the management cluster that holds the Cluster object.
func (c *Cluster) Home() *Management { return c.home }

// Key returns the key of the Cluster object.
func (c *Cluster) Key() client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: c.Name}
}

// Object returns the Cluster object.
func (c *Cluster) Object(ctx context.Context) (*clusterv1.Cluster, error) {
	cluster := &clusterv1.Cluster{}
	return cluster, c.home.Client.Get(ctx, c.Key(), cluster)
}

// KCP returns the cluster's KubeadmControlPlane.
func (c *Cluster) KCP(ctx context.Context) (*controlplanev1.KubeadmControlPlane, error) {
	cluster, err := c.Object(ctx)
	if err != nil {
		return nil, err
	}
	kcp := &controlplanev1.KubeadmControlPlane{}
	return kcp, c.home.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}, kcp)
}

// Patch sends the change that mutate makes to the KubeadmControlPlane as a merge patch.
func (c *Cluster) Patch(ctx context.Context, mutate func(*controlplanev1.KubeadmControlPlane)) error {
	kcp, err := c.KCP(ctx)
	if err != nil {
		return err
	}
	before := kcp.DeepCopy()
	mutate(kcp)
	return c.home.Client.Patch(ctx, kcp, client.MergeFrom(before))
}

// SetPaused pauses or resumes the Cluster. Its controllers notice a moment later.
func (c *Cluster) SetPaused(ctx context.Context, paused bool) error {
	cluster, err := c.Object(ctx)
	if err != nil {
		return err
	}
	before := cluster.DeepCopy()
	cluster.Spec.Paused = &paused
	return c.home.Client.Patch(ctx, cluster, client.MergeFrom(before))
}

// Machines returns the control-plane Machines, deleting ones included, oldest first.
func (c *Cluster) Machines(ctx context.Context) ([]clusterv1.Machine, error) {
	return c.machines(ctx, true)
}

// Workers returns the other Machines, deleting ones included, oldest first.
func (c *Cluster) Workers(ctx context.Context) ([]clusterv1.Machine, error) {
	return c.machines(ctx, false)
}

func (c *Cluster) machines(ctx context.Context, controlPlane bool) ([]clusterv1.Machine, error) {
	var list clusterv1.MachineList
	if err := c.home.Client.List(ctx, &list, c.selection()); err != nil {
		return nil, err
	}
	machines := slices.DeleteFunc(list.Items, func(m clusterv1.Machine) bool { return isControlPlane(&m) != controlPlane })
	slices.SortFunc(machines, func(a, b clusterv1.Machine) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return machines, nil
}

// selection lists the objects that carry the cluster's label.
func (c *Cluster) selection() *client.ListOptions {
	return (&client.ListOptions{}).ApplyOptions([]client.ListOption{
		client.InNamespace(c.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: c.Name},
	})
}

func isControlPlane(machine *clusterv1.Machine) bool {
	return metav1.HasLabel(machine.ObjectMeta, clusterv1.MachineControlPlaneLabel)
}

// Names returns the names of Machines, in order.
func Names(machines []clusterv1.Machine) []string {
	names := make([]string, len(machines))
	for i := range machines {
		names[i] = machines[i].Name
	}
	return names
}

// Settled returns nil if the controller has seen the latest spec and the control plane has exactly its
// replicas, all up to date and ready, with none deleting. Otherwise the error says what is missing.
func (c *Cluster) Settled(ctx context.Context) error {
	kcp, err := c.KCP(ctx)
	if err != nil {
		return err
	}
	machines, err := c.Machines(ctx)
	if err != nil {
		return err
	}
	want, status := ptr.Deref(kcp.Spec.Replicas, 1), kcp.Status
	replicas, upToDate, ready := ptr.Deref(status.Replicas, 0), ptr.Deref(status.UpToDateReplicas, 0), ptr.Deref(status.ReadyReplicas, 0)
	switch {
	case status.ObservedGeneration != kcp.Generation:
		return fmt.Errorf("generation %d is not observed yet%s", kcp.Generation, conditionMessages(kcp))
	case len(machines) != int(want) || replicas != want || upToDate != want || ready != want:
		return fmt.Errorf("want %d Machines, have %d; status has %d, with %d up to date and %d ready%s",
			want, len(machines), replicas, upToDate, ready, conditionMessages(kcp))
	}
	for _, machine := range machines {
		if !machine.DeletionTimestamp.IsZero() {
			return fmt.Errorf("the Machine %s is deleting", machine.Name)
		}
		for _, condition := range []string{clusterv1.MachineUpToDateCondition, clusterv1.MachineReadyCondition} {
			if !meta.IsStatusConditionTrue(machine.Status.Conditions, condition) {
				return fmt.Errorf("the Machine %s is not %s", machine.Name, condition)
			}
		}
	}
	return nil
}

func conditionMessages(kcp *controlplanev1.KubeadmControlPlane) string {
	var text []byte
	for _, condition := range kcp.Status.Conditions {
		if condition.Message != "" {
			text = fmt.Appendf(text, "\n%s=%s (%s): %s", condition.Type, condition.Status, condition.Reason, condition.Message)
		}
	}
	return string(text)
}

// WaitSettled waits until Settled returns nil: for ten minutes, unless the context has a deadline.
func (c *Cluster) WaitSettled(ctx context.Context) error {
	return c.waitFor(ctx, "settle", c.Settled)
}

// Delete deletes the Cluster, even if it is held or protected, and waits until it is gone.
func (c *Cluster) Delete(ctx context.Context) error {
	if err := c.BeginDeletion(ctx); err != nil {
		return err
	}
	if err := c.waitFor(ctx, "go", func(ctx context.Context) error {
		cluster, err := c.Object(ctx)
		if err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it still exists: %v", meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.DeletingCondition))
	}); err != nil {
		return err
	}
	return c.lab.kill(externalEtcdName(c.Key()))
}

// waitFor polls check until it returns nil, and gives up early if one of the lab's processes crashes.
func (c *Cluster) waitFor(ctx context.Context, goal string, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultWait)
		defer cancel()
	}
	var reason error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			reason = err
		}
		if err := cmp.Or(ctx.Err(), c.lab.Crashed()); err != nil {
			return fmt.Errorf("waiting for cluster %s to %s: %w", c.Name, goal, errors.Join(err, reason))
		}
		select {
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
}
