package observe

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/blang/semver/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workergate"
)

// deployments reads the MachineDeployments, after the MachineSets. The cache will do: each write names what it was planned on.
func (o *Observer) deployments(ctx context.Context, reader client.Reader, state *State) {
	facts := &state.Observation.Deployments
	if facts.Problem = state.Observation.MachineSets.Problem; facts.Problem != "" {
		return
	}
	var list clusterv1.MachineDeploymentList
	switch err := o.Cached.List(ctx, &list, InCluster(state.Cluster)...); {
	case apierrors.IsForbidden(err):
		facts.Problem = "The Cluster's MachineDeployments cannot be read, for want of rights: grant them in RBAC"
	case err != nil:
		facts.Problem = state.cannotRead(ctx, "The Cluster's MachineDeployments", err)
	}
	state.Deployments = slices.DeleteFunc(list.Items, func(d clusterv1.MachineDeployment) bool { return !d.DeletionTimestamp.IsZero() })
	slices.SortFunc(state.Deployments, func(a, b clusterv1.MachineDeployment) int { return cmp.Compare(a.Name, b.Name) })
	for i := range state.Deployments {
		facts.All = append(facts.All, state.planDeployment(&state.Deployments[i]))
	}
	if slices.ContainsFunc(facts.All, func(d plan.Deployment) bool { return d.Outdated > 0 }) {
		o.findUnhealthyWorkers(ctx, reader, state)
	}
}

func (s *State) planDeployment(d *clusterv1.MachineDeployment) plan.Deployment {
	replicas := int(ptr.Deref(d.Spec.Replicas, 1))
	planned := plan.Deployment{
		Name: d.Name, Template: workergate.Template(d), Release: workergate.ReleaseOf(d), Replicas: replicas,
		Kubeadm: usesKubeadm(d.Spec.Template.Spec), SkipsChecks: d.Annotations[clusterv1.MachineSetSkipPreflightChecksAnnotation] != "",
		LeftToOwner:    workergate.PausedByOwner(d) || metav1.HasAnnotation(d.ObjectMeta, clusterv1.PausedAnnotation),
		ReplacedByHand: d.Spec.Rollout.Strategy.Type == clusterv1.OnDeleteMachineDeploymentStrategyType,
		Unavailable:    max(0, max(replicas, int(ptr.Deref(d.Status.Replicas, 0)))-int(ptr.Deref(d.Status.AvailableReplicas, 0))),
		FromTopology:   metav1.HasLabel(d.ObjectMeta, clusterv1.ClusterTopologyOwnedLabel), MaxInFlight: math.MaxInt,
	}
	planned.Version, _ = semver.ParseTolerant(d.Spec.Template.Spec.Version) // A MachineDeployment may state no version.
	planned.Runs = planned.Version
	if restart := d.Spec.Rollout.After; restart.After(s.Observation.Now) {
		planned.RestartsAt = restart.Time
	}
	if limit := d.Spec.Remediation.MaxInFlight; limit != nil {
		planned.MaxInFlight, _ = intstr.GetScaledValueFromIntOrPercent(limit, replicas, true) // One that does not parse allows none.
	}
	for _, wanted := range s.Cluster.Spec.Topology.Workers.MachineDeployments {
		if wanted.Name == d.Labels[clusterv1.ClusterTopologyMachineDeploymentNameLabel] && wanted.Replicas != nil {
			planned.TopologyReplicas = new(int(*wanted.Replicas))
		}
	}
	for i, set := range s.Observation.MachineSets.Sets {
		if set.Deployment == d.Name && set.Replicas > 0 && s.isOutdated(&s.MachineSets[i], d) {
			planned.Outdated += set.Replicas
			planned.Runs = slices.MinFunc([]semver.Version{planned.Runs, set.Version}, semver.Version.Compare)
		}
	}
	return planned
}

func (s *State) isOutdated(set *clusterv1.MachineSet, d *clusterv1.MachineDeployment) bool {
	restart := d.Spec.Rollout.After
	restartDue := set.CreationTimestamp.Before(&restart) && !restart.After(s.Observation.Now)
	return restartDue || !workergate.SameMachines(&set.Spec.Template.Spec, &d.Spec.Template.Spec)
}

// findUnhealthyWorkers is needed only where a MachineDeployment has outdated Machines, since Cluster API remediates all others.
func (o *Observer) findUnhealthyWorkers(ctx context.Context, reader client.Reader, s *State) {
	var machines clusterv1.MachineList
	if err := reader.List(ctx, &machines, InCluster(s.Cluster)...); err != nil {
		s.cannotRead(ctx, "The Cluster's workers", err)
		return
	}
	slices.SortFunc(machines.Items, func(a, b clusterv1.Machine) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	sets, deployments := s.Observation.MachineSets.Sets, s.Observation.Deployments.All
	for i := range machines.Items {
		m := &machines.Items[i]
		if !conditions.IsFalse(m, clusterv1.MachineOwnerRemediatedCondition) {
			continue
		}
		set := slices.IndexFunc(s.MachineSets, func(set clusterv1.MachineSet) bool { return metav1.IsControlledBy(m, &set) })
		d := slices.IndexFunc(deployments, func(d plan.Deployment) bool { return set >= 0 && d.Name == sets[set].Deployment })
		switch {
		case d < 0:
		case !m.DeletionTimestamp.IsZero():
			deployments[d].Remediating++
		case collections.IsUnhealthyAndOwnerRemediated(m):
			worker := plan.UnhealthyWorker{Name: m.Name, MachineSet: sets[set].Name, Outdated: s.isOutdated(&s.MachineSets[set], &s.Deployments[d])}
			if worker.Outdated && !o.GatesOnly {
				worker.Lacks = o.lackingTemplate(ctx, &s.MachineSets[set])
			}
			deployments[d].Unhealthy, s.UnhealthyWorkers = append(deployments[d].Unhealthy, worker), append(s.UnhealthyWorkers, m)
		}
	}
}

// lackingTemplate names a template without which a MachineSet can make no Machine, or is empty.
func (o *Observer) lackingTemplate(ctx context.Context, set *clusterv1.MachineSet) string {
	machine := set.Spec.Template.Spec
	for _, ref := range []clusterv1.ContractVersionedObjectReference{machine.InfrastructureRef, machine.Bootstrap.ConfigRef} {
		if !ref.IsDefined() {
			continue
		}
		apiVersion, err := upstream.APIVersion(ctx, o.Cached, ref.GroupKind())
		template := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: ref.Kind}}
		if err != nil || o.Live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: ref.Name}, template) != nil {
			return ref.Kind + " " + ref.Name
		}
	}
	return ""
}
