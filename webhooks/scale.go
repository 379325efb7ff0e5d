package webhooks

import (
	"context"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// +kubebuilder:webhook:name=validation-scale.kubeadmcontrolplane.keelson.cluster.x-k8s.io,mutating=false,path=/validate-scale-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane,groups=controlplane.cluster.x-k8s.io,versions=v1beta2,resources=kubeadmcontrolplanes/scale,verbs=update,matchPolicy=Equivalent,failurePolicy=fail,sideEffects=None,admissionReviewVersions=v1
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanes,verbs=get;list

const scalePath = "/validate-scale-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane"

type scaleWebhook struct {
	reader  client.Reader
	decoder admission.Decoder
}

// Handle judges kubectl scale as the edit of spec.replicas that it is, so that the two cannot disagree.
func (w *scaleWebhook) Handle(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()

	scale := &autoscalingv1.Scale{}
	if err := w.decoder.Decode(request, scale); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	before := &controlplanev1.KubeadmControlPlane{}
	if err := w.reader.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: request.Name}, before); err != nil {
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	}
	after := before.DeepCopy()
	after.Spec.Replicas = &scale.Spec.Replicas
	errs, err := checkEdit(ctx, before, after)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	}
	if len(errs) == 0 {
		return admission.Allowed("")
	}
	response := admission.Denied("")
	response.Result = &refusal(controlPlaneKind, request.Name, errs).ErrStatus
	return response
}
