package status

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
)

// awaitedConditions are those of a control plane that Cluster API, another control plane or a health check acts on.
var awaitedConditions = []string{
	clusterv1.AvailableCondition, clusterv1.RollingOutCondition, clusterv1.RemediatingCondition, clusterv1.PausedCondition,
	clusterv1.DeletingCondition, initialized, v1alpha1.RolloutHeldCondition, v1alpha1.RolloutStalledCondition, v1alpha1.OutageCondition,
}

var healthConditions = observe.HealthConditions(false)

// Passing reports whether the new statuses have news, beside an urgent Machine's, and nothing waits on any of that news.
func (r *Report) Passing() bool {
	if !r.pass.Waits() || controlPlaneIsUrgent(r.state.KCP, r.KCP) {
		return false
	}
	differs := !equality.Semantic.DeepEqual(r.state.KCP.Status, r.KCP.Status)
	for i := range r.Machines {
		differs = differs || (r.MachineIsDue(i) && !r.MachineIsUrgent(i))
	}
	return differs
}

func controlPlaneIsUrgent(before, after *controlplanev1.KubeadmControlPlane) bool {
	was, is := before.Status, after.Status
	return was.ObservedGeneration != is.ObservedGeneration || !equality.Semantic.DeepEqual(was.Initialization, is.Initialization) ||
		!slices.EqualFunc(was.Versions, is.Versions, func(a, b clusterv1.StatusVersion) bool { return a.Version == b.Version }) ||
		slices.ContainsFunc(awaitedConditions, func(conditionType string) bool {
			return conditions.GetReason(before, conditionType) != conditions.GetReason(after, conditionType)
		})
}

// MachineIsUrgent reports whether the Machine in this place has just become healthy, or has lost any of its health.
func (r *Report) MachineIsUrgent(i int) bool {
	return machineIsUrgent(r.state.Machines[i].Machine, r.Machines[i])
}

func machineIsUrgent(before, after *clusterv1.Machine) bool {
	gained, lost, healthy := false, false, true
	for _, c := range after.Status.Conditions {
		if slices.Contains(healthConditions, c.Type) {
			was, is := conditions.IsTrue(before, c.Type), c.Status == isTrue
			gained, lost, healthy = gained || (is && !was), lost || (was && !is), healthy && is
		}
	}
	return after.DeletionTimestamp.IsZero() && (lost || (gained && healthy))
}
