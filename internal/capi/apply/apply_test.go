package apply_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/scheme"
)

// writes records what a client is asked to write, and stores nothing.
type writes struct {
	client.Client
	applied []runtime.ApplyConfiguration
	patches []string
}

func recordWrites() *writes {
	w := &writes{}
	w.Client = fake.NewClientBuilder().WithScheme(scheme.New()).WithInterceptorFuncs(interceptor.Funcs{
		Apply: func(_ context.Context, _ client.WithWatch, intent runtime.ApplyConfiguration, _ ...client.ApplyOption) error {
			w.applied = append(w.applied, intent)
			return nil
		},
		Patch: func(_ context.Context, _ client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			data, err := patch.Data(object)
			w.patches = append(w.patches, string(data))
			return err
		},
	}).Build()
	return w
}

func appliedBy(manager, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationApply, FieldsV1: metav1.NewFieldsV1(fields)}
}

const ownsTier = `{"f:metadata":{"f:labels":{"f:tier":{}}}}`

// labelled returns a Machine with a label that ownsTier covers, and one that it does not.
func labelled(entries ...metav1.ManagedFieldsEntry) *clusterv1.Machine {
	return &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "first", ResourceVersion: "7", ManagedFields: entries,
		Labels: map[string]string{"tier": "gold", "foreign": "yes"},
	}}
}

func TestAMachineIsAppliedOnlyIfThatChangesSomething(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(desired *clusterv1.Machine)
		applies int
	}{
		"another's label alone": {func(*clusterv1.Machine) {}, 0},
		"a changed label":       {func(m *clusterv1.Machine) { m.Labels["tier"] = "tin" }, 1},
		"a dropped label":       {func(m *clusterv1.Machine) { m.Labels = nil }, 1},
		"a label not yet owned": {func(m *clusterv1.Machine) { m.Labels["foreign"] = "yes" }, 1},
		"a timeout":             {func(m *clusterv1.Machine) { m.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(0)) }, 1},
		"a taint":               {func(m *clusterv1.Machine) { m.Spec.Taints = []clusterv1.MachineTaint{{Key: "a"}} }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), recordWrites()
			desired := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "first", Labels: map[string]string{"tier": "gold"}}}
			c.edit(desired)
			g.Expect(apply.Machine(t.Context(), w, labelled(appliedBy(apply.Manager, ownsTier)), desired)).To(Succeed())
			g.Expect(w.applied).To(HaveLen(c.applies))
			for _, intent := range w.applied {
				g.Expect(intent).To(HaveField("GetResourceVersion()", "7"), "a Machine that has begun to delete must not get its hook back")
			}
		})
	}
}

func TestClaimsThatWouldKeepALabelForEverAreDropped(t *testing.T) {
	g, w := NewWithT(t), recordWrites()
	object := labelled(
		appliedBy("before-first-apply", ownsTier),
		appliedBy(apply.Manager, `{"f:metadata":{"f:labels":{"f:tier":{}}},"f:spec":{"f:version":{}}}`),
		appliedBy(apply.MetadataManager, ownsTier),
	)
	for range 2 {
		g.Expect(apply.Metadata(t.Context(), w, object, map[string]string{"tier": "gold"}, nil)).To(Succeed())
	}
	g.Expect(object.ManagedFields).To(ConsistOf(
		appliedBy(apply.Manager, `{"f:spec":{"f:version":{}}}`), appliedBy(apply.MetadataManager, ownsTier)))
	g.Expect(w.patches).To(ConsistOf(ContainSubstring(`"resourceVersion":"7"`)))
	g.Expect(w.applied).To(BeEmpty())
}

func TestOnlyTheApplierOwnsARevisionThatWasPatchedIn(t *testing.T) {
	g, w := NewWithT(t), recordWrites()
	patched := appliedBy("manager", `{"f:metadata":{"f:annotations":{"f:keelson.cluster.x-k8s.io/revision":{},"f:other":{}}}}`)
	patched.Operation = metav1.ManagedFieldsOperationUpdate
	machine := labelled(patched)
	g.Expect(apply.Machine(t.Context(), w, machine, &clusterv1.Machine{})).To(Succeed())
	g.Expect(w.patches).To(ConsistOf(And(ContainSubstring("f:other"), Not(ContainSubstring("io/revision")))))
}

func TestHandOverGivesAwayOnlyWhatIsPassedOn(t *testing.T) {
	g, w := NewWithT(t), recordWrites()
	created := appliedBy(apply.Manager, `{"f:metadata":{"f:labels":{"f:foreign":{},"f:tier":{}}},"f:spec":{"f:version":{}}}`)
	labels := map[string]string{"tier": "gold"}
	g.Expect(apply.HandOver(t.Context(), w, labelled(created, appliedBy(apply.MetadataManager, ownsTier)), labels, nil)).To(Succeed())
	g.Expect(w.patches).To(BeEmpty(), "it has been handed over")

	g.Expect(apply.HandOver(t.Context(), w, labelled(appliedBy("provider", `{}`), created), labels, nil)).To(Succeed())
	g.Expect(w.patches).To(ConsistOf(MatchJSON(`[
		{"op": "test", "path": "/metadata/managedFields/1/manager", "value": "capi-kubeadmcontrolplane"},
		{"op": "replace", "path": "/metadata/managedFields/1/fieldsV1", "value": {"f:spec": {"f:version": {}}}},
		{"op": "add", "path": "/metadata/managedFields/-",
			"value": {"manager": "capi-kubeadmcontrolplane-metadata", "operation": "Apply", "fieldsV1": ` + ownsTier + `}}]`)))
}

func TestARefusalNamesFieldsAndNoValue(t *testing.T) {
	g := NewWithT(t)
	invalid := field.ErrorList{field.Invalid(field.NewPath("spec", "files"), "hunter2", "hunter2 is too short")}
	err := apply.WithoutValues(apierrors.NewInvalid(schema.GroupKind{Kind: "KubeadmConfig"}, "first", invalid))
	g.Expect(err).To(And(Satisfy(apierrors.IsInvalid), HaveField("ErrStatus.Details", BeNil())))
	g.Expect(err.Error()).To(And(ContainSubstring("spec.files"), Not(ContainSubstring("hunter2"))))

	other := errors.New("no route")
	g.Expect(apply.WithoutValues(other)).To(BeIdenticalTo(other))
}

func TestRemovingTheLastAnnotationKeepsOneThatCameLater(t *testing.T) {
	g := NewWithT(t)
	stale := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{"old": "1"}}}
	stored := stale.DeepCopy()
	stored.Annotations["later"] = "2"
	g.Expect(apply.RemoveAnnotation(t.Context(), fake.NewClientBuilder().WithObjects(stored).Build(), stale, "old")).To(Succeed())
	g.Expect(stale.Annotations).To(Equal(map[string]string{"later": "2"}))
}
