package webhooks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/record"
)

var (
	// keptAnnotations and keptLabels are what outlasts an overwrite of a control plane.
	keptAnnotations = slices.Concat(record.Keys(record.OnControlPlane), approving, []string{
		v1alpha1.ApprovalReasonAnnotation, v1alpha1.ApprovalsAnnotation, v1alpha1.HoldAnnotation,
		controlplanev1.RemediationInProgressAnnotation,
	})
	keptLabels = []string{v1alpha1.SlotLabel, clusterv1.ClusterNameLabel}

	ownHold      = gitops.Annotation(v1alpha1.HoldAnnotation)
	topologyHold = gitops.Annotation(v1alpha1.HoldAnnotation, "spec", "topology", "controlPlane")
)

// keepThroughOverwrite puts back what kubectl replace, or Argo CD's Replace=true, drops because the manifest lacks it.
//
// The webhook's matchConditions pick out those writes: they drop what only a controller writes, which is Keelson's record
// on a control plane and Cluster API's finalizer on a Cluster. Such a write did not mean to lift a hold.
func keepThroughOverwrite(_ context.Context, request admission.Request) admission.Response {
	var write overwrite
	err := errors.Join(write.stored.UnmarshalJSON(request.OldObject.Raw), write.object.UnmarshalJSON(request.Object.Raw))
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	var warnings []string
	if write.drops(ownHold) || write.drops(topologyHold) {
		warnings = append(warnings, fmt.Sprintf("metadata.annotations: this write overwrites the whole object, so the hold stays: "+
			"to lift it, use kubectl keelson resume, or remove %s in a write of its own", v1alpha1.HoldAnnotation))
	}
	switch {
	case request.Kind.Kind != controlPlaneKind.Kind:
		err = write.keepOnCluster()
	case write.startsAfresh():
		return admission.Allowed("")
	default:
		err = write.keepOnControlPlane()
	}
	return patched(request, &write.object, err, warnings...)
}

// overwrite is a write of object over stored.
type overwrite struct {
	stored, object unstructured.Unstructured
}

// startsAfresh reports whether the write is the way out for a copied manifest whose Machines will never come: its owner
// removes the lasting part of the record, and nothing else that an overwrite would.
func (w *overwrite) startsAfresh() bool {
	if isEstablished(&w.stored) || len(w.object.GetFinalizers()) < len(w.stored.GetFinalizers()) {
		return false
	}
	return !slices.ContainsFunc(keptAnnotations, func(key string) bool {
		return w.drops(gitops.Annotation(key)) && !slices.Contains(lastingRecord, key)
	})
}

func (w *overwrite) keepOnControlPlane() (err error) {
	for _, key := range keptAnnotations {
		err = errors.Join(err, w.keep(gitops.Annotation(key)))
	}
	for _, key := range keptLabels {
		err = errors.Join(err, w.keep([]string{"metadata", "labels", key}))
	}
	// Cluster API would put its owner reference back, but not while the Cluster is paused, and nothing is repaired without it.
	if len(w.object.GetOwnerReferences()) == 0 {
		w.object.SetOwnerReferences(w.stored.GetOwnerReferences())
	}
	w.keepFinalizer(controlplanev1.KubeadmControlPlaneFinalizer)
	return err
}

func (w *overwrite) keepOnCluster() error {
	// Without the finalizer, a second overwrite would not be known for one.
	w.keepFinalizer(clusterv1.ClusterFinalizer)
	if _, hasTopology, _ := unstructured.NestedFieldNoCopy(w.object.Object, "spec", "topology"); !hasTopology {
		return w.keep(ownHold)
	}
	return errors.Join(w.keep(ownHold), w.keep(topologyHold))
}

func (w *overwrite) drops(path []string) bool {
	_, was, _ := unstructured.NestedString(w.stored.Object, path...)
	_, is, _ := unstructured.NestedString(w.object.Object, path...)
	return was && !is
}

// keep puts back the text at a path, if the write drops it.
func (w *overwrite) keep(path []string) error {
	if !w.drops(path) {
		return nil
	}
	value, _, _ := unstructured.NestedString(w.stored.Object, path...)
	return unstructured.SetNestedField(w.object.Object, value, path...)
}

func (w *overwrite) keepFinalizer(name string) {
	if slices.Contains(w.stored.GetFinalizers(), name) && !slices.Contains(w.object.GetFinalizers(), name) {
		w.object.SetFinalizers(append(w.object.GetFinalizers(), name))
	}
}
