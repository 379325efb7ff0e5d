package status_test

import (
	"cmp"
	"fmt"
	"strconv"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/status"
)

func stateWith(versions ...string) *observe.State {
	state := &observe.State{KCP: &controlplanev1.KubeadmControlPlane{}, Cluster: &clusterv1.Cluster{}}
	for i, version := range versions {
		machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Spec: clusterv1.MachineSpec{Version: version}}
		state.Machines = append(state.Machines, revision.Machine{Machine: machine})
		state.Observation.Machines = append(state.Observation.Machines, plan.Machine{Name: machine.Name})
	}
	return state
}

// compute renders a pass of an initialized control plane.
func compute(t *testing.T, state *observe.State, pass status.Pass) *status.Report {
	pass.Machines, pass.Initialized = state.Observation.Verdicts(), plan.InitDone
	pass.Step = cmp.Or[plan.Step](pass.Step, &plan.Wait{})
	return status.Compute(t.Context(), state, pass)
}

func TestUnreachableClusterKeepsItsLastHealthForTheGracePeriod(t *testing.T) {
	g := NewWithT(t)
	state := stateWith("v1.33.4")
	const onMachine, onControlPlane = controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition, controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition
	conditions.Set(state.Machines[0].Machine, metav1.Condition{Type: onMachine, Status: metav1.ConditionTrue, Reason: "Healthy"})
	conditions.Set(state.KCP, metav1.Condition{Type: onControlPlane, Status: metav1.ConditionTrue, Reason: "Healthy"})
	for graceOver, want := range map[bool]string{false: "Healthy", true: "ConnectionDown"} {
		report := compute(t, state, status.Pass{GraceOver: graceOver})
		g.Expect([]string{conditions.GetReason(report.Machines[0], onMachine), conditions.GetReason(report.KCP, onControlPlane)}).To(HaveEach(want))
	}
}

func TestVersionsAreOldestFirstAndCountDeletingMachines(t *testing.T) {
	state := stateWith("v1.33.10", "v1.33.9", "v1.33.10", "v1.34.0")
	state.Machines[1].DeletionTimestamp = new(metav1.Now())
	state.Machines[3].Status.NodeInfo = &corev1.NodeSystemInfo{KubeletVersion: "v1.33.10"}
	NewWithT(t).Expect(compute(t, state, status.Pass{}).KCP.Status).To(And(
		HaveField("Version", "v1.33.9"),
		HaveField("Versions", Equal([]clusterv1.StatusVersion{{Version: "v1.33.9", Replicas: 1}, {Version: "v1.33.10", Replicas: 3}})),
	))
}

func TestAHoldNamesEveryGateAndSaysThatWorkersWait(t *testing.T) {
	state := stateWith("v1.33.4")
	gates := []plan.ShutGate{{Reason: v1alpha1.ManualHoldReason, Pending: "What", Message: "Why"}, {Reason: v1alpha1.OutsideWindowReason, Message: "When"}}
	message := func() string {
		return conditions.GetMessage(compute(t, state, status.Pass{Decision: plan.Decision{Held: &gates[0], Gates: gates}}).KCP, v1alpha1.RolloutHeldCondition)
	}
	g := NewWithT(t)
	g.Expect(message()).To(Equal("What. Why. Also held (OutsideWindow): When"))
	state.Observation.Spec.Version = semver.MustParse("1.34.3")
	g.Expect(message()).To(Equal("What. Why. Also held (OutsideWindow): When. Until the new version has rolled out, Cluster API also keeps workers from scaling up or being repaired"))
}

func TestWaitingIsTheDecisionsStep(t *testing.T) {
	step := func(action plan.Action, reason plan.Reason) plan.Decision {
		why := plan.Explanation{Reason: reason, Message: "Now"}
		if action == nil {
			return plan.Decision{Step: &plan.Wait{Explanation: why}}
		}
		return plan.Decision{Step: &plan.Do{What: action, Explanation: why}}
	}
	for name, c := range map[string]struct {
		pass status.Pass
		want string
	}{
		"a wait":                      {status.Pass{Decision: step(nil, plan.WaitingForTemplate)}, "True/WaitingForTemplate: Now"},
		"rest":                        {status.Pass{Decision: step(plan.UpdateAddons{}, plan.Settled)}, "False/Settled: Now"},
		"a step that failed":          {status.Pass{Decision: step(plan.CreateMachine{}, plan.ScalingUp), StepFailed: true}, "False/ScalingUp: Now. That failed"},
		"a lost connection":           {status.Pass{Decision: step(nil, plan.WaitingForConnection)}, "True/WaitingForConnection: Now"},
		"a manager that just started": {status.Pass{Decision: step(nil, plan.WaitingForConnection), Reconnecting: true}, "True/WaitingForSoak: Before"},
	} {
		state := stateWith("v1.33.4")
		conditions.Set(state.KCP, metav1.Condition{Type: v1alpha1.WaitingCondition, Status: metav1.ConditionTrue, Reason: "WaitingForSoak", Message: "Before"})
		got := conditions.Get(compute(t, state, c.pass).KCP, v1alpha1.WaitingCondition)
		NewWithT(t).Expect(fmt.Sprintf("%s/%s: %s", got.Status, got.Reason, got.Message)).To(HavePrefix(c.want), name)
	}
}

func TestAStoredPhaseIsTheDecisions(t *testing.T) {
	held := &plan.ShutGate{Reason: v1alpha1.ManualHoldReason}
	for want, d := range map[plan.Phase]plan.Decision{
		plan.PhaseCurrent: {}, plan.PhaseHeld: {Held: held}, plan.PhaseRolling: {Held: held, Rolling: true}, plan.PhaseStalled: {Rolling: true, Stalled: "Why"},
	} {
		NewWithT(t).Expect([]plan.Phase{d.Phase(), record.StatusOf(compute(t, stateWith("v1.33.4"), status.Pass{Decision: d}).KCP).Phase}).To(HaveEach(want))
	}
}
