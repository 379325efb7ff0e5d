package apply_test

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/scheme"
)

// machineAt returns a Machine with conditions that are given as "Type=Status Type=Status".
func machineAt(resourceVersion, conditions string) *clusterv1.Machine {
	machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "first", UID: "one", ResourceVersion: resourceVersion}}
	for condition := range strings.FieldsSeq(conditions) {
		kind, status, _ := strings.Cut(condition, "=")
		machine.Status.Conditions = append(machine.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionStatus(status)})
	}
	return machine
}

// statusServer has some objects, records each patch of a status, and gives it one answer.
func statusServer(patches *[]string, answer error, objects ...client.Object) client.Client {
	record := func(_ context.Context, _ client.Client, _ string, result client.Object, patch client.Patch,
		_ ...client.SubResourcePatchOption) error {
		data, _ := patch.Data(result)
		*patches = append(*patches, string(data))
		result.SetResourceVersion("9")
		return answer
	}
	builder := fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...)
	return builder.WithInterceptorFuncs(interceptor.Funcs{SubResourcePatch: record}).Build()
}

func TestAConditionPatchInsistsOnlyOnWhatItTouches(t *testing.T) {
	const written = `{"type": "B", "status": "False", "lastTransitionTime": null, "reason": "", "message": ""}`
	for name, c := range map[string]struct{ stored, changed, operations string }{
		"a change": {"A=True B=True", "A=True B=False", `
			{"op": "test", "path": "/status/conditions/1/type", "value": "B"},
			{"op": "test", "path": "/status/conditions/1/status", "value": "True"},
			{"op": "replace", "path": "/status/conditions/1", "value": ` + written + `}`},
		"an insertion": {"A=True", "B=False A=True", `
			{"op": "test", "path": "/status/conditions/0/type", "value": "A"},
			{"op": "add", "path": "/status/conditions/0", "value": ` + written + `}`},
		"one more at the end": {"A=True", "A=True B=False", `
			{"op": "add", "path": "/status/conditions/-", "value": "end"},
			{"op": "test", "path": "/status/conditions/1", "value": "end"},
			{"op": "replace", "path": "/status/conditions/1", "value": ` + written + `}`},
	} {
		t.Run(name, func(t *testing.T) {
			var patches []string
			g, changed := NewWithT(t), machineAt("7", c.changed)
			g.Expect(apply.MachineConditions(t.Context(), statusServer(&patches, nil), machineAt("7", c.stored), changed)).To(Succeed())
			g.Expect(patches).To(ConsistOf(MatchJSON(`[{"op": "test", "path": "/metadata/uid", "value": "one"},` + c.operations + `]`)))
			g.Expect(changed.ResourceVersion).To(Equal("9"))
		})
	}
}

func TestAnyOtherStatusWriteInsistsOnTheResourceVersion(t *testing.T) {
	var patches []string
	g, server := NewWithT(t), statusServer(&patches, nil)
	g.Expect(apply.MachineConditions(t.Context(), server, machineAt("7", ""), machineAt("7", "A=True"))).To(Succeed())
	g.Expect(apply.MachineConditions(t.Context(), server, machineAt("7", "A=True B=True"), machineAt("7", "A=True"))).To(Succeed())
	stored := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Name: "prod", ResourceVersion: "7"}}
	changed := stored.DeepCopy()
	changed.Spec.Version, changed.Status.Selector = "v1.35.0", "all"
	g.Expect(apply.ControlPlaneStatus(t.Context(), server, stored, changed)).To(Succeed())

	g.Expect(patches).To(And(HaveLen(3), HaveEach(HavePrefix(`{"metadata":{"resourceVersion":"7"},"status":`))))
	g.Expect(patches[2]).To(HaveSuffix(`"status":{"selector":"all"}}`))
}

func TestALostRaceIsNoErrorButARefusalIs(t *testing.T) {
	failedTest := apierrors.NewInvalid(schema.GroupKind{}, "first", nil)
	byWebhook := &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonInvalid, Message: "admission webhook denied it"}}
	bySchema := apierrors.NewInvalid(schema.GroupKind{}, "first", field.ErrorList{field.Required(field.NewPath("reason"), "")})
	for answer, want := range map[error]OmegaMatcher{
		apierrors.NewConflict(schema.GroupResource{}, "first", nil): Succeed(),
		apierrors.NewNotFound(schema.GroupResource{}, "first"):      Succeed(),
		failedTest: Succeed(),
		byWebhook:  MatchError(byWebhook),
		bySchema:   MatchError(bySchema),
	} {
		g, changed := NewWithT(t), machineAt("7", "A=False")
		g.Expect(apply.MachineConditions(t.Context(), statusServer(new([]string), answer), machineAt("7", "A=True"), changed)).To(want)
		g.Expect(changed.ResourceVersion).To(Equal("7"))
	}
}

func TestAChangeIsRebasedUnlessItClashes(t *testing.T) {
	successor := machineAt("8", "B=True")
	successor.UID = "two"
	for name, c := range map[string]struct {
		latest *clusterv1.Machine
		want   OmegaMatcher
	}{
		"another condition has come": {machineAt("8", "A=True B=True"), ConsistOf(ContainSubstring(`/conditions/1/type","value":"B"`))},
		"the same one has changed":   {machineAt("8", "B=Unknown"), BeEmpty()},
		"another Machine":            {successor, BeEmpty()},
	} {
		var patches []string
		g, server := NewWithT(t), statusServer(&patches, nil, c.latest)
		g.Expect(apply.RebasedMachineConditions(t.Context(), server, machineAt("7", "B=True"), machineAt("7", "B=False"))).To(Succeed())
		g.Expect(patches).To(c.want, name)
	}
}
