package status_test

import (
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
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/status"
)

func stateWith(versions ...string) *observe.State {
	state := &observe.State{KCP: &controlplanev1.KubeadmControlPlane{}, Cluster: &clusterv1.Cluster{}, Initialized: true}
	for i, version := range versions {
		machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Spec: clusterv1.MachineSpec{Version: version}}
		state.Machines = append(state.Machines, revision.Machine{Machine: machine})
		state.Observation.Machines = append(state.Observation.Machines, plan.Machine{Name: machine.Name})
	}
	return state
}

func TestUnreachableClusterKeepsItsLastHealthForTheGracePeriod(t *testing.T) {
	g := NewWithT(t)
	state := stateWith("v1.33.4")
	const onMachine, onControlPlane = controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition, controlplanev1.KubeadmControlPlaneEtcdClusterHealthyCondition
	conditions.Set(state.Machines[0].Machine, metav1.Condition{Type: onMachine, Status: metav1.ConditionTrue, Reason: "Healthy"})
	conditions.Set(state.KCP, metav1.Condition{Type: onControlPlane, Status: metav1.ConditionTrue, Reason: "Healthy"})
	for graceOver, want := range map[bool]string{false: "Healthy", true: "ConnectionDown"} {
		report := status.Compute(t.Context(), state, plan.Step{}, graceOver)
		g.Expect([]string{conditions.GetReason(report.Machines[0], onMachine), conditions.GetReason(report.KCP, onControlPlane)}).To(HaveEach(want))
	}
}

func TestVersionsAreOldestFirstAndCountDeletingMachines(t *testing.T) {
	state := stateWith("v1.33.10", "v1.33.9", "v1.33.10", "v1.34.0")
	state.Machines[1].DeletionTimestamp = new(metav1.Now())
	state.Machines[3].Status.NodeInfo = &corev1.NodeSystemInfo{KubeletVersion: "v1.33.10"}
	NewWithT(t).Expect(status.Compute(t.Context(), state, plan.Step{}, false).KCP.Status).To(And(
		HaveField("Version", "v1.33.9"),
		HaveField("Versions", Equal([]clusterv1.StatusVersion{{Version: "v1.33.9", Replicas: 1}, {Version: "v1.33.10", Replicas: 3}})),
	))
}

func TestHeldVersionChangeSaysThatWorkersWait(t *testing.T) {
	state := stateWith("v1.33.4")
	step := plan.Step{Held: &plan.Hold{Reason: v1alpha1.ManualHoldReason, Pending: "What", Message: "Why"}}
	message := func() string {
		return conditions.GetMessage(status.Compute(t.Context(), state, step, false).KCP, v1alpha1.RolloutHeldCondition)
	}
	g := NewWithT(t)
	g.Expect(message()).To(Equal("What. Why"))
	state.Observation.Spec.Version = semver.MustParse("1.34.3")
	g.Expect(message()).To(Equal("What. Why. " + status.WorkersWait))
}
