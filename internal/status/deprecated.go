package status

import (
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/cluster-api/util/conditions"
	v1beta1 "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"

	"github.com/keelson/keelson/internal/plan"
)

const info, warning = clusterv1.ConditionSeverityInfo, clusterv1.ConditionSeverityWarning

type withBothConditions interface {
	conditions.Getter
	v1beta1.Setter
}

// mirror repeats a condition in the v1beta1 set, under that set's reasons.
func mirror(object withBothConditions, source string, target clusterv1.ConditionType, falseReason, unknownReason string) {
	switch c := conditions.Get(object, source); {
	case c == nil:
	case c.Status == isTrue:
		v1beta1.MarkTrue(object, target)
	case c.Status == isUnknown:
		v1beta1.MarkUnknown(object, target, unknownReason, "%s", c.Message)
	case c.Reason == clusterv1.DeletingReason:
		v1beta1.MarkFalse(object, target, clusterv1.DeletingV1Beta1Reason, info, "")
	default:
		v1beta1.MarkFalse(object, target, falseReason, clusterv1.ConditionSeverityError, "%s", c.Message)
	}
}

// setDeprecated fills in what v1beta1 clients read.
func (r *Report) setDeprecated() {
	kcp, machines := r.KCP, collections.FromMachines(r.Machines...)
	if r.initialized() {
		v1beta1.MarkTrue(kcp, controlplanev1.AvailableV1Beta1Condition)
	} else {
		v1beta1.MarkFalse(kcp, controlplanev1.AvailableV1Beta1Condition, controlplanev1.WaitingForKubeadmInitV1Beta1Reason, info, "")
	}
	mirror(kcp, certificatesAvailable, controlplanev1.CertificatesAvailableV1Beta1Condition,
		controlplanev1.CertificatesGenerationFailedV1Beta1Reason, controlplanev1.CertificatesGenerationFailedV1Beta1Reason)

	var getters []v1beta1.Getter
	for _, machine := range r.quotedMachines() {
		getters = append(getters, machine)
	}
	v1beta1.SetAggregate(kcp, controlplanev1.MachinesReadyV1Beta1Condition, getters, v1beta1.AddSourceRef())

	var updated, readyNodes int32
	for i, m := range r.observed.Machines {
		if !r.pass.Machines[i].Outdated() {
			updated++
		}
		if m.NodeReady == plan.Healthy {
			readyNodes++
		}
	}
	have, want := len(r.Machines), r.observed.Replicas
	counts := kcp.Status.Deprecated.V1Beta1
	if !r.observed.Reachable {
		readyNodes = 0
		if !conditions.IsUnknown(kcp, componentsHealthy) {
			readyNodes = min(counts.ReadyReplicas, int32(have))
		}
	}
	counts.UpdatedReplicas, counts.ReadyReplicas, counts.UnavailableReplicas = updated, readyNodes, int32(have)-readyNodes

	// A held change leaves this true: it feeds the Cluster's Ready condition, and nothing is wrong.
	if r.pass.Rolling {
		v1beta1.MarkFalse(kcp, controlplanev1.MachinesSpecUpToDateV1Beta1Condition, controlplanev1.RollingUpdateInProgressV1Beta1Reason,
			warning, "%d of %d Machines are up to date", updated, have)
	} else if v1beta1.Has(kcp, controlplanev1.MachinesSpecUpToDateV1Beta1Condition) {
		v1beta1.MarkTrue(kcp, controlplanev1.MachinesSpecUpToDateV1Beta1Condition)
	}

	resizing := func(reason string) {
		v1beta1.MarkFalse(kcp, controlplanev1.ResizedV1Beta1Condition, reason, warning, "Going from %d to %d replicas", have, want)
	}
	switch {
	case r.observed.Deleting:
		v1beta1.MarkFalse(kcp, controlplanev1.ResizedV1Beta1Condition, clusterv1.DeletingV1Beta1Reason, info, "")
	case have < want:
		resizing(controlplanev1.ScalingUpV1Beta1Reason)
	case have > want:
		resizing(controlplanev1.ScalingDownV1Beta1Reason)
	case machines.Filter(collections.IsReady()).Len() == have:
		v1beta1.MarkTrue(kcp, controlplanev1.ResizedV1Beta1Condition)
	}

	switch {
	case r.pass.Why().Reason == plan.WaitingForTemplate:
		v1beta1.MarkFalse(kcp, controlplanev1.MachinesCreatedV1Beta1Condition, controlplanev1.InfrastructureTemplateCloningFailedV1Beta1Reason,
			clusterv1.ConditionSeverityError, "%s", r.pass.Why().Message)
	case have >= want:
		v1beta1.MarkTrue(kcp, controlplanev1.MachinesCreatedV1Beta1Condition)
	}

	v1beta1.SetSummary(kcp, v1beta1.WithConditions(summarized...))
}

// summarized make up the v1beta1 Ready condition. The first that is false gives its reason.
var summarized = []clusterv1.ConditionType{
	controlplanev1.MachinesCreatedV1Beta1Condition, controlplanev1.MachinesSpecUpToDateV1Beta1Condition,
	controlplanev1.ResizedV1Beta1Condition, controlplanev1.MachinesReadyV1Beta1Condition,
	controlplanev1.AvailableV1Beta1Condition, controlplanev1.CertificatesAvailableV1Beta1Condition,
}
