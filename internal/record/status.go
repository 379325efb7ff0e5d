package record

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// Status is what a control plane's conditions report of its last Decision. The plugin, the metrics, the previews and
// other control planes all go by it, so that none of them judges a control plane again.
type Status struct {
	Phase plan.Phase
	State State
	// Gates are those that are shut. The message of the first also says what waits.
	Gates       []plan.ShutGate
	Outage      plan.Outage
	Initialized plan.InitReport
	// Available is false in an outage, although the condition stays as last known for a while.
	Available bool
}

// HeldBy returns the reason of the first gate that is shut, or nothing.
func (s Status) HeldBy() string {
	if len(s.Gates) == 0 {
		return ""
	}
	return s.Gates[0].Reason
}

// StatusOf reads a control plane's status.
func StatusOf(kcp *controlplanev1.KubeadmControlPlane) (s Status) {
	if held := whileTrue(kcp, v1alpha1.RolloutHeldCondition); held != nil {
		s.Gates = gatesOf(kcp, held)
	}
	if outage := whileTrue(kcp, v1alpha1.OutageCondition); outage != nil {
		s.Outage = plan.Outage{Reason: outage.Reason, Message: outage.Message, Since: outage.LastTransitionTime.Time}
	}
	if ptr.Deref(kcp.Status.Initialization.ControlPlaneInitialized, false) {
		s.Initialized = plan.InitDone
	} else if meta.IsStatusConditionFalse(kcp.Status.Conditions, controlplanev1.KubeadmControlPlaneInitializedCondition) {
		s.Initialized = plan.InitPending
	}
	s.Phase = plan.PhaseOf(isTrue(kcp, v1alpha1.RolloutStalledCondition), isTrue(kcp, clusterv1.RollingOutCondition), s.Gates != nil)
	s.Available = isTrue(kcp, clusterv1.AvailableCondition) && s.Outage.Reason == ""
	s.State = s.stateOf(kcp)
	return s
}

func gatesOf(kcp *controlplanev1.KubeadmControlPlane, held *metav1.Condition) (gates []plan.ShutGate) {
	for _, conditionType := range v1alpha1.ShutGateConditions {
		if gate := whileTrue(kcp, conditionType); gate != nil {
			gates = append(gates, plan.ShutGate{Reason: gate.Reason, Message: gate.Message})
		}
	}
	if len(gates) == 0 || gates[0].Reason != held.Reason {
		return []plan.ShutGate{{Reason: held.Reason, Message: held.Message}}
	}
	return gates
}

func isTrue(kcp *controlplanev1.KubeadmControlPlane, conditionType string) bool {
	return whileTrue(kcp, conditionType) != nil
}

func whileTrue(kcp *controlplanev1.KubeadmControlPlane, conditionType string) *metav1.Condition {
	if c := meta.FindStatusCondition(kcp.Status.Conditions, conditionType); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}

// State sums up a control plane in one word.
type State string

// The values of State.
const (
	Current State = "current"
	// Unseen is a control plane whose latest spec the controller has yet to report on.
	Unseen    State = "unseen"
	Creating  State = "creating"
	Scaling   State = "scaling"
	Repairing State = "repairing"
	Degraded  State = "degraded"
	Held      State = "held"
	// Refused is a control plane whose Cluster has a topology that Cluster API fails to apply. Only the Cluster shows that.
	Refused  State = "refused"
	Rolling  State = "rolling"
	Stalled  State = "stalled"
	Paused   State = "paused"
	Deleting State = "deleting"
	// These three are outages.
	NoQuorum        State = "no-quorum"
	Unreachable     State = "unreachable"
	EtcdUnreachable State = "etcd-unreachable"
)

var outageStates = map[string]State{v1alpha1.QuorumLostReason: NoQuorum, v1alpha1.EtcdUnreachableReason: EtcdUnreachable}

func (s Status) stateOf(kcp *controlplanev1.KubeadmControlPlane) State {
	isAll := func(count *int32) bool { return ptr.Deref(count, 0) == ptr.Deref(kcp.Spec.Replicas, 1) }
	switch {
	case isTrue(kcp, clusterv1.PausedCondition):
		return Paused
	case !kcp.DeletionTimestamp.IsZero():
		return Deleting
	case s.Initialized != plan.InitDone:
		return Creating
	case s.Outage.Reason != "":
		return cmp.Or(outageStates[s.Outage.Reason], Unreachable)
	case s.Phase == plan.PhaseStalled:
		return Stalled
	case kcp.Status.ObservedGeneration != kcp.Generation:
		return Unseen
	case isTrue(kcp, clusterv1.RemediatingCondition):
		return Repairing
	case s.Phase == plan.PhaseRolling:
		return Rolling
	case !isAll(kcp.Status.Replicas):
		return Scaling
	case s.Phase == plan.PhaseHeld:
		return Held
	case !isAll(kcp.Status.UpToDateReplicas) || !isAll(kcp.Status.ReadyReplicas) || !s.Available:
		return Degraded
	}
	return Current
}
