package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/workerskip"
)

// workers lists what must be deleted before the control plane is.
func (o *Observer) workers(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	var machines clusterv1.MachineList
	var pools clusterv1.MachinePoolList
	err := reader.List(ctx, &machines, InCluster(state.Cluster)...)
	if err == nil && feature.Gates.Enabled(feature.MachinePool) {
		err = reader.List(ctx, &pools, InCluster(state.Cluster)...)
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
	err := o.Live.List(ctx, &machines, client.InNamespace(kcp.Namespace), client.HasLabels{clusterv1.MachineControlPlaneLabel})
	if err != nil {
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

// machineSets reads the workers whose repair a waiting version would stop.
func (o *Observer) machineSets(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	if state.Spec.Version == state.Admitted.Version {
		// A skip can then only be taken back, which is never wrong, and the write fails if the MachineSet has changed.
		reader = o.Cached
	}
	var list clusterv1.MachineSetList
	switch err := reader.List(ctx, &list, InCluster(state.Cluster)...); {
	case apierrors.IsForbidden(err):
		// This is no ReadError, since every verb of the plugin can do without.
		s.MachineSets.Problem = "The Cluster's MachineSets cannot be read, for want of rights: grant them in RBAC"
		return
	case err != nil:
		s.MachineSets.Problem = state.cannotRead(ctx, "The Cluster's MachineSets", err)
		return
	}
	slices.SortFunc(list.Items, func(a, b clusterv1.MachineSet) int { return cmp.Compare(a.Name, b.Name) })
	state.MachineSets = list.Items
	for i := range list.Items {
		set := &list.Items[i]
		machine := set.Spec.Template.Spec
		summary := plan.MachineSet{
			Name: set.Name, Replicas: int(ptr.Deref(set.Spec.Replicas, 1)),
			Kubeadm: usesKubeadm(machine),
		}
		summary.Version, _ = semver.ParseTolerant(machine.Version) // A MachineSet may state no version.
		if owner := metav1.GetControllerOf(set); owner != nil && owner.Kind == "MachineDeployment" {
			summary.Deployment = owner.Name
		}
		_, summary.Skip = workerskip.Own(set)
		if summary.Kubeadm && summary.Replicas > 0 && s.VersionWaits() && !o.GatesOnly {
			template := &bootstrapv1.KubeadmConfigTemplate{}
			err := o.Live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: machine.Bootstrap.ConfigRef.Name}, template)
			if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
				state.cannotRead(ctx, "The bootstrap template of MachineSet "+set.Name, err)
			}
			summary.TemplatedFiles = slices.ContainsFunc(template.Spec.Template.Spec.Files, filetemplate.IsTemplate)
		}
		s.MachineSets.Sets = append(s.MachineSets.Sets, summary)
	}
}

func usesKubeadm(template clusterv1.MachineSpec) bool {
	return template.Bootstrap.ConfigRef.GroupKind() == bootstrapv1.GroupVersion.WithKind("KubeadmConfigTemplate").GroupKind()
}
