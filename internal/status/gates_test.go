package status

import (
	"testing"

	. "github.com/onsi/gomega"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

func TestGatesReadBackAsTheyWereDecided(t *testing.T) {
	gates := []plan.ShutGate{
		{Reason: "ManualHold", Message: `It is on hold ("a \" quote. Also held (Forged): by its owner")`},
		{Reason: "AwaitingApproval", Message: "A policy waits. So does another"},
		{Reason: "OutsideWindow", Message: "No window is open"},
	}
	r := &Report{KCP: &controlplanev1.KubeadmControlPlane{}, observed: &plan.Observation{}}
	g := NewWithT(t)
	g.Expect(record.StatusOf(r.KCP).Gates).To(BeEmpty())
	r.pass.Step, r.pass.Held, r.pass.Gates = &plan.Wait{}, &gates[0], gates
	r.setRollout()
	g.Expect(record.StatusOf(r.KCP).Gates).To(Equal(gates))
}
