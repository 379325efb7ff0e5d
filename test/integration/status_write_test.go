package integration_test

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/apply"
)

// withConditions reads "A B!" as A true and B false, and puts that in both of a Machine's lists.
func withConditions(machine *clusterv1.Machine, names string) *clusterv1.Machine {
	machine = machine.DeepCopy()
	var current []metav1.Condition
	var deprecated clusterv1.Conditions
	for name := range strings.FieldsSeq(names) {
		c := metav1.Condition{Type: name[:1], Status: metav1.ConditionTrue, Reason: "Test", Message: name, LastTransitionTime: metav1.Unix(1, 0)}
		if name != c.Type {
			c.Status = metav1.ConditionFalse
		}
		current = append(current, c)
		deprecated = append(deprecated, clusterv1.Condition{
			Type: clusterv1.ConditionType(c.Type), Status: corev1.ConditionStatus(c.Status), Message: name, LastTransitionTime: c.LastTransitionTime,
		})
	}
	machine.SetConditions(current)
	machine.SetV1Beta1Conditions(deprecated)
	return machine
}

// conditionRace has someone else change a Machine's conditions between Keelson's reading and its write.
type conditionRace struct{ read, meanwhile, written, want string }

// run checks the outcome, and returns the Machine as it is stored in the end.
func (race conditionRace) run(s story, write func(context.Context, client.Client, *clusterv1.Machine, *clusterv1.Machine) error) *clusterv1.Machine {
	// Cluster API leaves a Machine alone while its Cluster is missing.
	machine := &clusterv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "conditions-"},
		Spec: clusterv1.MachineSpec{
			ClusterName: "absent", Bootstrap: clusterv1.Bootstrap{DataSecretName: new("absent")},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "DevMachine", Name: "absent"},
		},
	}
	s.must(env.Client.Create(s.ctx, machine))
	s.t.Cleanup(func() { s.must(env.Client.Delete(context.WithoutCancel(s.ctx), machine)) })
	read := withConditions(machine, race.read)
	s.must(env.Client.Status().Update(s.ctx, read))
	s.must(env.Client.Status().Update(s.ctx, withConditions(read, race.meanwhile)))

	s.must(write(s.ctx, env.Client, read, withConditions(read, race.written)))
	s.must(env.Client.Get(s.ctx, client.ObjectKeyFromObject(machine), machine))
	// Cluster API's helper gives a deprecated condition that it moves to another Machine the present time.
	s.Expect(machine.Status).To(BeComparableTo(withConditions(machine, race.want).Status, cmpopts.IgnoreFields(clusterv1.Condition{}, "LastTransitionTime")))
	return machine
}

//keelson:core
func TestMachineConditionsWrittenFromAnOldReading(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]conditionRace{
		"another's change is kept":      {"A B C", "A! B C", "A B! C", "A! B! C"},
		"also beside an insertion":      {"A C D", "A C D!", "A B C! D", "A B C! D!"},
		"a moved condition is not hit":  {"B C", "A B C", "B C!", "A B C"},
		"a flipped one is left":         {"A B!", "A B", "A B!!", "A B"},
		"a repeat inserts nothing":      {"A C", "A B C", "A B C", "A B C"},
		"a repeat appends nothing":      {"A B", "A B C", "A B C", "A B C"},
		"also beside an append":         {"A B", "A! B", "A B C D", "A! B C D"},
		"an append loses to an insert":  {"A C", "A B C", "A C D", "A B C"},
		"a first list loses a race":     {"", "A", "B", "A"},
		"a removal loses a race":        {"A B C", "A! B C", "A C", "A! B C"},
		"with no race, an append lands": {"A B", "A B", "A B C", "A B C"},
		"with no race, a removal lands": {"A B C", "A B C", "A C", "A C"},
	} {
		t.Run(name, func(t *testing.T) {
			s := storyOf(t, nil)
			machine := test.run(s, apply.MachineConditions)
			invalid := machine.DeepCopy()
			invalid.Status.Conditions[0].Reason = "no reason"
			s.Expect(apply.MachineConditions(s.ctx, env.Client, machine, invalid)).To(MatchError(ContainSubstring("reason")))
		})
	}
}

//keelson:core
func TestMachineConditionsRebasedOnANewerMachine(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]conditionRace{
		"a moved condition is found": {"B C", "A B C", "B C!", "A B C!"},
		"a removal lands":            {"A B C", "A! B C", "A C", "A! C"},
		"a first list is merged":     {"", "A", "B", "A B"},
		"a clash writes nothing":     {"A B", "A B!", "A! B!!", "A B!"},
		"with no race":               {"A B", "A B", "A B!", "A B!"},
	} {
		t.Run(name, func(t *testing.T) { test.run(storyOf(t, nil), apply.RebasedMachineConditions) })
	}
}
