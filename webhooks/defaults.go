package webhooks

import (
	"context"
	"encoding/json"
	"net/http"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/capi/upstream"
)

const defaultsPath = "/mutate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane"

// stockDefaults applies the stock defaults and no others, so that the stock controller would see the same object.
type stockDefaults struct{}

// Default implements admission.Defaulter.
func (stockDefaults) Default(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) error {
	return upstream.Default(ctx, kcp)
}

// defaultsWebhook also removes the sections that an edit has emptied by taking out the last feature gate,
// because the schema refuses an empty one.
func defaultsWebhook(scheme *runtime.Scheme) *admission.Webhook {
	defaults := admission.WithDefaulter[*controlplanev1.KubeadmControlPlane](scheme, stockDefaults{}).Handler
	return &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, request admission.Request) admission.Response {
		response := defaults.Handle(ctx, request)
		if !response.Allowed || request.Operation != admissionv1.Update {
			return response
		}
		section, err := emptySection(request.Object.Raw)
		if err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		if section != "" {
			response.Patches = append(response.Patches, jsonpatch.NewOperation("remove", section, nil))
			response.PatchType = ptr.To(admissionv1.PatchTypeJSONPatch)
		}
		return response
	})}
}

// emptySection returns the JSON pointer of the outermost section around the feature gates that holds nothing, or "".
func emptySection(raw []byte) (string, error) {
	var kcp struct {
		Spec struct {
			Config map[string]json.RawMessage `json:"kubeadmConfigSpec"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(raw, &kcp); err != nil {
		return "", err
	}
	config := kcp.Spec.Config
	clusterIsEmpty := string(config["clusterConfiguration"]) == "{}"
	switch {
	case config != nil && len(config) == 0, clusterIsEmpty && len(config) == 1:
		return "/spec/kubeadmConfigSpec", nil
	case clusterIsEmpty:
		return "/spec/kubeadmConfigSpec/clusterConfiguration", nil
	default:
		return "", nil
	}
}
