package observe

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/internal/plan"
)

func TestOnlyWhatCanEndAWaitWakesAPassAtOnce(t *testing.T) {
	type machine = clusterv1.Machine
	kcp := &controlplanev1.KubeadmControlPlane{}
	kcp.Spec.MachineTemplate.Spec.ReadinessGates = []clusterv1.MachineReadinessGate{{ConditionType: "OwnersGate"}}
	condition := func(conditionType string, status metav1.ConditionStatus, reason string) func(*machine) {
		return func(m *machine) {
			conditions.Set(m, metav1.Condition{Type: conditionType, Status: status, Reason: reason})
		}
	}
	booting := &machine{}
	joined := &machine{Status: clusterv1.MachineStatus{NodeRef: clusterv1.MachineNodeReference{Name: "node"}}}
	letGo := joined.DeepCopy()
	letGo.DeletionTimestamp = new(metav1.Unix(1, 0))
	hooked := letGo.DeepCopy()
	hooked.Annotations = map[string]string{controlplanev1.PreTerminateHookCleanupAnnotation: ""}
	drain := condition(clusterv1.MachineDeletingCondition, metav1.ConditionTrue, clusterv1.MachineDeletingWaitingForPreTerminateHookReason)
	provision := func(m *machine) { m.Status.Initialization.InfrastructureProvisioned = new(true) }

	for name, c := range map[string]struct {
		before *machine
		change func(*machine)
		want   Bearing
	}{
		"its Node":                   {booting, func(m *machine) { m.Status.NodeRef.Name = "node" }, Decisive},
		"its kubelet":                {joined, func(m *machine) { m.Status.NodeInfo = &corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"} }, Decisive},
		"its Node's readiness":       {joined, condition(clusterv1.MachineNodeReadyCondition, metav1.ConditionFalse, "NotReady"), Decisive},
		"an annotation":              {letGo, func(m *machine) { m.Annotations = map[string]string{"any": ""} }, Decisive},
		"its deletion":               {booting, func(m *machine) { m.DeletionTimestamp = letGo.DeletionTimestamp }, Decisive},
		"its drain":                  {hooked, drain, Decisive},
		"its health check":           {booting, condition(clusterv1.MachineHealthCheckSucceededCondition, metav1.ConditionFalse, "Unhealthy"), Decisive},
		"a readiness gate":           {joined, condition("OwnersGate", metav1.ConditionTrue, "Passed"), Decisive},
		"its host, after the Node":   {joined, provision, Decisive},
		"its host, before the Node":  {booting, provision, Noted},
		"its spec, before the Node":  {booting, func(m *machine) { m.Generation++ }, Noted},
		"a stage after it is let go": {letGo, drain, Unread},
		"its phase":                  {joined, func(m *machine) { m.Status.Phase = "Running" }, Unread},
		"a summary":                  {joined, condition(clusterv1.MachineAvailableCondition, metav1.ConditionTrue, "Available"), Unread},
	} {
		after := c.before.DeepCopy()
		c.change(after)
		NewWithT(t).Expect(MachineChange(kcp, c.before, after)).To(Equal(c.want), name)
	}
	NewWithT(t).Expect(MachineChange(kcp, letGo, nil)).To(Equal(Decisive))
}

func TestANodeHasDepartedOnlyWhenNothingCanWaitOnIt(t *testing.T) {
	letGo, hooked := plan.Machine{Node: "old", Deleting: true}, plan.Machine{Node: "old", Deleting: true, Hooked: true}
	stays := plan.Machine{Node: "new"}
	without, with := plan.Etcd{Known: true}, plan.Etcd{Known: true, Members: []plan.Member{{Name: "old"}}}
	for name, c := range map[string]struct {
		observed plan.Observation
		departed []string
	}{
		"let go":                    {plan.Observation{Machines: []plan.Machine{letGo, stays}, Etcd: without}, []string{"old"}},
		"let go, external etcd":     {plan.Observation{Machines: []plan.Machine{letGo, stays}, ExternalEtcd: true}, []string{"old"}},
		"still hooked":              {plan.Observation{Machines: []plan.Machine{hooked, stays}, Etcd: without}, nil},
		"still a member":            {plan.Observation{Machines: []plan.Machine{letGo, stays}, Etcd: with}, nil},
		"the members are not known": {plan.Observation{Machines: []plan.Machine{letGo, stays}}, nil},
		"its name may be reused":    {plan.Observation{Machines: []plan.Machine{letGo, {}}, Etcd: without}, nil},
		"its name has been reused":  {plan.Observation{Machines: []plan.Machine{{Node: "old"}, letGo}, Etcd: without}, nil},
	} {
		NewWithT(t).Expect((&State{Observation: c.observed}).DepartedNodes()).To(Equal(c.departed), name)
	}
}
