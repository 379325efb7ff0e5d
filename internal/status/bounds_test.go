package status_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/status"
)

func TestEveryMessageFitsAndIsWrittenOnce(t *testing.T) {
	g, state, long := NewWithT(t), stateWith("v1.33.4"), strings.Repeat("long ", 10_000)
	machine := state.Machines[0].Machine
	asked := metav1.Condition{Type: clusterv1.MachineOwnerRemediatedCondition, Status: metav1.ConditionFalse, Reason: "Asked"}
	conditions.Set(machine, asked)
	pass := status.Pass{Decision: plan.Decision{
		Step:     &plan.Wait{Explanation: plan.Explanation{Reason: plan.WaitingForTemplate, Message: long}},
		Deferred: &plan.Deferral{Machine: machine.Name, Message: long},
	}}
	report := compute(t, state, pass)
	g.Expect(conditions.GetMessage(report.KCP, v1alpha1.WaitingCondition)).To(HavePrefix("long long"))
	for _, c := range append(report.KCP.GetConditions(), report.Machines[0].GetConditions()...) {
		g.Expect(len(c.Message)).To(BeNumerically("<=", 4096), c.Type)
	}
	for _, c := range append(report.KCP.GetV1Beta1Conditions(), report.Machines[0].GetV1Beta1Conditions()...) {
		g.Expect(len(c.Message)).To(BeNumerically("<=", 4096), string(c.Type))
	}

	t.Log("a later pass finds nothing to write, and leaves another controller's long message alone")
	state.KCP, state.Machines[0].Machine = report.KCP, report.Machines[0]
	others := metav1.Condition{Type: "Others", Status: metav1.ConditionFalse, Reason: "Long", Message: long[:20_000]}
	conditions.Set(report.Machines[0], others)
	for _, list := range []clusterv1.Conditions{report.KCP.GetV1Beta1Conditions(), report.Machines[0].GetV1Beta1Conditions()} {
		for i := range list {
			list[i].LastTransitionTime.Time = list[i].LastTransitionTime.Add(-time.Hour)
		}
	}
	again := compute(t, state, pass)
	g.Expect(again.KCP.Status).To(BeComparableTo(report.KCP.Status))
	g.Expect(again.Machines[0].Status).To(BeComparableTo(report.Machines[0].Status))
}
