// Package extension asks a runtime extension whether it can update a Machine in place. Cluster API's own client for
// extensions cannot be imported, and this is the only call that a control plane makes.
package extension

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	hooksv1 "sigs.k8s.io/cluster-api/api/runtime/hooks/v1alpha1"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=runtime.cluster.x-k8s.io,resources=extensionconfigs,verbs=list

const (
	hook = "CanUpdateMachine"
	// mostResponseBytes is above what patches of three objects could need.
	mostResponseBytes = 8 << 20
)

// Client finds and calls extensions. CertFile and KeyFile, if set, identify the manager to them.
type Client struct {
	Live              client.Client
	CertFile, KeyFile string
}

// Handler is the registration of one extension's hook.
type Handler struct {
	Config *runtimev1.ExtensionConfig
	runtimev1.ExtensionHandler
}

// Find returns the Handler for a namespace's Machines, or nil if none is registered.
func (c *Client) Find(ctx context.Context, namespaceName string) (*Handler, error) {
	var configs runtimev1.ExtensionConfigList
	namespace := &corev1.Namespace{}
	if err := errors.Join(c.Live.List(ctx, &configs), c.Live.Get(ctx, client.ObjectKey{Name: namespaceName}, namespace)); err != nil {
		return nil, err
	}
	var found *Handler
	for i := range configs.Items {
		config := &configs.Items[i]
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(config.Spec.NamespaceSelector, &metav1.LabelSelector{}))
		if err != nil {
			return nil, fmt.Errorf("the namespaceSelector of ExtensionConfig %s: %w", config.Name, err)
		}
		for _, handler := range config.Status.Handlers {
			if handler.RequestHook.Hook != hook || !selector.Matches(labels.Set(namespace.Labels)) {
				continue
			}
			if found != nil {
				return nil, fmt.Errorf("both %s and %s answer %s, and core calls only one: give them different namespaces",
					found.Name, handler.Name, hook)
			}
			found = &Handler{config, handler}
		}
	}
	return found, nil
}

func (h *Handler) url() (string, error) {
	config := h.Config.Spec.ClientConfig
	base := config.URL
	if service := config.Service; service.IsDefined() {
		base = fmt.Sprintf("https://%s.%s.svc:%d/%s", service.Name, service.Namespace, ptr.Deref(service.Port, 443), service.Path)
	}
	if !strings.HasPrefix(base, "https://") {
		return "", fmt.Errorf("ExtensionConfig %s has no https URL", h.Config.Name)
	}
	return url.JoinPath(base, h.RequestHook.APIVersion, strings.ToLower(hook), strings.ToLower(strings.TrimSuffix(h.Name, "."+h.Config.Name)))
}

// call returns a response with no patches if the extension cannot be reached, and its failurePolicy is Ignore.
// Its errors leave out what the extension says, which can quote the files that it was sent.
func (c *Client) call(
	ctx context.Context, h *Handler, request *hooksv1.CanUpdateMachineRequest,
) (*hooksv1.CanUpdateMachineResponse, error) {
	request.SetGroupVersionKind(hooksv1.GroupVersion.WithKind(hook + "Request"))
	request.Settings = h.Config.Spec.Settings
	response := &hooksv1.CanUpdateMachineResponse{}
	switch err := c.post(ctx, h, request, response); {
	case err != nil && h.FailurePolicy == runtimev1.FailurePolicyIgnore:
		return &hooksv1.CanUpdateMachineResponse{}, nil
	case err != nil:
		return nil, fmt.Errorf("calling %s: %w", h.Name, err)
	case response.Status != hooksv1.ResponseStatusSuccess:
		return nil, fmt.Errorf("%s answers with a failure, for which its own log has the cause", h.Name)
	}
	return response, nil
}

func (c *Client) post(ctx context.Context, h *Handler, request, response any) (err error) {
	address, err := h.url()
	if err != nil {
		return err
	}
	timeout := time.Duration(cmp.Or(h.TimeoutSeconds, hooksv1.DefaultHandlersTimeoutSeconds)) * time.Second
	trust := rest.TLSClientConfig{CAData: h.Config.Spec.ClientConfig.CABundle, CertFile: c.CertFile, KeyFile: c.KeyFile}
	caller, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: trust, Timeout: timeout})
	if err != nil {
		return err
	}
	caller.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	body, _ := json.Marshal(request) // API types always marshal.
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"?timeout="+timeout.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	answer, err := caller.Do(post)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, answer.Body.Close()) }()
	if answer.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(answer.Body, mostResponseBytes)).Decode(response) != nil {
		return fmt.Errorf("its answer, with the status %d, is no %sResponse", answer.StatusCode, hook)
	}
	return nil
}
