package webhooks

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
)

// The API server does not call this webhook for a user who may approve on every policy. Keelson is one, so that its
// own record, on which repair depends, never waits for a check of policies.
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies,verbs=approve
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// guardRestricted refuses what a restricted policy leaves to its approvers.
func (w *handlers) guardRestricted(ctx context.Context, request admission.Request) admission.Response {
	refusals, err := w.checkRestricted(ctx, request)
	return respond(request.Kind, request.Name, refusals, err)
}

func (w *handlers) checkRestricted(ctx context.Context, request admission.Request) (refusals field.ErrorList, _ error) {
	policies, err := w.policies(ctx)
	restricted := slices.DeleteFunc(policies, func(p v1alpha1.RolloutPolicy) bool { return !p.Spec.Restricted })
	if err != nil || len(restricted) == 0 {
		return nil, err
	}
	edits, err := w.guardedEdits(ctx, request)
	if err != nil {
		return nil, err
	}
	for i := range restricted {
		p, _ := policy.Parse(&restricted[i]) // The selector is usable in any case.
		at := slices.IndexFunc(edits, func(edit guardedEdit) bool { return edit.concerns(p) })
		if at < 0 {
			continue
		}
		if allowed, err := w.mayApprove(ctx, request, p.Name); err != nil {
			return nil, err
		} else if !allowed {
			refusals = append(refusals, field.Forbidden(edits[at].path, fmt.Sprintf(
				"RolloutPolicy %s is restricted, so %s takes the verb %s on that policy, which user %q lacks: ask one of its approvers",
				p.Name, edits[at].what, v1alpha1.ApproveVerb, request.UserInfo.Username)))
		}
	}
	return refusals, nil
}

func (w *handlers) mayApprove(ctx context.Context, request admission.Request, name string) (bool, error) {
	user := request.UserInfo
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: v1alpha1.ApproveVerb, Group: v1alpha1.GroupVersion.Group, Resource: "rolloutpolicies", Name: name,
		},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := w.uncached.Create(ctx, review); err != nil {
		return false, fmt.Errorf("asking whether the user may approve: %w", err)
	}
	return review.Status.Allowed, nil
}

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
func (w *handlers) guardedEdits(ctx context.Context, request admission.Request) ([]guardedEdit, error) {
	namespace, err := w.namespace(ctx, request.Namespace)
	if err != nil {
		return nil, err
	}
	if request.Kind.Kind == "Cluster" {
		before, after := &clusterv1.Cluster{}, &clusterv1.Cluster{}
		err := w.decode(request, before, after)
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
	clusters, err := clustersIn(ctx, w.live, request.Namespace)
	if err != nil {
		return nil, err
	}
	var edits []guardedEdit
	for i := range clusters {
		cluster := &clusters[i]
		guarded := isTied(before, cluster) || isTied(after, cluster)
		if guarded && request.Operation == admissionv1.Create {
			// clusterctl move and a restore must be free to bring a control plane's Machines and revisions.
			if guarded, err = w.hasEstablishedControlPlane(ctx, cluster); err != nil {
				return nil, err
			}
		}
		if guarded {
			edits = append(edits, guardedOnPart(before, after, cluster, namespace)...)
		}
	}
	return edits, nil
}

// isTied reports whether a control plane, a Machine or a revision's Secret is a Cluster's.
// Any one tie is enough, or a user could cut the others first and have Cluster API mend them afterwards.
func isTied(object *metav1.PartialObjectMetadata, cluster *clusterv1.Cluster) bool {
	label, hasLabel := object.Labels[clusterv1.MachineControlPlaneNameLabel]
	return object.Labels[clusterv1.ClusterNameLabel] == cluster.Name ||
		slices.Contains(ownerNames(object, "Cluster"), cluster.Name) ||
		isInControlPlane(object, cluster) ||
		(object.Kind == controlPlaneKind.Kind && refersTo(cluster, object.Name)) ||
		(hasLabel && hasKubeadmControlPlane(cluster) && label == format.MustFormatValue(cluster.Spec.ControlPlaneRef.Name))
}

func (w *handlers) hasEstablishedControlPlane(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	if !hasKubeadmControlPlane(cluster) {
		return false, nil
	}
	kcp := &controlPlane{}
	if err := w.live.Get(ctx, controlPlaneKey(cluster), kcp); err != nil {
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
