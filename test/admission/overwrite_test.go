package admission_test

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/test/lab"
)

// replace does what kubectl replace does with a manifest that has the stored spec, with these changes, and only a name for metadata.
func (f *fixture) replace(of resource, patches ...object) request {
	return request{f, of, func(ctx context.Context, api dynamic.ResourceInterface, dryRun []string) (*unstructured.Unstructured, error) {
		stored, err := api.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		stored.Object["metadata"] = object{"name": name, "resourceVersion": stored.GetResourceVersion()}
		manifest := &unstructured.Unstructured{Object: merged(stored.Object, merged(patches...))}
		return api.Update(ctx, manifest, metav1.UpdateOptions{DryRun: dryRun, FieldManager: "kubectl-replace"})
	}}
}

func originOf(uid string) object {
	return annotation(v1alpha1.OriginAnnotation, fmt.Sprintf(`{"uid":%q,"initialized":true}`, uid))
}

// establish gives the control plane the record of one that Keelson has looked after.
func (f *fixture) establish() {
	f.t.Helper()
	f.edit(originOf(string(f.storedControlPlane().UID)), annotation(v1alpha1.AdmittedRevisionAnnotation, "a")).store()
}

func removing(keys ...string) object {
	annotations := object{}
	for _, key := range keys {
		annotations[key] = nil
	}
	return at("metadata.annotations", annotations)
}

func TestTheHoldAndTheRecordOutlastAnOverwrite(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		cluster := f.newCluster(paused).store()
		f.newControlPlane(held, ownedBy(cluster), label(v1alpha1.SlotLabel, "true"), annotation("example.com/note", "goes"),
			at("metadata.finalizers", []string{controlplanev1.KubeadmControlPlaneFinalizer})).store()
		for _, key := range record.Keys(record.OnControlPlane) {
			f.edit(annotation(key, "recorded")).store()
		}
		f.establish()
		f.edit(annotation(v1alpha1.ApprovedRevisionAnnotation, "a")).store()
		before := f.storedControlPlane()
		delete(before.Annotations, "example.com/note")
		delete(before.Annotations, clusterv1.PausedAnnotation)

		f.replace(controlPlanes).warned("the hold stays", "kubectl keelson resume")
		after := f.replace(controlPlanes, replicas(5)).store()
		for key, value := range before.Annotations {
			f.Expect(after.GetAnnotations()).To(HaveKeyWithValue(key, value))
		}
		f.Expect(after.GetAnnotations()).NotTo(HaveKey("example.com/note"))
		f.Expect(after.GetLabels()).To(HaveKey(v1alpha1.SlotLabel))
		f.Expect(after.GetFinalizers()).To(Equal(before.Finalizers))
		f.Expect(after.GetOwnerReferences()).To(Equal(before.OwnerReferences))
		f.Expect(f.storedControlPlane().Spec.Replicas).To(HaveValue(BeEquivalentTo(5)))
		f.Expect(f.edit(at("metadata.annotations", nil)).store().GetAnnotations()).To(HaveKey(v1alpha1.HoldAnnotation))

		f.t.Log("One annotation at a time can still be removed")
		for _, key := range []string{v1alpha1.HoldAnnotation, v1alpha1.AdmittedRevisionAnnotation} {
			f.Expect(f.edit(removing(key)).accepted().GetAnnotations()).NotTo(HaveKey(key))
		}
		f.t.Log("A copy's owner can start afresh, but not by an overwrite")
		f.edit(originOf("another")).store()
		afresh := f.edit(removing(v1alpha1.OriginAnnotation, v1alpha1.AdmittedRevisionAnnotation)).accepted()
		f.Expect(afresh.GetAnnotations()).NotTo(Or(HaveKey(v1alpha1.OriginAnnotation), HaveKey(v1alpha1.AdmittedRevisionAnnotation)))
		f.Expect(f.replace(controlPlanes).store().GetAnnotations()).To(HaveKey(v1alpha1.OriginAnnotation))
	})
}

func TestAClustersHoldsOutlastAnOverwrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	f.runningFromClass(lab.OldVersion, nil)
	f.patch(clusters, name, merged(paused, held, inTopology(held), at("metadata.finalizers", []string{clusterv1.ClusterFinalizer}))).store()
	for range 2 {
		replaced := f.replace(clusters, at("spec.topology.controlPlane", nil)).store()
		f.Expect(replaced.GetAnnotations()).To(HaveKey(v1alpha1.HoldAnnotation))
		handedDown, _, err := unstructured.NestedStringMap(replaced.Object, "spec", "topology", "controlPlane", "metadata", "annotations")
		f.Expect(handedDown, err).To(HaveKey(v1alpha1.HoldAnnotation))
	}
	f.Expect(f.patch(clusters, name, lifted).accepted().GetAnnotations()).NotTo(HaveKey(v1alpha1.HoldAnnotation))
}
