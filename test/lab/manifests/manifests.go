// Package manifests installs a provider's kubebuilder config directory for a manager that runs outside the cluster.
package manifests

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	providerLabel  = "cluster.x-k8s.io/provider"
	admissionFiles = "webhook/manifests*.yaml"
)

// Provider is a Cluster API provider whose manager serves webhooks at a URL.
type Provider struct {
	// Name tells its webhook configurations from those of other providers.
	Name string
	// ConfigDir holds crd/bases and webhook.
	ConfigDir string
	// WebhookURL is the root of the manager's webhook server.
	WebhookURL string
	// CABundle verifies that server.
	CABundle []byte
}

// Install creates or updates the provider's CRDs, webhook configurations and admission policies.
func (p Provider) Install(ctx context.Context, c client.Client) error {
	crds, err := Read[apiextensionsv1.CustomResourceDefinition](filepath.Join(p.ConfigDir, "crd/bases/*.yaml"), "CustomResourceDefinition")
	if err != nil {
		return err
	}
	if len(crds) == 0 {
		return fmt.Errorf("%s has no CRDs under crd/bases: generate them first", p.ConfigDir)
	}
	for _, crd := range crds {
		if len(crd.Spec.Versions) > 1 {
			crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
				Strategy: apiextensionsv1.WebhookConverter,
				Webhook: &apiextensionsv1.WebhookConversion{
					ConversionReviewVersions: []string{"v1"},
					ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: ptr.To(p.WebhookURL + "/convert"), CABundle: p.CABundle},
				},
			}
		}
	}
	if err := InstallCRDs(ctx, c, crds...); err != nil {
		return err
	}
	return errors.Join(p.installWebhooks(ctx, c), p.installPolicies(ctx, c))
}

// RemoveWebhooks deletes the provider's webhook configurations and admission policies. Its CRDs stay.
func (p Provider) RemoveWebhooks(ctx context.Context, c client.Client) error {
	mine := client.MatchingLabels{providerLabel: p.Name}
	return errors.Join(
		c.DeleteAllOf(ctx, &admissionv1.MutatingWebhookConfiguration{}, mine),
		c.DeleteAllOf(ctx, &admissionv1.ValidatingWebhookConfiguration{}, mine),
		c.DeleteAllOf(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{}, mine),
		c.DeleteAllOf(ctx, &admissionv1.ValidatingAdmissionPolicy{}, mine),
	)
}

func (p Provider) installWebhooks(ctx context.Context, c client.Client) error {
	files := filepath.Join(p.ConfigDir, admissionFiles)
	mutating, err := Read[admissionv1.MutatingWebhookConfiguration](files, "MutatingWebhookConfiguration")
	if err != nil {
		return err
	}
	validating, err := Read[admissionv1.ValidatingWebhookConfiguration](files, "ValidatingWebhookConfiguration")
	if err != nil {
		return err
	}
	var configurations []client.Object
	for _, configuration := range mutating {
		for i := range configuration.Webhooks {
			p.redirect(&configuration.Webhooks[i].ClientConfig)
		}
		configurations = append(configurations, configuration)
	}
	for _, configuration := range validating {
		for i := range configuration.Webhooks {
			p.redirect(&configuration.Webhooks[i].ClientConfig)
		}
		configurations = append(configurations, configuration)
	}
	for i, configuration := range configurations {
		configuration.SetName(fmt.Sprintf("%s-%d-%s", p.Name, i, configuration.GetName()))
	}
	return p.create(ctx, c, configurations)
}

func (p Provider) installPolicies(ctx context.Context, c client.Client) error {
	files := filepath.Join(p.ConfigDir, admissionFiles)
	policies, err := Read[admissionv1.ValidatingAdmissionPolicy](files, "ValidatingAdmissionPolicy")
	if err != nil {
		return err
	}
	bindings, err := Read[admissionv1.ValidatingAdmissionPolicyBinding](files, "ValidatingAdmissionPolicyBinding")
	if err != nil {
		return err
	}
	prefix := p.Name + "-"
	var objects []client.Object
	for _, policy := range policies {
		policy.Name = prefix + policy.Name
		objects = append(objects, policy)
	}
	for _, binding := range bindings {
		binding.Name = prefix + binding.Name
		binding.Spec.PolicyName = prefix + binding.Spec.PolicyName
		objects = append(objects, binding)
	}
	return p.create(ctx, c, objects)
}

// create labels objects as the provider's, and creates those that do not exist.
func (p Provider) create(ctx context.Context, c client.Client, objects []client.Object) error {
	for _, object := range objects {
		object.SetLabels(map[string]string{providerLabel: p.Name})
		if err := client.IgnoreAlreadyExists(c.Create(ctx, object)); err != nil {
			return fmt.Errorf("installing %s: %w", object.GetName(), err)
		}
	}
	return nil
}

func (p Provider) redirect(config *admissionv1.WebhookClientConfig) {
	url := p.WebhookURL
	if config.Service != nil {
		url += ptr.Deref(config.Service.Path, "")
	}
	*config = admissionv1.WebhookClientConfig{URL: &url, CABundle: p.CABundle}
}

// InstallCRDs creates or updates CRDs, labels them with the Cluster API contracts that they serve, and waits until they are established.
func InstallCRDs(ctx context.Context, c client.Client, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Served && strings.HasPrefix(version.Name, "v1beta") {
				metav1.SetMetaDataLabel(&crd.ObjectMeta, "cluster.x-k8s.io/"+version.Name, version.Name)
			}
		}
		if err := createOrUpdateCRD(ctx, c, crd); err != nil {
			return fmt.Errorf("installing the CRD %s: %w", crd.Name, err)
		}
	}
	for _, crd := range crds {
		if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			err := c.Get(ctx, client.ObjectKeyFromObject(crd), crd)
			return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established), err
		}); err != nil {
			return fmt.Errorf("waiting for the CRD %s to be established: %w", crd.Name, err)
		}
	}
	return nil
}

func createOrUpdateCRD(ctx context.Context, c client.Client, crd *apiextensionsv1.CustomResourceDefinition) error {
	if err := c.Create(ctx, crd); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		stored := &apiextensionsv1.CustomResourceDefinition{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(crd), stored); err != nil {
			return err
		}
		stored.Spec, stored.Labels = crd.Spec, maps.Clone(crd.Labels)
		return c.Update(ctx, stored)
	})
}

// Read decodes the documents of one kind in the YAML files that match a glob pattern.
func Read[T any](pattern, kind string) ([]*T, error) {
	files, err := filepath.Glob(pattern)
	if err != nil {
		return nil, err
	}
	var objects []*T
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		found, err := decode[T](data, kind)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func decode[T any](data []byte, kind string) ([]*T, error) {
	var objects []*T
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(document) == 0 {
			continue
		}
		var header metav1.TypeMeta
		if err := json.Unmarshal(document, &header); err != nil {
			return nil, err
		}
		if header.Kind != kind {
			continue
		}
		object := new(T)
		if err := json.Unmarshal(document, object); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}
