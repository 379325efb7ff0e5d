package observe

import (
	"cmp"
	"context"
	"slices"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/repair/workerskip"
)

// machineSets reads the workers whose repair a waiting version would stop.
func (o *Observer) machineSets(ctx context.Context, reader client.Reader, state *State) {
	s := &state.Observation
	if state.Spec.Version == state.Admitted.Version {
		// A skip can then only be taken back, which is never wrong, and the write fails if the MachineSet has changed.
		reader = o.Cached
	}
	var list clusterv1.MachineSetList
	switch err := reader.List(ctx, &list, client.InNamespace(state.Cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: state.Cluster.Name}); {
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
			Kubeadm: machine.Bootstrap.ConfigRef.GroupKind() == bootstrapv1.GroupVersion.WithKind("KubeadmConfigTemplate").GroupKind(),
		}
		summary.Version, _ = semver.ParseTolerant(machine.Version) // A MachineSet may state no version.
		_, summary.Skip = workerskip.Own(set)
		if summary.Kubeadm && summary.Replicas > 0 && s.VersionWaits() {
			template := &bootstrapv1.KubeadmConfigTemplate{}
			if err := o.Live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: machine.Bootstrap.ConfigRef.Name}, template); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
				state.cannotRead(ctx, "The bootstrap template of MachineSet "+set.Name, err)
			}
			summary.TemplatedFiles = slices.ContainsFunc(template.Spec.Template.Spec.Files, filetemplate.IsTemplate)
		}
		s.MachineSets.Sets = append(s.MachineSets.Sets, summary)
	}
}
