package webhooks

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
)

var (
	// approving are the annotations that let a change through. Taking one away lets nothing through, so anyone may.
	approving = []string{v1alpha1.ApprovedRevisionAnnotation, v1alpha1.ExpeditedRevisionAnnotation}
	// keelsonsOwn are those that Keelson itself writes on a control plane or a Machine.
	keelsonsOwn = slices.Concat(record.Keys(record.OnControlPlane), record.Keys(record.OnMachine))

	annotationsPath = field.NewPath("metadata", "annotations")
	labelsPath      = field.NewPath("metadata", "labels")
)

// guardedEdit is one part of an edit that takes the verb approve, on each restricted policy that it concerns.
type guardedEdit struct {
	path     *field.Path
	what     string
	concerns func(policy.Policy) bool
}

// guardedEdits returns the parts of a request that a restricted policy leaves to its approvers.
func (w *restrictedWebhook) guardedEdits(ctx context.Context, request admission.Request) ([]guardedEdit, error) {
	namespace := &corev1.Namespace{}
	if err := w.reader.Get(ctx, client.ObjectKey{Name: request.Namespace}, namespace); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	if request.Kind.Kind == "Cluster" {
		before, after := &clusterv1.Cluster{}, &clusterv1.Cluster{}
		err := errors.Join(w.decoder.DecodeRaw(request.OldObject, before), w.decoder.DecodeRaw(request.Object, after))
		return guardedOnCluster(before, after, namespace), err
	}
	before, err := metadataOf(request.OldObject)
	if err != nil {
		return nil, err
	}
	after, err := metadataOf(request.Object)
	if err != nil {
		return nil, err
	}
	var clusters clusterv1.ClusterList
	if err := w.reader.List(ctx, &clusters, client.InNamespace(request.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Clusters: %w", err)
	}
	var edits []guardedEdit
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		if !isTied(before, cluster) && !isTied(after, cluster) {
			continue
		}
		if request.Operation == admissionv1.Create {
			// clusterctl move and a restore must be free to bring a control plane's Machines and revisions.
			established, err := w.hasEstablishedControlPlane(ctx, cluster)
			if err != nil {
				return nil, err
			}
			if !established {
				continue
			}
		}
		edits = append(edits, guardedOnPart(before, after, cluster, namespace)...)
	}
	return edits, nil
}

// isTied reports whether a control plane, a Machine or a revision's Secret is a Cluster's.
// Any one tie is enough, or a user could cut the others first and have Cluster API mend them afterwards.
func isTied(object *metav1.PartialObjectMetadata, cluster *clusterv1.Cluster) bool {
	controlPlane, hasControlPlane := object.Labels[clusterv1.MachineControlPlaneNameLabel]
	return object.Labels[clusterv1.ClusterNameLabel] == cluster.Name ||
		slices.Contains(ownerNames(object, "Cluster"), cluster.Name) ||
		isInControlPlane(object, cluster) ||
		(object.Kind == controlPlaneKind.Kind && refersTo(cluster, object.Name)) ||
		(hasControlPlane && hasKubeadmControlPlane(cluster) && controlPlane == format.MustFormatValue(cluster.Spec.ControlPlaneRef.Name))
}

func (w *restrictedWebhook) hasEstablishedControlPlane(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	if !hasKubeadmControlPlane(cluster) {
		return false, nil
	}
	kcp := &controlplanev1.KubeadmControlPlane{}
	if err := w.reader.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}, kcp); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return isEstablished(kcp), nil
}

func subjectOf(cluster *clusterv1.Cluster, namespace *corev1.Namespace) policy.Subject {
	return policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespace.Labels}
}

func guardedOnCluster(before, after *clusterv1.Cluster, namespace *corev1.Namespace) []guardedEdit {
	was, is := subjectOf(before, namespace), subjectOf(after, namespace)
	path := specPath.Child("topology", "controlPlane", "metadata", "annotations")
	edits := guardedAnnotations(path, handedDown(before), handedDown(after), nil, selectsAny(was, is))
	edits = append(edits, guardedEdit{labelsPath, "leaving it", func(p policy.Policy) bool { return p.Selects(was) && !p.Selects(is) }})
	// A Cluster that seems to be another provider's could change its labels unseen, and then refer to its control plane again.
	if before.Spec.ControlPlaneRef.IsDefined() && before.Spec.ControlPlaneRef != after.Spec.ControlPlaneRef {
		edits = append(edits, guardedEdit{specPath.Child("controlPlaneRef"), "leaving it", selectsAny(was)})
	}
	return edits
}

// guardedOnPart judges a Cluster's control plane, Machine or revision Secret. On a create, before is empty.
// The planner takes the Secrets, and a Machine with no revision, as proof of what was admitted.
func guardedOnPart(before, after *metav1.PartialObjectMetadata, cluster *clusterv1.Cluster, namespace *corev1.Namespace) []guardedEdit {
	concerns := selectsAny(subjectOf(cluster, namespace))
	if after.Kind == "Secret" {
		return []guardedEdit{{field.NewPath("data"), "writing a revision's Secret", concerns}}
	}
	edits := guardedAnnotations(annotationsPath, before.Annotations, after.Annotations, handedDown(cluster), concerns)
	if after.Kind == "Machine" && joins(before, after, cluster) {
		edits = append(edits, guardedEdit{field.NewPath("metadata"), "adding a control-plane Machine", concerns})
	}
	return edits
}

// joins reports whether a write makes a Machine one of a Cluster's control plane.
func joins(before, after *metav1.PartialObjectMetadata, cluster *clusterv1.Cluster) bool {
	// One that Keelson has given a revision is only coming back.
	if before.Labels[clusterv1.ClusterNameLabel] == cluster.Name && metav1.HasAnnotation(before.ObjectMeta, v1alpha1.RevisionAnnotation) {
		return false
	}
	return isInControlPlane(after, cluster) && !isInControlPlane(before, cluster)
}

// isInControlPlane reports whether a Cluster's control plane controls a Machine, or would adopt it.
func isInControlPlane(machine *metav1.PartialObjectMetadata, cluster *clusterv1.Cluster) bool {
	if controller := metav1.GetControllerOf(machine); controller != nil {
		return controller.Kind == controlPlaneKind.Kind && refersTo(cluster, controller.Name)
	}
	_, isControlPlane := machine.Labels[clusterv1.MachineControlPlaneLabel]
	return isControlPlane && machine.Labels[clusterv1.ClusterNameLabel] == cluster.Name
}

func selectsAny(subjects ...policy.Subject) func(policy.Policy) bool {
	return func(p policy.Policy) bool { return slices.ContainsFunc(subjects, p.Selects) }
}

// guardedAnnotations returns the guarded edits of some annotations. A value that is in copied was judged when it was
// put into the topology, so Cluster API's copy of it passes.
func guardedAnnotations(path *field.Path, before, after, copied map[string]string, concerns func(policy.Policy) bool) []guardedEdit {
	var edits []guardedEdit
	for _, key := range approving {
		if value := after[key]; value != "" && value != before[key] && value != copied[key] {
			edits = append(edits, guardedEdit{path.Key(key), "letting a revision through", concerns})
		}
	}
	for _, key := range keelsonsOwn {
		if after[key] != before[key] {
			edits = append(edits, guardedEdit{path.Key(key), "editing Keelson's own annotations", concerns})
		}
	}
	return edits
}
