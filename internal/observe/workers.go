package observe

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

// workers lists what must be deleted before the control plane is.
func (o *Observer) workers(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	var machines clusterv1.MachineList
	var pools clusterv1.MachinePoolList
	err := reader.List(ctx, &machines, inCluster(state.Cluster)...)
	if err == nil && feature.Gates.Enabled(feature.MachinePool) {
		err = reader.List(ctx, &pools, inCluster(state.Cluster)...)
	}
	if err != nil {
		s.Workers = []string{state.cannotRead(ctx, "the Cluster's Machines and MachinePools", err)}
		return
	}
	for _, machine := range machines.Items {
		if !slices.ContainsFunc(s.Machines, func(own plan.Machine) bool { return own.Name == machine.Name }) {
			s.Workers = append(s.Workers, "Machine "+machine.Name)
		}
	}
	for _, pool := range pools.Items {
		s.Workers = append(s.Workers, "MachinePool "+pool.Name)
	}
	slices.Sort(s.Workers)
}

// WithoutCluster reads, past every cache, a control plane that is being deleted and whose Cluster is gone. The State has
// no Cluster, and only the names of the Machines. It is nil if the control plane turns out not to be such a one.
func (o *Observer) WithoutCluster(ctx context.Context, key client.ObjectKey) (*State, error) {
	kcp := &controlplanev1.KubeadmControlPlane{}
	if err := o.Live.Get(ctx, key, kcp); err != nil || kcp.DeletionTimestamp.IsZero() {
		return nil, client.IgnoreNotFound(err)
	}
	if cluster, err := util.GetOwnerCluster(ctx, o.Live, kcp.ObjectMeta); cluster != nil || client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	var machines clusterv1.MachineList
	if err := o.Live.List(ctx, &machines, client.InNamespace(kcp.Namespace), client.HasLabels{clusterv1.MachineControlPlaneLabel}); err != nil {
		return nil, fmt.Errorf("listing control-plane Machines: %w", err)
	}
	s := plan.Observation{Now: o.now(), Name: key.String(), Deleting: true, ClusterGone: true, Record: record.Read(kcp)}
	for i := range machines.Items {
		if owner := metav1.GetControllerOf(&machines.Items[i]); owner != nil && RefersTo(*owner, kcp) {
			s.Machines = append(s.Machines, plan.Machine{Name: machines.Items[i].Name})
		}
	}
	return &State{KCP: kcp, Observation: s}, nil
}
