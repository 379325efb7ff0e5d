package status

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	v1beta1 "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

func (r *Report) setUpToDate(i int) {
	machine, verdict := r.Machines[i], r.pass.Machines[i]
	var reasons []string
	if verdict.CertificatesExpiring {
		reasons = append(reasons, "Certificates expire soon")
	}
	if metav1.HasAnnotation(machine.ObjectMeta, v1alpha1.RestoredFromAnnotation) {
		reasons = append(reasons, "Made for a restore")
	} else if r.observed.Machines[i].Update.State == plan.UpdateLost {
		reasons = append(reasons, "Its node has not said how an update in place ended")
	} else if verdict.RestartDue {
		reasons = append(reasons, "Older than spec.rollout.after")
	}
	if verdict.SecretsChanged {
		reasons = append(reasons, "The Secret of one of its files has changed")
	}
	reasons = append(reasons, r.state.Outdated[machine.Name]...)
	switch info := machine.Status.NodeInfo; {
	case verdict.Updating:
		set(machine, clusterv1.MachineUpToDateCondition, isFalse, clusterv1.MachineUpToDateUpdatingReason, "* It is being updated in place")
	case verdict.Outdated():
		set(machine, clusterv1.MachineUpToDateCondition, isFalse, clusterv1.MachineNotUpToDateReason, bullets(reasons))
	case info != nil && info.KubeletVersion != "" && info.KubeletVersion != machine.Spec.Version:
		set(machine, clusterv1.MachineUpToDateCondition, isFalse, clusterv1.MachineUpToDateUpdatingReason,
			fmt.Sprintf("* The kubelet is %.64q, not %s: check the image in the infrastructure template", info.KubeletVersion, machine.Spec.Version))
	default:
		set(machine, clusterv1.MachineUpToDateCondition, isTrue, clusterv1.MachineUpToDateReason, "")
	}
}

// setRemediated answers a MachineHealthCheck, which asks for remediation by setting OwnerRemediated to false.
func (r *Report) setRemediated(machine *clusterv1.Machine) {
	if !conditions.IsFalse(machine, clusterv1.MachineOwnerRemediatedCondition) {
		return
	}
	answer := func(reason, oldReason, message string) {
		set(machine, clusterv1.MachineOwnerRemediatedCondition, isFalse, reason, message)
		v1beta1.MarkFalse(machine, clusterv1.MachineOwnerRemediatedV1Beta1Condition, oldReason, warning, "%s", message)
	}
	switch deferred := r.pass.Deferred; {
	case !machine.DeletionTimestamp.IsZero():
		answer(controlplanev1.KubeadmControlPlaneMachineRemediationMachineDeletingReason, clusterv1.RemediationInProgressV1Beta1Reason,
			"The Machine is being deleted")
	case conditions.IsTrue(machine, clusterv1.MachineHealthCheckSucceededCondition):
		conditions.Delete(machine, clusterv1.MachineOwnerRemediatedCondition)
		v1beta1.Delete(machine, clusterv1.MachineOwnerRemediatedV1Beta1Condition)
	case deferred == nil || deferred.Machine != machine.Name:
	case deferred.Refused:
		answer(controlplanev1.KubeadmControlPlaneMachineCannotBeRemediatedReason, clusterv1.WaitingForRemediationV1Beta1Reason, deferred.Message)
	default:
		answer(controlplanev1.KubeadmControlPlaneMachineRemediationDeferredReason, clusterv1.WaitingForRemediationV1Beta1Reason, deferred.Message)
	}
}

func (r *Report) setHealthUnknown(reason, message string, overwrite bool) {
	unknown := func(object conditions.Setter, conditionType, reason string) {
		if overwrite || !conditions.Has(object, conditionType) {
			set(object, conditionType, isUnknown, reason, message)
		}
	}
	if !r.observed.ExternalEtcd {
		unknown(r.KCP, etcdHealthy, reason)
	}
	unknown(r.KCP, componentsHealthy, reason)
	unknown(r.KCP, v1alpha1.KubeadmConfigSyncedCondition, v1alpha1.InspectionFailedReason)
	unknown(r.KCP, clusterv1.AvailableCondition, clusterv1.InspectionFailedReason)
	for _, machine := range r.Machines {
		for _, conditionType := range append(observe.HealthConditions(r.observed.ExternalEtcd), nodeMarked) {
			unknown(machine, conditionType, reason)
		}
	}
}

// memberCondition judges the etcd member of one Machine.
func (r *Report) memberCondition(m plan.Machine, verdict plan.Verdict) (status metav1.ConditionStatus, reason, message string) {
	const notHealthy = controlplanev1.KubeadmControlPlaneMachineEtcdMemberNotHealthyReason
	member, isMember := r.observed.Etcd.MemberOn(m.Node)
	alarm := slices.IndexFunc(r.observed.Etcd.Alarms, func(a plan.Alarm) bool { return a.Member == member.ID })
	silence := r.observed.Etcd.SilenceOn(m.Node)
	switch {
	case m.Deleting:
		return isFalse, controlplanev1.KubeadmControlPlaneMachineEtcdMemberDeletingReason, "The Machine is being deleted"
	case m.Node == "":
		return isUnknown, clusterv1.InspectionFailedReason, "Waiting for its Node"
	case !r.observed.Etcd.Known:
		return isUnknown, clusterv1.InspectionFailedReason, "etcd cannot be read: " + cmp.Or(silence, fmt.Sprint(r.state.Workload.EtcdProblem))
	case !isMember && !verdict.Joining:
		return isFalse, notHealthy, "Its member has been removed from etcd, and cannot join again: delete the Machine, so that it is replaced"
	case !isMember:
		return isFalse, notHealthy, "etcd has no member for its Node"
	case member.Learner:
		return isFalse, notHealthy, "Its member is still a learner"
	case alarm >= 0:
		kind := r.observed.Etcd.Alarms[alarm].Kind
		return isFalse, notHealthy, "Its member has raised the alarm " + kind + ": remove its cause, then run etcdctl alarm disarm"
	case !member.Alive:
		return isFalse, notHealthy, "Its member is not alive: " + cmp.Or(silence, "it does not answer, or has no leader")
	}
	return isTrue, controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyReason, ""
}

func (r *Report) setEtcd() {
	if r.observed.ExternalEtcd {
		// The newer condition is left to whatever manages that etcd.
		v1beta1.MarkTrue(r.KCP, controlplanev1.EtcdClusterHealthyV1Beta1Condition)
		return
	}
	var faults, doubts []string
	for i, m := range r.observed.Machines {
		status, reason, message := r.memberCondition(m, r.pass.Machines[i])
		set(r.Machines[i], memberHealthy, status, reason, message)
		mirror(r.Machines[i], memberHealthy, controlplanev1.MachineEtcdMemberHealthyV1Beta1Condition,
			controlplanev1.EtcdMemberUnhealthyV1Beta1Reason, controlplanev1.EtcdMemberInspectionFailedV1Beta1Reason)
		switch line := "Machine " + m.Name + ": " + message; {
		case status == isFalse:
			faults = append(faults, line)
		case status == isUnknown && (m.Node != "" || !r.observed.Etcd.Known):
			doubts = append(doubts, line)
		}
	}
	for _, stray := range r.observed.StrayMembers() {
		faults = append(faults, "Member "+stray.Label()+" belongs to no Machine")
	}
	switch {
	case len(faults) > 0:
		set(r.KCP, etcdHealthy, isFalse, controlplanev1.KubeadmControlPlaneEtcdClusterNotHealthyReason, bullets(faults))
	case len(doubts) > 0:
		set(r.KCP, etcdHealthy, isUnknown, controlplanev1.KubeadmControlPlaneEtcdClusterHealthUnknownReason, bullets(doubts))
	default:
		set(r.KCP, etcdHealthy, isTrue, controlplanev1.KubeadmControlPlaneEtcdClusterHealthyReason, "")
	}
	mirror(r.KCP, etcdHealthy, controlplanev1.EtcdClusterHealthyV1Beta1Condition,
		controlplanev1.EtcdClusterUnhealthyV1Beta1Reason, controlplanev1.EtcdClusterUnknownV1Beta1Reason)
}
