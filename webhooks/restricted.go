package webhooks

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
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

// restrictedWebhook refuses what a restricted policy leaves to its approvers. guarded.go says which edits those are.
type restrictedWebhook struct {
	// reader is the API server itself, so that a policy restricts from the moment that it is stored.
	reader  client.Reader
	writer  client.Writer
	decoder admission.Decoder
}

// Handle implements admission.Handler.
func (w *restrictedWebhook) Handle(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	refusals, err := w.check(ctx, request)
	return respond(request, request.Name, refusals, err)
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
