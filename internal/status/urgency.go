package status

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	v1beta1 "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"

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

// transitFor is how long a Machine that boots or leaves is only named in its control plane's status. Cluster API rewords
// such a Machine's Ready condition at every stage, and quoting each wording would double the writes of a rollout.
const transitFor = 5 * time.Minute

// transitLeft returns how much longer a Machine counts as booting or leaving. Zero means that it does not.
func transitLeft(machine *clusterv1.Machine, now time.Time) time.Duration {
	since := machine.CreationTimestamp
	if machine.DeletionTimestamp != nil {
		since = *machine.DeletionTimestamp
	} else if conditions.IsTrue(machine, clusterv1.MachineReadyCondition) {
		return 0
	}
	return max(0, since.Add(transitFor).Sub(now))
}

// quoted returns a Machine with the Ready conditions that its control plane's status is to quote.
func quoted(machine *clusterv1.Machine, now time.Time) *clusterv1.Machine {
	if transitLeft(machine, now) == 0 {
		return machine
	}
	message, oldReason := "New, and not ready yet: its own Ready condition says why", clusterv1.NotReadyReason
	if machine.DeletionTimestamp != nil {
		message, oldReason = "Being deleted: its own Deleting condition says how far that is", clusterv1.DeletingV1Beta1Reason
	}
	brief := &clusterv1.Machine{TypeMeta: machine.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: machine.Name}}
	set(brief, clusterv1.MachineReadyCondition, isFalse, clusterv1.NotReadyReason, message)
	v1beta1.MarkFalse(brief, clusterv1.ReadyV1Beta1Condition, oldReason, clusterv1.ConditionSeverityInfo, "")
	return brief
}

// quotedMachines is in a fixed order, or a summary would name another Machine on every pass.
func (r *Report) quotedMachines() (machines []*clusterv1.Machine) {
	for _, machine := range r.Machines {
		machines = append(machines, quoted(machine, r.observed.Now))
	}
	return machines
}

// Expires returns how long it is until the status must quote a Machine that it only names now. Zero is never.
func (r *Report) Expires() (soonest time.Duration) {
	for _, machine := range r.Machines {
		if left := transitLeft(machine, r.observed.Now); left > 0 && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}

// MachineIsDue reports whether the Machine in this place has news that is worth a write.
func (r *Report) MachineIsDue(i int) bool {
	return machineIsDue(r.state.Machines[i].Machine, r.Machines[i], r.observed.Now)
}

func machineIsDue(stored, computed *clusterv1.Machine, now time.Time) bool {
	_, hooked := stored.Annotations[controlplanev1.PreTerminateHookCleanupAnnotation]
	apiServer := conditions.GetReason(stored, controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition)
	switch {
	case transitLeft(stored, now) == 0:
		return !equality.Semantic.DeepEqual(stored.Status, computed.Status)
	case !conditions.Has(stored, clusterv1.MachineReadyCondition):
		// Cluster API is about to give the Machine its first conditions, and a write that races with those is refused.
		return false
	case !hooked && apiServer == clusterv1.DeletingReason:
		// The Machine has been let go, and says so already.
		return false
	}
	// The generation rises as Cluster API fills the spec in, which is no news.
	return !slices.EqualFunc(stored.Status.Conditions, computed.Status.Conditions, sameWords)
}

func sameWords(a, b metav1.Condition) bool {
	return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message
}

// keptConditions are those of a Machine that Keelson writes or answers.
var keptConditions = append([]string{
	nodeMarked,
	clusterv1.MachineUpToDateCondition, clusterv1.MachineOwnerRemediatedCondition, clusterv1.MachineHealthCheckSucceededCondition,
}, healthConditions...)

// ShowsChange reports whether an update of a Machine's conditions could change any status that Keelson writes.
func ShowsChange(before, after *clusterv1.Machine, now time.Time) bool {
	type shown struct {
		Reported, Ready, Available bool
		Conditions                 []metav1.Condition
		OldReady                   *clusterv1.Condition
	}
	read := func(machine *clusterv1.Machine) shown {
		isQuoted := transitLeft(machine, now) == 0
		s := shown{
			Reported: conditions.Has(machine, clusterv1.MachineReadyCondition), Ready: conditions.IsTrue(machine, clusterv1.MachineReadyCondition),
			Available: conditions.IsTrue(machine, clusterv1.MachineAvailableCondition),
		}
		for _, c := range machine.Status.Conditions {
			if slices.Contains(keptConditions, c.Type) || (c.Type == clusterv1.MachineReadyCondition && isQuoted) {
				s.Conditions = append(s.Conditions, c)
			}
		}
		if isQuoted {
			s.OldReady = v1beta1.Get(machine, clusterv1.ReadyV1Beta1Condition)
		}
		return s
	}
	return !equality.Semantic.DeepEqual(read(before), read(after))
}
