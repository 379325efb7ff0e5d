package report_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/cli/report"
)

func TestWorkersAloneAreAChange(t *testing.T) {
	g := NewWithT(t)
	gate := report.Gate{Reason: "AwaitingApproval", Message: "It waits for workers-1f"}
	outcome := report.Outcome{WorkerChange: "workers-1f", Workers: []report.Workers{
		{Kind: report.MachineDeployment, Name: "general", Deletes: 3, Creates: 3, When: gate.Message, Gates: []report.Gate{gate}},
	}}
	g.Expect(report.Plan{ControlPlanes: []report.Outcome{outcome}}.Changes()).To(BeTrue())
	g.Expect(outcome.GateReasons()).To(ConsistOf(gate.Reason))
	outcome.UnnameWorkers()
	g.Expect(outcome.Workers[0].When).To(Equal("It waits for REVISION"))
}
