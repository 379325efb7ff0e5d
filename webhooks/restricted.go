package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// The API server does not call this webhook for a user who may approve on every policy. Keelson is one, so that its
// own record, on which repair depends, never waits for a check of policies.
// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=rolloutpolicies,verbs=approve
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

const restrictedPath = "/validate-restricted"

var (
	// approving are the annotations that let a change through. Taking one away lets nothing through, so anyone may.
	approving = []string{v1alpha1.ApprovedRevisionAnnotation, v1alpha1.ExpeditedRevisionAnnotation}
	// keelsonsOwn are those that Keelson itself writes on a control plane or a Machine.
	keelsonsOwn     = slices.Concat(v1alpha1.RecordAnnotations, v1alpha1.MachineAnnotations)
	annotationsPath = field.NewPath("metadata", "annotations")
)

// restrictedWebhook refuses what a restricted policy leaves to its approvers. It judges only updates: a new object has
// no rollout to protect, and clusterctl move and a restore must be able to create any.
type restrictedWebhook struct {
	// reader is the API server itself, so that a policy restricts from the moment that it is stored.
	reader  client.Reader
	writer  client.Writer
	decoder admission.Decoder
}

// guardedEdit is one part of an edit that takes the verb approve, on each restricted policy that it concerns.
type guardedEdit struct {
	path     *field.Path
	what     string
	concerns func(policy.Policy) bool
}

// Handle implements admission.Handler.
func (w *restrictedWebhook) Handle(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	refusals, err := w.check(ctx, request)
	switch {
	case err != nil:
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	case len(refusals) > 0:
		status := refusal(schema.GroupKind{Group: request.Kind.Group, Kind: request.Kind.Kind}, request.Name, refusals).Status()
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &status}}
	}
	return admission.Allowed("")
}

func (w *restrictedWebhook) check(ctx context.Context, request admission.Request) (refusals field.ErrorList, _ error) {
	var policies v1alpha1.RolloutPolicyList
	if err := w.reader.List(ctx, &policies); err != nil {
		return nil, fmt.Errorf("listing RolloutPolicies: %w", err)
	}
	restricted := slices.DeleteFunc(policies.Items, func(p v1alpha1.RolloutPolicy) bool { return !p.Spec.Restricted })
	if len(restricted) == 0 {
		return nil, nil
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

func (w *restrictedWebhook) guardedEdits(ctx context.Context, request admission.Request) ([]guardedEdit, error) {
	namespace := &corev1.Namespace{}
	if err := w.reader.Get(ctx, client.ObjectKey{Name: request.Namespace}, namespace); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	subjectOf := func(cluster *clusterv1.Cluster) policy.Subject {
		return policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespace.Labels}
	}
	if request.Kind.Kind == "Cluster" {
		before, after := &clusterv1.Cluster{}, &clusterv1.Cluster{}
		err := errors.Join(w.decoder.DecodeRaw(request.OldObject, before), w.decoder.DecodeRaw(request.Object, after))
		return guardedOnCluster(before, after, subjectOf(before), subjectOf(after)), err
	}
	var before, after metav1.PartialObjectMetadata
	if err := errors.Join(json.Unmarshal(request.OldObject.Raw, &before), json.Unmarshal(request.Object.Raw, &after)); err != nil {
		return nil, err
	}
	var clusters clusterv1.ClusterList
	if err := w.reader.List(ctx, &clusters, client.InNamespace(request.Namespace)); err != nil {
		return nil, fmt.Errorf("listing Clusters: %w", err)
	}
	var edits []guardedEdit
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		// Any one tie is enough, or a user could cut the others first and have Cluster API mend them afterwards.
		refers := request.Kind.Kind == controlPlaneKind.Kind && hasKubeadmControlPlane(cluster) && cluster.Spec.ControlPlaneRef.Name == request.Name
		if !refers && before.Labels[clusterv1.ClusterNameLabel] != cluster.Name && !slices.Contains(ownerNames(&before, "Cluster"), cluster.Name) {
			continue
		}
		edits = append(edits, guardedAnnotations(annotationsPath, before.Annotations, after.Annotations, handedDown(cluster), subjectOf(cluster))...)
	}
	return edits, nil
}

func guardedOnCluster(before, after *clusterv1.Cluster, was, is policy.Subject) []guardedEdit {
	leaving := guardedEdit{field.NewPath("metadata", "labels"), "leaving it", func(p policy.Policy) bool { return p.Selects(was) && !p.Selects(is) }}
	path := specPath.Child("topology", "controlPlane", "metadata", "annotations")
	return append(guardedAnnotations(path, handedDown(before), handedDown(after), nil, was, is), leaving)
}

// guardedAnnotations returns the edits of annotations that concern the policies of any of the Clusters. A value that
// is in copied was judged when it was put into the topology, so Cluster API's copy of it passes.
func guardedAnnotations(path *field.Path, before, after, copied map[string]string, clusters ...policy.Subject) (edits []guardedEdit) {
	concerns := func(p policy.Policy) bool {
		return slices.ContainsFunc(clusters, p.Selects)
	}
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

func (w *restrictedWebhook) mayApprove(ctx context.Context, request admission.Request, name string) (bool, error) {
	user := request.UserInfo
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: v1alpha1.ApproveVerb, Group: v1alpha1.GroupVersion.Group, Resource: "rolloutpolicies", Name: name},
	}}
	for key, values := range user.Extra {
		review.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := w.writer.Create(ctx, review); err != nil {
		return false, fmt.Errorf("asking whether the user may approve: %w", err)
	}
	return review.Status.Allowed, nil
}
