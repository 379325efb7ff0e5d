package status

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/internal/plan"
)

var bootStart = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// saying returns a copy of a Machine, or a new one for nil, with one more condition.
func saying(machine *clusterv1.Machine, conditionType string, status metav1.ConditionStatus, reason string) *clusterv1.Machine {
	if machine = machine.DeepCopy(); machine == nil {
		machine = &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m", CreationTimestamp: metav1.NewTime(bootStart)}}
	}
	set(machine, conditionType, status, reason, "because "+reason)
	return machine
}

func TestASlowBootOrDeletionIsQuotedAfterAll(t *testing.T) {
	g := NewWithT(t)
	message := func(machine *clusterv1.Machine, after time.Duration) string {
		return conditions.GetMessage(quoted(machine, bootStart.Add(after)), clusterv1.MachineReadyCondition)
	}
	booting := saying(nil, clusterv1.MachineReadyCondition, metav1.ConditionFalse, "NoQuota")
	g.Expect(message(booting, transitFor-time.Second)).To(HavePrefix("New, and not ready yet"))
	g.Expect(message(booting, transitFor)).To(Equal("because NoQuota"))
	g.Expect(message(saying(nil, clusterv1.MachineReadyCondition, metav1.ConditionTrue, "Ready"), 0)).To(Equal("because Ready"))

	leaving := booting.DeepCopy()
	leaving.DeletionTimestamp = new(metav1.NewTime(bootStart.Add(time.Hour)))
	g.Expect(message(leaving, time.Hour)).To(HavePrefix("Being deleted"))
	g.Expect(message(leaving, time.Hour+transitFor)).To(Equal("because NoQuota"))

	report := &Report{Machines: []*clusterv1.Machine{leaving, booting}, observed: &plan.Observation{Now: bootStart.Add(time.Minute)}}
	g.Expect(report.Expires()).To(Equal(transitFor - time.Minute))
}

func TestAMachineInTransitIsWrittenOnlyForNews(t *testing.T) {
	const apiServer = controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition
	reported := saying(nil, clusterv1.MachineReadyCondition, metav1.ConditionFalse, "NotReady")
	booting := saying(reported, apiServer, metav1.ConditionFalse, "Provisioning")
	filledIn := booting.DeepCopy()
	filledIn.Generation++
	letGo := saying(reported, apiServer, metav1.ConditionFalse, clusterv1.DeletingReason)
	letGo.DeletionTimestamp = &letGo.CreationTimestamp
	hooked := letGo.DeepCopy()
	hooked.Annotations = map[string]string{controlplanev1.PreTerminateHookCleanupAnnotation: ""}

	for name, c := range map[string]struct {
		stored      *clusterv1.Machine
		reason      string
		early, late bool
	}{
		"before Cluster API's first word": {saying(nil, clusterv1.PausedCondition, metav1.ConditionFalse, "NotPaused"), "Provisioning", false, true},
		"after that":                      {reported, "Provisioning", true, true},
		"the same again":                  {booting, "Provisioning", false, false},
		"a new generation":                {filledIn, "Provisioning", false, true},
		"a failure":                       {booting, "Failed", true, true},
		"while it is hooked":              {hooked, "Failed", true, true},
		"once it is let go":               {letGo, "Failed", false, true},
	} {
		computed := saying(c.stored, apiServer, metav1.ConditionFalse, c.reason)
		NewWithT(t).Expect(machineIsDue(c.stored, computed, bootStart)).To(Equal(c.early), name)
		NewWithT(t).Expect(machineIsDue(c.stored, computed, bootStart.Add(transitFor))).To(Equal(c.late), name+", late")
	}
}

func TestOnlyConditionsThatAStatusShowsWakeAPass(t *testing.T) {
	before := saying(nil, clusterv1.MachineReadyCondition, metav1.ConditionFalse, "NotReady")
	for name, c := range map[string]struct {
		after       *clusterv1.Machine
		early, late bool
	}{
		"ready":             {saying(before, clusterv1.MachineReadyCondition, metav1.ConditionTrue, "Ready"), true, true},
		"available":         {saying(before, clusterv1.MachineAvailableCondition, metav1.ConditionTrue, "Available"), true, true},
		"one of Keelson's":  {saying(before, clusterv1.MachineUpToDateCondition, metav1.ConditionFalse, "Edited"), true, true},
		"ready is reworded": {saying(before, clusterv1.MachineReadyCondition, metav1.ConditionFalse, "Booting"), false, true},
		"another's":         {saying(before, clusterv1.MachineBootstrapConfigReadyCondition, metav1.ConditionTrue, "Ready"), false, false},
	} {
		NewWithT(t).Expect(ShowsChange(before, c.after, bootStart)).To(Equal(c.early), name)
		NewWithT(t).Expect(ShowsChange(before, c.after, bootStart.Add(transitFor))).To(Equal(c.late), name+", late")
	}
}
