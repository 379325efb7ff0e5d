// Package status turns what was observed and planned into the status of a control plane and its Machines.
// It changes only the copies that it returns.
package status

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	v1beta1 "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// These names are too long to use whole.
const (
	initialized           = controlplanev1.KubeadmControlPlaneInitializedCondition
	certificatesAvailable = controlplanev1.KubeadmControlPlaneCertificatesAvailableCondition
	etcdHealthy           = controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition
	componentsHealthy     = controlplanev1.KubeadmControlPlaneControlPlaneComponentsHealthyCondition
	memberHealthy         = controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition
	nodeMarked            = controlplanev1.KubeadmControlPlaneMachineNodeKubeadmLabelsAndTaintsSetCondition

	isTrue, isFalse, isUnknown = metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown
)

// Pass is what one pass of the controller decided, and how it fared.
type Pass struct {
	plan.Decision
	StepFailed bool
	Addons     AddonFailure
	// GraceOver is true once a cluster has not answered for so long that its last known health is no longer shown.
	GraceOver bool
	// Reconnecting is true while a manager that has just started has yet to reach the cluster.
	Reconnecting bool
}

// Report is a control plane and its Machines with their new status. Machines are in the order of the State's.
type Report struct {
	KCP      *controlplanev1.KubeadmControlPlane
	Machines []*clusterv1.Machine

	state    *observe.State
	observed *plan.Observation
	pass     Pass
}

// Compute works out the new status.
func Compute(ctx context.Context, state *observe.State, pass Pass) *Report {
	r := &Report{KCP: state.KCP.DeepCopy(), state: state, observed: &state.Observation, pass: pass}
	configs := map[string]*bootstrapv1.KubeadmConfig{}
	for _, m := range state.Machines {
		r.Machines = append(r.Machines, m.DeepCopy())
		if m.Config != nil {
			configs[m.Name] = m.Config
		}
	}
	for i := range r.Machines {
		r.setUpToDate(i)
		r.setRemediated(r.Machines[i])
	}

	switch {
	case !r.initialized():
		r.setHealthUnknown(clusterv1.InspectionFailedReason, "Waiting for the control plane to be initialized", true)
		set(r.KCP, clusterv1.AvailableCondition, isFalse, clusterv1.NotAvailableReason, "The control plane is not initialized yet")
	case state.Workload == nil:
		r.setHealthUnknown(clusterv1.ConnectionDownReason, "The cluster's API server does not answer", pass.GraceOver)
	default:
		upstream.SetPodConditions(ctx, state.Workload.Cached, r.KCP, r.Machines, configs)
		r.setEtcd()
		r.setAvailable()
		r.setKubeadmConfigSynced()
	}
	r.setControlPlane()
	r.setWarnings()
	r.setSecretsCurrent()
	r.setDeprecated()
	r.boundMessages()
	return r
}

func set(object conditions.Setter, conditionType string, status metav1.ConditionStatus, reason, message string) {
	conditions.Set(object, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
}

func (r *Report) initialized() bool {
	return r.pass.Initialized == plan.InitDone
}

func bullets(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return "* " + strings.Join(lines, "\n* ")
}

// boundMessages comes last, so that it also covers what Cluster API's helpers have worded. It cannot wait until the status
// is written, because the whole message would then differ from the stored one in every pass.
func (r *Report) boundMessages() {
	boundConditions(r.state.KCP, r.KCP)
	for i, machine := range r.Machines {
		boundConditions(r.state.Machines[i].Machine, machine)
	}
}

// boundConditions leaves a message alone that is stored already, since it fits and may be another controller's.
func boundConditions(stored, computed withBothConditions) {
	current := computed.GetConditions()
	for i := range current {
		c := &current[i]
		if was := meta.FindStatusCondition(stored.GetConditions(), c.Type); was == nil || was.Message != c.Message {
			c.Message = limit.Message(c.Message)
		}
	}
	deprecated := computed.GetV1Beta1Conditions()
	for i := range deprecated {
		c := &deprecated[i]
		was := v1beta1.Get(stored, c.Type)
		if was != nil && was.Message == c.Message {
			continue
		}
		c.Message = limit.Message(c.Message)
		// A v1beta1 condition gets a new time with each new message, and the whole message looked like a new one.
		if was != nil && v1beta1.HasSameState(was, c) {
			c.LastTransitionTime = was.LastTransitionTime
		}
	}
}
